import { formatAddress } from '../../address/address.ts';
import { CniError, Code } from '../../cni/error.ts';
import type { AddContext } from '../common/add-context.ts';
import {
  createReservation,
  deleteReservation,
  isTerminating,
  placeFacts,
  rewriteReservation,
  withdrawIfCancelled,
} from '../common/reservations.ts';
import type { Origin } from '../common/rollback-set.ts';
import type { Entry } from '../format/ippool.ts';
import { belongsTo, isCooling, isSole, isVacant, type Reservation } from '../format/reservation.ts';
import { readOwner, storeOwner } from '../format/stored-owner.ts';
import { readSettled } from '../migration/settle.ts';
import type { PoolRef } from '../pool.ts';
import { goneError } from '../requester.ts';

/** Stores the reservation for an entry that was just written. Returns another owner's reservation if there is one. */
export async function reserve(
  context: AddContext,
  pool: PoolRef,
  entry: Entry,
  requested: boolean,
): Promise<Reservation | undefined> {
  const { client, requester, made } = context;
  const { operation, owner, details } = requester;
  const { address } = entry;
  const content = {
    ...details,
    ...storeOwner(owner),
    ...placeFacts(client, pool, address),
    writer: operation.call,
  };
  const origin = (): Origin => made.originOf({ pool, address }, requester);
  const read = (except?: string) => readSettled(client, pool, address, except);
  const create = async (): Promise<Reservation[]> => {
    const created = await createReservation(client, pool, address, content);
    // The other spelling is read after ours exists, so that of two writers at least one sees the other.
    return created ? [created, ...(await read(created.object.metadata.name))] : read();
  };
  const isOwn = (each: Reservation): boolean => each.id === entry.id && belongsTo(each, pool.name, entry);
  const mayAdopt = (each: Reservation): boolean =>
    isCooling(each)
      ? !isTerminating(each) && (requested || isVacant(each, pool.name, client.api.clock.now()))
      : // A Go plugin's reservation names no pool. Beside a new entry, it may be this pod's through an overlapping one.
        belongsTo(each, pool.name, entry) && (each.pool !== undefined || origin() !== 'new');

  let found = origin() === 'new' ? await create() : await read();
  // A rewrite could only do harm: without the right to update, it leaves the address unreserved for a moment.
  const isInOrder = found.length > 0 && found.every((each) => isOwn(each) && !isTerminating(each));
  if (origin() === 'intact' && isInOrder) return undefined;
  /** The UIDs of reservations that were in use before we wrote them, and that a DEL therefore finds. */
  const older = new Set<string | undefined>();
  for (;;) {
    const stale = found.filter((each) => each.writer !== operation.call || each.pool !== pool.name);
    const rival = stale.find((each) => !mayAdopt(each));
    if (rival) {
      operation.beginMove();
      await Promise.all(found.filter(isOwn).map((each) => deleteReservation(client, each)));
      return rival;
    }
    if (found.length > 0 && stale.length === 0) {
      const created = found.filter(({ object }) => !older.has(object.metadata.uid));
      await withdrawIfCancelled(client, requester, created);
      if (!operation.kept && (await withdrawIfFreed(context, pool, entry, created))) throw lostError(entry);
      for (const each of found) made.stored({ pool, address }, each);
      return undefined;
    }

    const inUse = stale.filter((each) => !isCooling(each));
    if (inUse.length > 0) made.markInherited({ pool, address });
    for (const { object } of inUse) older.add(object.metadata.uid);
    if (requester.unseen && stale.some((each) => each.sticky)) throw goneError(entry.podref, address);
    if (!(await entryStands(context, pool, entry))) {
      found = await read();
      // A migration has moved it.
      if (found.some((each) => isSole(each) && !isCooling(each))) continue;
      throw lostError(entry);
    }
    if (found.length === 0) {
      found = await create();
      continue;
    }
    const rewritten = await Promise.all(stale.map((each) => rewriteReservation(client, each, content)));
    found = rewritten.every((each) => each !== undefined) ? rewritten : await read();
  }
}

const lostError = ({ address }: Entry): CniError =>
  new CniError(Code.tryLater, `${formatAddress(address)} was taken over or freed during this call`);

/** Without a journal, only the entry leads a DEL to a reservation. One that was made after its entry had gone must go. */
async function withdrawIfFreed(
  { client }: AddContext,
  pool: PoolRef,
  { address, podref }: Entry,
  created: readonly Reservation[],
): Promise<boolean> {
  if (created.length === 0) return false;
  if ((await client.readPool(pool))?.entries.get(address.value)?.podref === podref) return false;
  return (await Promise.all(created.map((each) => deleteReservation(client, each)))).some(Boolean);
}

/** Between reading a reservation and rewriting it, as a release does before it deletes one. */
function entryStands(
  { client, requester }: AddContext,
  pool: PoolRef,
  { id, address }: Entry,
): Promise<boolean> {
  return client.changePool(pool, (draft) => {
    requester.operation.check();
    const current = draft?.entries.get(address.value);
    return current !== undefined && (current.id === id || requester.relationTo(readOwner(current)) === 'own');
  });
}
