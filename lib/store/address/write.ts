// How an ADD writes a sole record. Its create, or a rewrite at the version that was read, is the whole lock.
import type { Address } from '../../address/address.ts';
import type { AllocatedAddress, Source } from '../../allocation/requests.ts';
import { allSettled } from '../../concurrency.ts';
import { type AddContext, SearchAgain } from '../common/add-context.ts';
import { createReservation, placeFacts, rewriteReservation } from '../common/reservations.ts';
import type { Reservation, ReservationContent } from '../format/reservation.ts';
import { storeOwner } from '../format/stored-owner.ts';
import type { Place } from '../allocation.ts';

export function recordContent(
  { client, requester }: AddContext,
  { pool, terms }: Source,
  address: Address,
): ReservationContent {
  const { details, owner, operation } = requester;
  return {
    ...details,
    ...terms?.details,
    ...storeOwner(owner),
    ...placeFacts(client, pool, address),
    home: pool,
    writer: operation.call,
  };
}

/** It is the sandbox's own, and not sticky, so that its DEL or the end of its pod frees one that is left behind. */
export function provisionalContent(
  context: AddContext,
  source: Source,
  address: Address,
): ReservationContent {
  const { sandbox, owner } = context.requester;
  return {
    ...recordContent(context, source, address),
    ...storeOwner(sandbox),
    sticky: false,
    reuseDelayMs: undefined,
    provisionalFor: owner.ref,
    provisionalCount: context.quotas.mostFrom(source),
  };
}

/** Makes the call's provisional records final, or throws `SearchAgain`. */
export async function makeFinal(context: AddContext, given: readonly AllocatedAddress[]): Promise<void> {
  const { client, requester, made } = context;
  const rewrites = given.map(async ({ source, address }) => {
    const place = { pool: source.pool, address };
    const record = made.reservationAt(place);
    if (record?.provisionalFor === undefined) return true;
    requester.operation.check();
    const final = await rewriteReservation(client, record, recordContent(context, source, address));
    if (final) made.stored(place, final);
    return final !== undefined;
  });
  if ((await allSettled(rewrites)).includes(false)) throw new SearchAgain();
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
