import { claimFacts, podFacts, setFacts } from '../lib/inventory/facts.ts';
import { IPAM_CLAIMS } from '../lib/records/claim.ts';
import { DEFINITIONS } from '../lib/records/definition.ts';
import { IP_POOLS, NODE_SLICE_POOLS, type NodeSlicePool, RESERVATIONS } from '../lib/records/kinds.ts';
import { NODES, PODS } from '../lib/records/pod.ts';
import { STATEFUL_SETS } from '../lib/records/stateful-set.ts';
import { storedReservation } from '../lib/store/objects.ts';
import { withoutManagers } from './controllers/cleanup/view.ts';
import { readDefinition } from './controllers/slices/definitions.ts';
import { type Cache, cacheSpec, type CacheSpec } from './runtime/watch-cache.ts';

/** All that a controller can watch: one entry for each kind, in all namespaces. To read more of a kind, keep more. */
export const CACHES = {
  pools: cacheSpec(IP_POOLS, withoutManagers, { metadataOnly: true }),
  reservations: cacheSpec(RESERVATIONS, storedReservation),
  slicePools: cacheSpec(
    NODE_SLICE_POOLS,
    ({ metadata: { namespace, name }, spec, status }): NodeSlicePool => ({
      metadata: { namespace, name },
      spec,
      status,
    }),
  ),
  /** Other plugins' too: they show that an address which a pod reports is none of ours. */
  definitions: cacheSpec(DEFINITIONS, readDefinition),
  pods: cacheSpec(PODS, podFacts),
  claims: cacheSpec(IPAM_CLAIMS, claimFacts),
  statefulSets: cacheSpec(STATEFUL_SETS, setFacts),
  nodes: cacheSpec(NODES, () => true, { metadataOnly: true }),
};

export type CacheName = keyof typeof CACHES;

export type Caches<Name extends CacheName> = {
  readonly [Each in Name]: (typeof CACHES)[Each] extends CacheSpec<infer Item> ? Cache<Item> : never;
};
