import type { Metadata } from '../../kube/resource.ts';
import {
  createReservation,
  deleteReservation,
  placeFacts,
  rewriteReservation,
} from '../common/reservations.ts';
import type { Entry } from '../format/ippool.ts';
import { belongsTo, isCooling, isSole, type Reservation } from '../format/reservation.ts';
import { readOwner, sameStoredOwner, type StoredOwner, storeOwner } from '../format/stored-owner.ts';
import { readSettled } from '../migration/settle.ts';
import { isMadeUp, isRecordOf, type Owner } from '../owner.ts';
import type { Restore, RestoreOutcome } from '../store.ts';
import type { IPPoolClient } from './client.ts';
import type { PoolDraft } from './draft.ts';
import { allocationOf, recordsOf } from './records.ts';

export const CHANGED = { kind: 'postponed', reason: 'its records changed meanwhile' } as const;

const isFor = (record: StoredOwner | undefined, { owner }: Restore): boolean =>
  record !== undefined && isRecordOf(readOwner(record), owner);

/** In the order of an ADD: the entry, and then the reservation. */
export async function restoreEntry(
  client: IPPoolClient,
  request: Restore,
  { found, entry, pool: metadata }: { found: readonly Reservation[]; entry?: Entry; pool?: Metadata },
): Promise<RestoreOutcome> {
  const { pool } = request;
  const rival = rivalAmong(found, request);
  const hasEntry = isFor(entry, request);
  const isReserved = !rival && found.some((each) => isFor(each, request));
  if (hasEntry && (isReserved || !pool.reservations)) return { kind: 'recorded' };

  const allocation = entry && allocationOf(client.namespace, pool, recordsOf(pool.name, entry, found));
  const refusal = await request.confirm({ allocation, rival, hasRemnant: isReserved, pool: metadata });
  if (refusal) return refusal;
  if (hasEntry && rival) return { kind: 'clash', owner: rival };
  const failure = await putEntry(client, request, entry);
  return (
    failure ?? (pool.reservations ? await putReservation(client, request) : undefined) ?? { kind: 'restored' }
  );
}

function rivalAmong(found: readonly Reservation[], { pool, owner }: Restore): Owner | undefined {
  const rival = found.find((each) => {
    // Where ranges overlap, the operator may have restored the address in the wrong pool.
    const meant = isMadeUp(readOwner(each)) && !isSole(each) ? (each.pool ?? pool.name) : pool.name;
    return !isCooling(each) && !belongsTo(each, meant, storeOwner(owner));
  });
  return rival && readOwner(rival);
}

/** Undefined once the entry is the owner's. */
function putEntry(client: IPPoolClient, request: Restore, read: Entry | undefined) {
  const { pool, address, owner, stands } = request;
  const decide = (draft: PoolDraft | undefined): RestoreOutcome | undefined => {
    // After each read of the pool, as in an ADD: a DEL that begins later changes the pool, and this write fails.
    if (stands?.() === false) return { kind: 'ended' };
    const current = draft?.entries.get(address.value);
    const kept = isFor(current, request) ? current : undefined;
    if (!draft || !(kept ?? draft.canRecord(pool, address)))
      return { kind: 'postponed', reason: `pool ${pool.name} is malformed or being deleted` };
    if (!kept && !(current && read ? sameStoredOwner(current, read) : current === read)) return CHANGED;
    // Even if it is there: a release that has deleted the reservation must not go on to remove it unseen.
    draft.put(address, kept ?? storeOwner(owner));
    return undefined;
  };
  return client.changePool(pool, decide, { allocates: true });
}

/** Undefined once the reservation is the owner's. One that is there is rewritten, so that a delete in flight fails. */
async function putReservation(client: IPPoolClient, request: Restore): Promise<RestoreOutcome | undefined> {
  const { pool, address, owner, details, stands } = request;
  const content = { ...details, ...storeOwner(owner), ...placeFacts(client, pool, address) };
  const entryStands = async (): Promise<boolean> =>
    isFor((await client.readEntry(pool, address)).entry, request) && stands?.() !== false;

  const found = await readSettled(client, pool, address);
  const rival = rivalAmong(found, request);
  if (rival) return { kind: 'clash', owner: rival };
  if (!(await entryStands())) return CHANGED;
  if (found.length > 0) {
    const rewritten = await Promise.all(found.map((each) => rewriteReservation(client, each, content)));
    return rewritten.every(Boolean) ? undefined : CHANGED;
  }
  const created = await createReservation(client, pool, address, content);
  if (!created) return CHANGED;
  if (details.sticky || owner.kind === 'claim' || (await entryStands())) return undefined;
  // A DEL has looked for the reservation before it existed. An ADD that relies on it rewrites it, and then this fails.
  await deleteReservation(client, created);
  return CHANGED;
}
