import { defineController } from '../../runtime/controller.ts';

export const openstack = defineController({
  name: 'openstack',
  caches: [],
  start() {
    throw new Error('not built yet');
  },
});
