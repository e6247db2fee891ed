import type { Metadata } from '../../kube/resource.ts';
import {
  type Backend,
  createReservation,
  deleteReservation,
  placeFacts,
  rewriteReservation,
} from '../common/reservations.ts';
import { isCooling, isSole, type Reservation, type SoleRecord } from '../format/reservation.ts';
import { readOwner, storeOwner } from '../format/stored-owner.ts';
import { CHANGED } from '../ippool/restore.ts';
import { isMadeUp, isRecordOf } from '../owner.ts';
import type { AddressState, Restore, RestoreOutcome } from '../store.ts';
import { soleAllocation, underOurName } from './records.ts';

/** One write: a create, or a rewrite of what was `found`. */
export async function restoreRecord(
  backend: Backend,
  request: Restore,
  found: readonly Reservation[],
  metadata: Metadata | undefined,
): Promise<RestoreOutcome> {
  const { allocation, rival } = stateAt(found.find(isSole), request);
  if (allocation && isRecordOf(allocation.owner, request.owner)) return { kind: 'recorded' };
  const refusal = await request.confirm({ allocation, rival, pool: metadata });
  if (refusal) return refusal;
  if (rival) return { kind: 'clash', owner: rival };
  return request.stands?.() === false
    ? { kind: 'ended' }
    : write(backend, request, underOurName(found, request));
}

function stateAt(record: SoleRecord | undefined, { pool, owner }: Restore): AddressState {
  // A repeated ADD whose record was lost makes a provisional one first.
  if (!record || record.provisionalFor === owner.ref) return {};
  const its = readOwner(record);
  // Where ranges overlap, the operator may have restored the address in the wrong pool.
  if (record.home.name === pool.name || (isMadeUp(its) && its.ref === owner.ref))
    return { allocation: soleAllocation(record, pool) };
  return isCooling(record) ? {} : { rival: its };
}

async function write(
  backend: Backend,
  request: Restore,
  over: Reservation | undefined,
): Promise<RestoreOutcome> {
  const { pool, address, owner, details, stands } = request;
  const content = { ...details, ...storeOwner(owner), ...placeFacts(backend, pool, address), home: pool };
  const stored = await (over
    ? rewriteReservation(backend, over, content)
    : createReservation(backend, pool, address, content));
  if (!stored) return CHANGED;
  if (details.sticky || owner.kind === 'claim' || stands?.() !== false) return { kind: 'restored' };
  // A DEL has looked for the record before it existed. An ADD that relies on it rewrites it, and then this fails.
  if (!over) await deleteReservation(backend, stored);
  return CHANGED;
}
