import { type Allocation, stateOf } from '../allocation.ts';
import { detailsOf, isSole, type Reservation, type SoleRecord } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { PoolRef } from '../pool.ts';

export const soleIn = (pool: PoolRef, found: readonly Reservation[] = []): SoleRecord | undefined =>
  found.filter(isSole).find(({ home }) => home.name === pool.name);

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
    migrating: record.migrating,
    objects: [metadata],
  };
}
