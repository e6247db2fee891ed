// Stored objects, read as allocations. No I/O.
import { type Address, widthOf } from '../address/address.ts';
import { contains, masked } from '../address/cidr.ts';
import type { Layout } from '../config/network.ts';
import { keyOf, type Named } from '../records/names.ts';
import { soleAllocation } from './address/records.ts';
import { type AddressRecord, type Allocation, isAt } from './allocation.ts';
import { nameEndings, reservationNames } from './format/reservation-names.ts';
import { addressRecordOf, isSole, type SoleRecord } from './format/reservation.ts';
import { readOwner } from './format/stored-owner.ts';
import { identifyPool, reservationsAt } from './ippool/identify.ts';
import { allocationOf, isEntryOf, recordsOf } from './ippool/records.ts';
import type { StoredObjects, StoredPool, StoredReservation } from './objects.ts';
import type { Owner } from './owner.ts';
import { POOL_ANNOTATIONS, type PoolRef, poolRef } from './pool.ts';
import { poolKeyOf } from './record-index.ts';

export interface Pool extends Named {
  readonly ref: PoolRef;
  readonly terminating: boolean;
  /** A network without reservations has used it. */
  readonly unreserved: boolean;
  readonly allocations: ReadonlyMap<bigint, Allocation>;
  /** The second allocation of an address that has one in each layout: a call half done, or a duplicate. */
  readonly shadowed: readonly Allocation[];
  /** Addresses whose records are malformed. They count as taken. */
  readonly blocked: ReadonlySet<bigint>;
  /** One sentence for each record that cannot be understood. */
  readonly problems: readonly string[];
  /** About what its largest object takes in etcd. */
  readonly bytes: number;
}

/** Undefined when the IPPool has no readable range. `records` are the sole records of the same pool. */
export function listPool(
  { namespace, name, content }: StoredPool,
  objects: StoredObjects,
  records: Iterable<SoleRecord> = [],
): Pool | undefined {
  if (!content) return undefined;
  const { entries, metadata, blocked, problems, bytes } = content;
  const ref = identifyPool(content, objects);
  const allocations = allocationsOf(records, ref);
  const shadowed: Allocation[] = [];
  for (const [value, entry] of entries) {
    const reserved = reservationsAt(objects, namespace, ref.networkName, entry.address);
    const allocation = allocationOf(namespace, ref, recordsOf(name, entry, reserved));
    const sole = allocations.get(value);
    const prevails = !sole || (sole.state === 'cooling' && allocation.state !== 'cooling');
    if (prevails) allocations.set(value, allocation);
    if (sole && !isEntryOf(entry, sole.owner)) shadowed.push(prevails ? sole : allocation);
  }
  const terminating = !!metadata.deletionTimestamp;
  const unreserved = metadata.annotations?.[POOL_ANNOTATIONS.unreserved] !== undefined;
  return { namespace, name, ref, terminating, unreserved, allocations, shadowed, blocked, problems, bytes };
}

function allocationsOf(records: Iterable<SoleRecord>, ref: PoolRef): Map<bigint, Allocation> {
  const allocations = new Map<bigint, Allocation>();
  for (const record of records) allocations.set(record.address.value, soleAllocation(record, ref));
  return allocations;
}

/** A pool that has no IPPool. Undefined without records. */
export function listRecordPool(records: readonly SoleRecord[]): Pool | undefined {
  const [first] = records;
  if (!first) return undefined;
  const { home: ref, object } = first;
  const named = { namespace: object.metadata.namespace ?? '', name: ref.name, ref };
  const empty = {
    terminating: false,
    unreserved: false,
    shadowed: [],
    blocked: new Set<bigint>(),
    problems: [],
    bytes: 0,
  };
  return { ...named, ...empty, allocations: allocationsOf(records, ref) };
}

export function listPools(objects: StoredObjects): Pool[] {
  const records = Map.groupBy(Iterator.from(objects.reservations.values()).filter(isSole), poolKeyOf);
  const stored = [...objects.pools.values()].flatMap(
    (each) => listPool(each, objects, records.get(keyOf(each))) ?? [],
  );
  for (const pool of stored) records.delete(keyOf(pool));
  return [...stored, ...[...records.values()].flatMap((same) => listRecordPool(same) ?? [])];
}

export const countIn = ({ allocations }: Pool, layout: Layout): number =>
  allocations.values().reduce((sum, each) => sum + Number(each.layout === layout), 0);

export const allocationsIn = ({ allocations, shadowed }: Pool): Allocation[] => [
  ...allocations.values(),
  ...shadowed,
];

export const listUnreadable = ({ pools }: StoredObjects): Named[] =>
  [...pools.values()].filter(({ content }) => !content);

export function listRemnants({ reservations }: StoredObjects, pools: readonly Pool[]): AddressRecord[] {
  const used = new Set(
    pools.flatMap(allocationsIn).flatMap(({ layout, objects }) => (layout === 'ippool' ? objects : [])),
  );
  return [...reservations.values()]
    .filter((each) => !isSole(each) && !used.has(each.object.metadata))
    .map(addressRecordOf);
}

export const ownersIn = ({ content }: StoredPool): Owner[] =>
  [...(content?.entries.values() ?? [])].map(readOwner);

export const recordIn = (reservation: StoredReservation): AddressRecord => addressRecordOf(reservation);

/** The pool in which a remnant would be the allocation of this address: the likely one, or the only stored one. */
export function poolOfRemnant(
  remnant: AddressRecord,
  address: Address,
  likely: PoolRef | undefined,
  stored: readonly Pool[],
): PoolRef | undefined {
  const { namespace, name } = remnant.metadata;
  if (!isAt(remnant, address)) return undefined;
  const fits = (pool: PoolRef | undefined): pool is PoolRef =>
    pool !== undefined &&
    (remnant.poolName ?? pool.name) === pool.name &&
    contains(pool.subnet, address) &&
    reservationNames(pool.networkName, address).includes(name);
  const named = [likely, ...poolsNamedBy(remnant, address)].find(fits);
  const [only, second] = named
    ? [named]
    : stored.flatMap((each) => (each.namespace === namespace && fits(each.ref) ? each.ref : []));
  return only && !second ? { ...only, reservations: true } : undefined;
}

/** Our reservations name their pool, and that name ends in the prefix length. */
function poolsNamedBy({ poolName, networkName = '', details }: AddressRecord, address: Address): PoolRef[] {
  const prefix = Number(/-(\d{1,3})$/.exec(poolName ?? '')?.[1] ?? NaN);
  if (!(prefix <= widthOf(address.family))) return [];
  const parts = { networkName, subnet: masked({ ...address, prefix }), reservations: true };
  return [poolRef(parts), poolRef({ ...parts, node: details.node })];
}

/** Tells whether a record is at one of these addresses. Without `networkNames`, any address space counts. */
export function atAnyOf(
  places: readonly { readonly address: Address; readonly networkNames?: readonly string[] }[],
): (record: AddressRecord) => boolean {
  const exact = new Set(
    places.flatMap(({ address, networkNames = [] }) =>
      networkNames.flatMap((each) => reservationNames(each, address)),
    ),
  );
  const endings = new Set(
    places.flatMap(({ address, networkNames }) => (networkNames ? [] : nameEndings(address))),
  );
  return ({ metadata }) => {
    const name = `-${metadata.name}`;
    return (
      exact.has(metadata.name) || name.matchAll(/-/g).some(({ index }) => endings.has(name.slice(index)))
    );
  };
}
