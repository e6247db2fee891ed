import { defineController } from '../../runtime/controller.ts';

export const netbox = defineController({
  name: 'netbox',
  caches: [],
  start() {
    throw new Error('not built yet');
  },
});
