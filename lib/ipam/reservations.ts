import type { Address } from '../address/address.ts';
import type { Write } from '../kube/api.ts';
import { isApiError, isForbidden } from '../kube/api-error.ts';
import { type OverlappingRangeIPReservation, RESERVATIONS } from '../records/kinds.ts';
import { reservationNames } from '../records/names.ts';
import type { Holder, PoolRef } from '../records/pool.ts';
import {
  readReservation,
  type Reservation,
  type ReservationFacts,
  reservationObject,
} from '../records/reservation.ts';
import type { Store } from './store.ts';

export type ReservationContent = Holder & ReservationFacts;

/** The address's reservations, uncached, under each of its spellings but `except`. */
export async function readReservations(store: Store, networkName: string, address: Address, except?: string) {
  const names = reservationNames(networkName, address).filter((name) => name !== except);
  const objects = await Promise.all(names.map((name) => store.api.get(RESERVATIONS, store.namespace, name)));
  return objects.flatMap((object) => (object ? [readReservation(object)] : []));
}

/** Where and when, which every reservation that we write says. */
export const placeFacts = (store: Store, pool: PoolRef, address: Address): ReservationFacts => ({
  address,
  pool: pool.name,
  networkName: pool.networkName,
  writtenAtMs: store.api.clock.now(),
});

/** Undefined on a conflict, as for every write here. */
export async function createReservation(store: Store, name: string, content: ReservationContent) {
  const base = { metadata: { name, namespace: store.namespace } };
  return storedIn(await store.api.create(RESERVATIONS, reservationObject(base, content)));
}

/** Gives the reservation a new version, so that a delete decided from the old one fails. */
export async function rewriteReservation(store: Store, old: Reservation, content: ReservationContent) {
  const object = reservationObject(old.object, content);
  try {
    return storedIn(await store.api.update(RESERVATIONS, object));
  } catch (error) {
    // The fork's role has no `update`, and its webhook, like ours, lets only some accounts change a spec.
    if (!isForbidden(error) && !isApiError(error, 'rejected')) throw error;
  }
  if (!(await deleteReservation(store, old))) return undefined;
  const { name, namespace, labels, annotations } = object.metadata;
  return storedIn(
    await store.api.create(RESERVATIONS, { ...object, metadata: { name, namespace, labels, annotations } }),
  );
}

/** False when it has changed since it was read. */
export async function deleteReservation(store: Store, { object }: Reservation): Promise<boolean> {
  return (await store.api.delete(RESERVATIONS, object.metadata)) === 'gone';
}

const storedIn = (write: Write<OverlappingRangeIPReservation>): Reservation | undefined =>
  write.kind === 'stored' ? readReservation(write.object) : undefined;
