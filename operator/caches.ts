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
import { type CachesOf, cacheSpec } from './runtime/watch-cache.ts';

/** What the controllers that always run watch, in all namespaces. An integration may bring caches of its own too. */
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
    mirrors: { netbox: object.spec?.netbox, openstack: object.spec?.openstack },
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

export type Caches<Name extends CacheName> = CachesOf<Pick<typeof CACHES, Name>>;

export const readPoolsIn = (cache: Caches<'addressPools'>['addressPools']): Table<ReadPool> => ({
  get: (name) => cache.get(name)?.pool,
  values: () => cache.values().map(({ pool }) => pool),
});
