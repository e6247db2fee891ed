import { restoreRecord } from '../address/restore.ts';
import { isCooling, isSole } from '../format/reservation.ts';
import type { IPPoolClient } from '../ippool/client.ts';
import { restoreEntry } from '../ippool/restore.ts';
import { readSettled } from '../migration/settle.ts';
import type { Restore, RestoreOutcome } from '../store.ts';

/** What is left of an address decides its layout. Only when nothing is does the pool's count. */
export async function restore(client: IPPoolClient, request: Restore): Promise<RestoreOutcome> {
  const { pool, address } = request;
  const found = pool.reservations ? await readSettled(client, pool, address) : [];
  const { entry, pool: metadata } = await client.readEntry(pool, address);
  const inUse = found.filter((each) => !isCooling(each));
  const hasEntry = entry !== undefined && !entry.cooldown;
  const asRecord = inUse.length > 0 ? inUse.some(isSole) : pool.layout !== undefined && !hasEntry;
  return asRecord
    ? restoreRecord(client, request, found, metadata)
    : restoreEntry(client, request, { found, entry, pool: metadata });
}
