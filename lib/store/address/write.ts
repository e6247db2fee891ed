// How an ADD writes a sole record. Its create, or a rewrite at the version that was read, is the whole lock.
import type { Address } from '../../address/address.ts';
import type { AddContext } from '../common/add-context.ts';
import { createReservation, placeFacts, rewriteReservation } from '../common/reservations.ts';
import type { Reservation, ReservationContent } from '../format/reservation.ts';
import { storeOwner } from '../format/stored-owner.ts';
import type { Place } from '../allocation.ts';
import type { PoolRef } from '../pool.ts';

export function recordContent(
  { client, requester }: AddContext,
  pool: PoolRef,
  address: Address,
): ReservationContent {
  const { details, owner, operation } = requester;
  return {
    ...details,
    ...storeOwner(owner),
    ...placeFacts(client, pool, address),
    home: pool,
    writer: operation.call,
  };
}

/** It is the sandbox's own, and not sticky, so that its DEL or the end of its pod frees one that is left behind. */
export function provisionalContent(context: AddContext, pool: PoolRef, address: Address): ReservationContent {
  const { sandbox, owner } = context.requester;
  const content = recordContent(context, pool, address);
  return {
    ...content,
    ...storeOwner(sandbox),
    sticky: false,
    reuseDelayMs: undefined,
    provisionalFor: owner.ref,
  };
}

/** `unsure`: a reply was lost, so the conflict may be with this very write, or a copy of it may still land. */
export type RecordWrite =
  | { readonly kind: 'stored'; readonly record: Reservation; readonly unsure: boolean }
  | { readonly kind: 'conflict'; readonly unsure: boolean };

/** Creates the record, or writes it `over` a reservation. */
export async function writeRecord(
  { client, requester: { operation }, made, observer }: AddContext,
  { pool, address }: Place,
  content: ReservationContent,
  over?: Reservation,
): Promise<RecordWrite> {
  const at = { pool: pool.name, address };
  // No shared object makes two ADDs of one attachment choose alike, so only one of them may stand.
  if (!operation.isAlone()) operation.beginMove();
  operation.attempt(at);
  made.wrote = true;
  const { failedRequests } = client.api;
  const record = await (over
    ? rewriteReservation(client, over, content)
    : createReservation(client, pool, address, content));
  const unsure = client.api.failedRequests !== failedRequests;
  if (record) return { kind: 'stored', record, unsure };
  observer?.conflict();
  if (!unsure) operation.pass(at);
  return { kind: 'conflict', unsure };
}

/** Another live sandbox of this node that has the address, whatever the records say. */
export async function neighbourAt(
  { client, requester: { neighbours } }: AddContext,
  { pool, address }: Place,
) {
  while (neighbours.ownerAt(pool, address) && neighbours.needsVerifying)
    await neighbours.verify((await client.readPool(pool))?.metadata);
  return neighbours.ownerAt(pool, address);
}
