import type { Metadata } from '../../kube/resource.ts';
import {
  type Backend,
  createReservation,
  deleteReservation,
  placeFacts,
  rewriteReservation,
} from '../common/reservations.ts';
import { reservationNames } from '../format/reservation-names.ts';
import { isCooling, isSole, type Reservation } from '../format/reservation.ts';
import { readOwner, storeOwner } from '../format/stored-owner.ts';
import { CHANGED } from '../ippool/restore.ts';
import { isMadeUp, isRecordOf } from '../owner.ts';
import type { Restore, RestoreOutcome } from '../store.ts';
import { soleAllocation } from './records.ts';

/** One write: a create, or a rewrite of what was `found`. */
export async function restoreRecord(
  backend: Backend,
  request: Restore,
  found: readonly Reservation[],
  metadata: Metadata | undefined,
): Promise<RestoreOutcome> {
  const { pool, address, owner, details, stands } = request;
  const record = found.find(isSole);
  const its = record && readOwner(record);
  // Where ranges overlap, the operator may have restored the address in the wrong pool.
  const isHere =
    record?.home.name === pool.name || (its !== undefined && isMadeUp(its) && its.ref === owner.ref);
  if (isHere && record?.provisionalFor === undefined && isRecordOf(its, owner)) return { kind: 'recorded' };

  // A repeated ADD whose record was lost makes a provisional one first.
  const isMeant = record?.provisionalFor === owner.ref;
  const rival = record && !isHere && !isCooling(record) ? its : undefined;
  const allocation = record && isHere && !isMeant ? soleAllocation(record, pool) : undefined;
  const refusal = await request.confirm({ allocation, rival, pool: metadata });
  if (refusal) return refusal;
  if (rival) return { kind: 'clash', owner: rival };
  if (stands?.() === false) return { kind: 'ended' };

  const content = { ...details, ...storeOwner(owner), ...placeFacts(backend, pool, address), home: pool };
  const [name] = reservationNames(pool.networkName, address);
  const over = found.find(({ object }) => object.metadata.name === name);
  const stored = await (over
    ? rewriteReservation(backend, over, content)
    : createReservation(backend, pool, address, content));
  if (!stored) return CHANGED;
  if (details.sticky || owner.kind === 'claim' || stands?.() !== false) return { kind: 'restored' };
  // A DEL has looked for the record before it existed. An ADD that relies on it rewrites it, and then this fails.
  if (!over) await deleteReservation(backend, stored);
  return CHANGED;
}
