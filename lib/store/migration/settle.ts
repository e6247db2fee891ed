// A migration marks an address's reservation, writes the pool once, and clears the mark. While the mark is there the
// pool decides: with the reservation's entry the address is in the IPPool layout, and without it in the address layout.
// Whoever wants to change a marked reservation settles it first, so a migration may die at any point.
import type { Address } from '../../address/address.ts';
import { allSettled } from '../../concurrency.ts';
import { readReservations, rewriteReservation } from '../common/reservations.ts';
import type { Entry } from '../format/ippool.ts';
import { isSole, type Reservation, type SoleRecord } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { IPPoolClient } from '../ippool/client.ts';
import { isEntryOf } from '../ippool/records.ts';
import type { PoolRef } from '../pool.ts';

/** The address's reservations, uncached and unmarked. Every change to one begins with this read. */
export async function readSettled(client: IPPoolClient, pool: PoolRef, address: Address, except?: string) {
  for (;;) {
    const found = await readReservations(client, pool.networkName, address, except);
    const marked = found.filter(isSole).filter(({ migrating }) => migrating);
    if (marked.length === 0) return found;
    await allSettled(
      marked.map(async (record) => {
        // The migration read the pool before it made the mark, so after this write its own is stored or never will be.
        const entry = await client.changePool(
          record.home,
          (draft) => (draft?.noteMigration(), draft?.entries.get(address.value)),
        );
        await clearMark(client, record, entry);
      }),
    );
  }
}

/** `entry` is what the pool has at the address, now that no write of the migration can change that. */
export function clearMark(
  client: IPPoolClient,
  record: SoleRecord,
  entry: Entry | undefined,
): Promise<Reservation | undefined> {
  const owner = readOwner(record);
  const cleared = { ...record, migrating: false };
  // A DEL that keeps a sticky address changes only the entry.
  const isItsHold =
    owner.kind === 'sandbox' &&
    owner.pod &&
    isEntryOf(entry, { ...owner, kind: 'stateful-pod', pod: owner.pod });
  if (!isEntryOf(entry, owner) && !isItsHold) return rewriteReservation(client, record, cleared);
  const id = owner.kind === 'stateful-pod' ? owner.containerId : record.id;
  const stamp = restamped(record, client.api.clock.now());
  return rewriteReservation(client, record, {
    ...cleared,
    ...stamp,
    id,
    home: undefined,
    pool: record.home.name,
  });
}

/** The webhook lets a spec change only together with its time. The writer stays, so that it can still roll back. */
export const restamped = ({ writtenAtMs }: Reservation, nowMs: number) => ({
  writtenAtMs: writtenAtMs === undefined ? nowMs : writtenAtMs + 1,
});
