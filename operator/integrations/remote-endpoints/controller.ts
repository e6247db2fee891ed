import { defineController } from '../../runtime/controller.ts';

export const remoteEndpoints = defineController({
  name: 'remote-endpoints',
  caches: [],
  start() {
    throw new Error('not built yet');
  },
});
