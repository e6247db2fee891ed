import { defineController } from '../../runtime/controller.ts';

export const services = defineController({
  name: 'services',
  caches: [],
  start() {
    throw new Error('not built yet');
  },
});
