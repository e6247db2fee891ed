import { type Allocation, stateOf } from '../allocation.ts';
import type { Entry } from '../format/ippool.ts';
import { belongsTo, detailsOf, isCooling, type Reservation } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import { type Owner, sameOwner } from '../owner.ts';
import type { PoolRef } from '../pool.ts';

/** An entry with what is reserved at its address. */
export interface AllocationRecords {
  readonly entry: Entry;
  /** The reservations that are this entry's. */
  readonly reservations: readonly Reservation[];
  readonly rival?: Reservation;
}

/** `all` are the reservations for the entry's address, whoever has them. */
export function recordsOf(
  poolName: string,
  entry: Entry,
  all: readonly Reservation[] = [],
): AllocationRecords {
  const reservations = all.filter((each) => belongsTo(each, poolName, entry));
  const others = all.filter((each) => !reservations.includes(each));
  return { entry, reservations, rival: others.find((each) => !isCooling(each)) ?? others[0] };
}

export function allocationOf(namespace: string, pool: PoolRef, records: AllocationRecords): Allocation {
  const { entry, reservations, rival } = records;
  const owner = readOwner(entry);
  const source = reservations.find(({ id }) => id === entry.id) ?? reservations[0];
  return {
    namespace,
    pool,
    address: entry.address,
    layout: 'ippool',
    owner,
    state: stateOf(owner),
    details: source && { ...detailsOf(source), inherited: source.id !== entry.id, ifName: source.ifname },
    exclusive: reservations.some((each) => !isCooling(each) || entry.cooldown),
    rival: rival && readOwner(rival),
    objects: reservations.map(({ object }) => object.metadata),
  };
}

/** An old CRD prunes the entry's `ifname`. */
export function isEntryOf(entry: Entry | undefined, owner: Owner): entry is Entry {
  if (entry?.podref !== owner.ref) return false;
  return sameOwner(readOwner({ ...entry, ifname: entry.ifname ?? owner.ifName }), owner);
}
