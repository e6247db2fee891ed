import { claimFacts, podFacts, setFacts } from '../lib/inventory/facts.ts';
import type { Table } from '../lib/kube/tables.ts';
import { type ReadPool, readPool } from '../lib/pools/pool.ts';
import { ADDRESS_POOLS } from '../lib/records/address-pool.ts';
import { IPAM_CLAIMS } from '../lib/records/claim.ts';
import { DEFINITIONS } from '../lib/records/definition.ts';
import { IP_POOLS, NODE_SLICE_POOLS, type NodeSlicePool, RESERVATIONS } from '../lib/records/kinds.ts';
import { NODES, PODS } from '../lib/records/pod.ts';
import { STATEFUL_SETS } from '../lib/records/stateful-set.ts';
import { storedReservation } from '../lib/store/objects.ts';
import { withoutManagers } from './controllers/pool-copies.ts';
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
  addressPools: cacheSpec(ADDRESS_POOLS, (object) => ({
    metadata: { ...object.metadata, annotations: undefined, managedFields: undefined },
    status: object.status,
    pool: readPool(object),
  })),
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

export const readPoolsIn = (cache: Caches<'addressPools'>['addressPools']): Table<ReadPool> => ({
  get: (name) => cache.get(name)?.pool,
  values: () => cache.values().map(({ pool }) => pool),
});
