// The stored objects as a backup keeps them, and the writes that put one of their allocations back.
import { inParallel } from '../concurrency.ts';
import type { Api } from '../kube/api.ts';
import type { KubeObject } from '../kube/resource.ts';
import {
  IP_POOLS,
  type IPPool,
  type NodeSlicePool,
  type OverlappingRangeIPReservation,
  RESERVATIONS,
} from '../records/kinds.ts';
import { keyOf, nameOf } from '../records/names.ts';
import type { AddressRecord, Allocation, Details, Place } from './allocation.ts';
import { addressRecordOf, type ReservationFacts } from './format/reservation.ts';
import { reservationsAt } from './ippool/identify.ts';
import { listPools, listRemnants } from './listing.ts';
import { type StoredObjects, storedPool, storedReservation } from './objects.ts';
import { type Owner, sameOwner } from './owner.ts';
import { POOL_ANNOTATIONS } from './pool.ts';
import type { AddressState, RestoreOutcome, Store } from './store.ts';

const READS_AT_ONCE = 16;

export interface WholeObjects {
  readonly pools: readonly IPPool[];
  readonly reservations: readonly OverlappingRangeIPReservation[];
  readonly slices?: readonly NodeSlicePool[];
}

const tableOf = <T extends KubeObject, Kept>(objects: readonly T[], keep: (object: T) => Kept) =>
  new Map(objects.map((each) => [keyOf(nameOf(each)), keep(each)]));

export const asStored = ({ pools, reservations, slices = [] }: WholeObjects): StoredObjects => ({
  pools: tableOf(pools, storedPool),
  reservations: tableOf(reservations, storedReservation),
  slices: tableOf(slices, (each) => each),
});

/** Every address that is allocated from before the call until after it is among them. */
export async function listWholeObjects(api: Api, namespace: string): Promise<WholeObjects> {
  const listed = await api.list(RESERVATIONS, namespace);
  const pools = await api.list(IP_POOLS, namespace);
  // Between the two lists a migration may have made a reservation the only record, or a DEL have removed both.
  const stored = asStored({ pools, reservations: listed });
  const lone = new Set(listRemnants(stored, listPools(stored)).map(({ metadata }) => metadata.name));
  const again = await inParallel([...lone], READS_AT_ONCE, (name) => api.get(RESERVATIONS, namespace, name));
  const settled = listed.filter(({ metadata }) => !lone.has(metadata.name));
  return { pools, reservations: [...settled, ...again.filter((each) => each !== undefined)] };
}

/** What keeps the address from all pools of its address space. */
export const recordsAt = (
  objects: StoredObjects,
  namespace: string,
  { pool, address }: Place,
): AddressRecord[] => reservationsAt(objects, namespace, pool.networkName, address).map(addressRecordOf);

/** Empty, as every pool is created. Its marks come with it, but not those that name a version of the old object. */
export async function recreatePool({ api, namespace }: Store, { metadata, spec }: IPPool): Promise<void> {
  const versioned: string[] = [POOL_ANNOTATIONS.fence, POOL_ANNOTATIONS.migrated];
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !versioned.includes(key));
  const { name, labels } = metadata;
  await api.create(IP_POOLS, {
    metadata: { name, namespace, labels, annotations: Object.fromEntries(annotations) },
    spec: spec && { ...spec, allocations: {} },
  });
}

/** An allocation to store. `exclusive` asks for a reservation. */
export interface Reinstatement extends Pick<
  Allocation,
  'pool' | 'address' | 'layout' | 'owner' | 'exclusive'
> {
  readonly details: Details;
}

/** Stores what is missing of it, unless anyone else has the address. Only a cooldown makes way. */
export function reinstate(store: Store, wanted: Reinstatement): Promise<RestoreOutcome> {
  const { address, layout, owner, exclusive } = wanted;
  const pool = { ...wanted.pool, reservations: exclusive, layout: layout === 'address' ? layout : undefined };
  const details: ReservationFacts = {
    ...wanted.details,
    coolingUntilMs: owner.kind === 'nobody' ? owner.untilMs : undefined,
  };
  const isInTheWay = (other: Owner | undefined): other is Owner =>
    other !== undefined && other.kind !== 'nobody' && !sameOwner(other, owner);
  const confirm = ({ allocation, rival }: AddressState): Promise<RestoreOutcome | undefined> => {
    const other = [allocation?.owner, rival].find(isInTheWay);
    return Promise.resolve(other && { kind: 'clash', owner: other });
  };
  return store.restore({ pool, address, owner, details, confirm });
}
