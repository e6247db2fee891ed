import { defineController } from '../../runtime/controller.ts';
import { clusterIdOf } from '../common/cluster-id.ts';
import { ENDPOINT_CACHES, MORE_ENDPOINT_CACHES } from '../common/endpoints/index.ts';
import { NAME, Publisher } from './publisher.ts';

/** Publishes each ready endpoint and port of a Service that names a network, for a gateway outside the cluster. */
export const remoteEndpoints = defineController({
  name: NAME,
  caches: ENDPOINT_CACHES,
  moreCaches: MORE_ENDPOINT_CACHES,
  async start(context, caches) {
    new Publisher(context, caches, await clusterIdOf(context)).start();
  },
});
