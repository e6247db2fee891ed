import { contains } from '../../address/cidr.ts';
import type { Source } from '../../allocation/requests.ts';
import { type Allocation, type Place, stateOf } from '../allocation.ts';
import { reservationNames } from '../format/reservation-names.ts';
import {
  detailsOf,
  isProvisional,
  isSole,
  type Reservation,
  type SoleRecord,
} from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { PoolRef } from '../pool.ts';

export const soleIn = (pool: PoolRef, found: readonly Reservation[] = []): SoleRecord | undefined =>
  found.filter(isSole).find(({ home }) => home.name === pool.name);

/** Whether an ADD from `source` may take it up. An AddressPool's prefix can be edited, which changes the home's name. */
export const isWithin = ({ pool, terms }: Source, { home, address, addressPool }: SoleRecord): boolean =>
  home.name === pool.name ||
  (terms !== undefined &&
    addressPool !== undefined &&
    home.networkName === pool.networkName &&
    contains(pool.subnet, address));

/** The one that a write must replace. A cooling reservation under the fork's spelling is left to end by itself. */
export const underOurName = (
  found: readonly Reservation[],
  { pool, address }: Place,
): Reservation | undefined =>
  found.find(({ object }) => object.metadata.name === reservationNames(pool.networkName, address)[0]);

export function soleAllocation(record: SoleRecord, pool: PoolRef = record.home): Allocation {
  const { metadata } = record.object;
  const owner = readOwner(record);
  return {
    namespace: metadata.namespace ?? '',
    pool,
    address: record.address,
    layout: 'address',
    owner,
    state: stateOf(owner),
    details: Object.assign(detailsOf(record), { inherited: false, ifName: record.ifname }),
    exclusive: true,
    provisional: isProvisional(record),
    migrating: record.migrating,
    objects: [metadata],
  };
}
