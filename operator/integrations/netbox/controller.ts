import { defineController } from '../../runtime/controller.ts';
import { clusterIdOf } from '../common/cluster-id.ts';
import { MIRROR_CACHES, PoolMirrorDriver } from '../common/pool-mirror.ts';
import { NetBoxMirror } from './mirror.ts';

/** Keeps each AddressPool's allocations in NetBox, and the pool off the addresses that others have there. */
export const netbox = defineController({
  name: 'netbox',
  caches: MIRROR_CACHES,
  async start(context, caches) {
    new PoolMirrorDriver(context, caches, new NetBoxMirror(context, await clusterIdOf(context)));
  },
});
