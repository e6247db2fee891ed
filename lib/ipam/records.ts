import type { Address } from '../address/address.ts';
import { sameSubnet } from '../address/cidr.ts';
import type { Metadata } from '../kube/resource.ts';
import { type Entry, type PoolRef, sameHolder } from '../records/pool.ts';
import type { PoolDraft } from '../records/pool-draft.ts';
import type { Reservation } from '../records/reservation.ts';
import { readReservations } from './reservations.ts';
import type { Store } from './store.ts';

/** What is stored for one address, whoever has it. */
export interface Records {
  readonly pool?: Metadata;
  readonly entry?: Entry;
  readonly reservations: readonly Reservation[];
}

/** Uncached. */
export async function readRecords(store: Store, pool: PoolRef, address: Address): Promise<Records> {
  const reservations = pool.reservations ? await readReservations(store, pool.networkName, address) : [];
  return store.changePool(
    pool,
    (draft) => ({ pool: draft?.stored.metadata, entry: draft?.entries.get(address.value), reservations }),
    { onlyReads: true },
  );
}

export const recordsSame = (a: Entry | undefined, b: Entry | undefined): boolean =>
  a && b ? sameHolder(a, b) : a === b;

/** Whether the pool, as it is stored, can take an entry for the address. */
export function canRecord(draft: PoolDraft | undefined, pool: PoolRef, address: Address): draft is PoolDraft {
  if (!draft) return false;
  const { metadata, range, blocked } = draft.stored;
  return (
    !metadata.deletionTimestamp &&
    sameSubnet(range, pool.subnet) &&
    address.value >= range.value &&
    !blocked.has(address.value)
  );
}
