import { formatAddress, sameAddress } from '../address/address.ts';
import { CniError, Code } from '../cni/error.ts';
import { isHold } from '../records/hold.ts';
import { reservationNames } from '../records/names.ts';
import type { Entry, PoolRef } from '../records/pool.ts';
import { belongsTo, type Reservation } from '../records/reservation.ts';
import type { Addition } from './addition.ts';
import {
  createReservation,
  deleteReservation,
  placeFacts,
  readReservations,
  type ReservationContent,
  rewriteReservation,
} from './reservations.ts';
import { isVacant } from './survey.ts';
import { goneError, relationOf } from './tenant.ts';

/**
 * Stores the reservation for an entry that was just written. Returns another owner's reservation if there is one.
 *
 * A reservation that is there already is rewritten, so that a delete decided from it earlier, and perhaps still in
 * flight, fails its precondition.
 */
export async function reserve(
  addition: Addition,
  pool: PoolRef,
  entry: Entry,
  requested: boolean,
): Promise<Reservation | undefined> {
  const { store, ticket, made } = addition;
  const content = contentFor(addition, pool, entry);
  const read = (except?: string) => readReservations(store, pool.networkName, entry.address, except);
  const create = async (): Promise<Reservation[]> => {
    const [name] = reservationNames(pool.networkName, entry.address);
    const created = await createReservation(store, name, content);
    // The other spelling is read after ours exists, so that of two writers at least one sees the other.
    return created ? [created, ...(await read(name))] : read();
  };
  const isWritten = (each: Reservation): boolean => each.writer === ticket.call && each.pool === pool.name;

  let found = made.has(pool, entry.address) ? await create() : await read();
  if (isIntact(addition, pool, entry, found)) return undefined;
  /** The UIDs of reservations that were in use before we wrote them, and that a DEL therefore finds. */
  const older = new Set<string | undefined>();
  const isNew = ({ object }: Reservation): boolean => !older.has(object.metadata.uid);
  for (;;) {
    const rival = found.find((each) => !isWritten(each) && !mayAdopt(addition, pool, entry, each, requested));
    const stale = found.filter((each) => !isWritten(each));
    if (rival) {
      ticket.move();
      const ours = found.filter((each) => each.id === entry.id && belongsTo(each, pool.name, entry));
      await Promise.all(ours.map((each) => deleteReservation(store, each)));
      return rival;
    }
    if (found.length > 0 && stale.length === 0) return withdrawIfCancelled(addition, found.filter(isNew));

    // An earlier call reserved it, so the entry may not be new, though a stale view of the pool said so.
    const inUse = stale.filter((each) => each.restingUntilMs === undefined);
    if (inUse.length > 0) made.disown(pool, entry.address);
    for (const { object } of inUse) older.add(object.metadata.uid);
    if (addition.tenant.unseen && stale.some((each) => each.sticky)) throw goneError(entry);
    await confirmEntry(addition, pool, entry);
    if (found.length === 0) {
      found = await create();
      continue;
    }
    const rewritten = await Promise.all(stale.map((each) => rewriteReservation(store, each, content)));
    found = rewritten.every((each) => each !== undefined) ? rewritten : await read();
  }
}

/**
 * Whether an earlier ADD gave out the address with these records, and no DEL has begun since. Then no delete can be in
 * flight, and a rewrite could only do harm: without the right to update, it leaves the address unreserved for a moment.
 */
function isIntact(
  { ticket, made }: Addition,
  pool: PoolRef,
  entry: Entry,
  found: readonly Reservation[],
): boolean {
  const granted = ticket.before.intact.some(
    (grant) => grant.pool === pool.name && sameAddress(grant.address, entry.address),
  );
  const isOwn = (each: Reservation): boolean =>
    each.id === entry.id && belongsTo(each, pool.name, entry) && !isTerminating(each);
  return (
    granted && !made.has(pool, entry.address) && !isHold(entry.id) && found.length > 0 && found.every(isOwn)
  );
}

function contentFor(
  { store, tenant, network, node, ticket }: Addition,
  pool: PoolRef,
  entry: Entry,
): ReservationContent {
  return {
    ...tenant.holder,
    ...placeFacts(store, pool, entry.address),
    network: network.name,
    node,
    podUid: tenant.claim ? undefined : tenant.attachment.pod?.uid,
    writer: ticket.call,
    sticky: network.sticky ? tenant.sticky : undefined,
    reuseDelayMs: network.reuseDelayMs,
  };
}

function mayAdopt(
  { store, made }: Addition,
  pool: PoolRef,
  entry: Entry,
  found: Reservation,
  requested: boolean,
): boolean {
  if (found.restingUntilMs !== undefined)
    return !isTerminating(found) && (requested || isVacant(found, pool.name, store.api.clock.now()));
  // A Go plugin's reservation names no pool. Beside a new entry, it may be this pod's through an overlapping one.
  return belongsTo(found, pool.name, entry) && (found.pool !== undefined || !made.has(pool, entry.address));
}

/** Between reading a reservation and rewriting it, as a release does before it deletes one. */
function confirmEntry({ store, tenant, ticket }: Addition, pool: PoolRef, { address }: Entry): Promise<void> {
  return store.changePool(pool, (draft) => {
    ticket.check();
    const current = draft?.entries.get(address.value);
    if (current && (current.id === tenant.holder.id || relationOf(tenant, current) === 'own')) return;
    throw new CniError(Code.tryLater, `${formatAddress(address)} was taken over or freed during this call`);
  });
}

/** A DEL that began meanwhile may have looked for the reservation before it existed. */
async function withdrawIfCancelled(
  { store, tenant, ticket }: Addition,
  written: Reservation[],
): Promise<undefined> {
  if (ticket.isCancelled() && !tenant.sticky && !tenant.claim) {
    await Promise.all(written.map((each) => deleteReservation(store, each)));
  }
  ticket.check();
  return undefined;
}

const isTerminating = ({ object }: Reservation): boolean => object.metadata.deletionTimestamp !== undefined;
