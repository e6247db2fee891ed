import { defineController } from '../../runtime/controller.ts';

export const loadBalancers = defineController({
  name: 'load-balancers',
  caches: [],
  start() {
    throw new Error('not built yet');
  },
});
