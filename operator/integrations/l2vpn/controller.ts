import { defineController } from '../../runtime/controller.ts';

export const l2vpn = defineController({
  name: 'l2vpn',
  caches: [],
  start() {
    throw new Error('not built yet');
  },
});
