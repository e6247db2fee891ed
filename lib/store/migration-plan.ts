import type { Address } from '../address/address.ts';
import type { Layout } from '../config/network.ts';
import { keyOf } from '../records/names.ts';
import { storeOwner } from './format/stored-owner.ts';
import { entryBytes } from './ippool/draft.ts';
import { allocationsIn, type Pool } from './listing.ts';
import type { StoredObjects } from './objects.ts';

/** The pool's addresses that are not wholly in that layout. */
export function addressesToMigrate(pool: Pool, { pools }: StoredObjects, to: Layout): Address[] {
  const entries = to === 'address' ? (pools.get(keyOf(pool))?.content?.entries.values() ?? []) : [];
  const others = allocationsIn(pool).filter(({ layout, migrating }) => layout !== to || migrating);
  return [...new Map([...entries, ...others].map(({ address }) => [address.value, address])).values()];
}

/** About what the pool's IPPool would take in etcd with all its addresses. */
export const bytesAsIPPool = (pool: Pool): number =>
  allocationsIn(pool)
    .filter(({ layout }) => layout === 'address')
    .reduce(
      (sum, { owner, address }) =>
        sum + entryBytes({ ...storeOwner(owner), key: String(address.value - pool.ref.subnet.value) }),
      pool.bytes,
    );
