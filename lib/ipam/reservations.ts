import type { Address } from '../address/address.ts';
import type { Write } from '../kube/api.ts';
import { ApiError, isApiError } from '../kube/api-error.ts';
import { GROUP, type OverlappingRangeIPReservation, RESERVATIONS } from '../records/kinds.ts';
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
  // The update would succeed, and the reservation would still vanish with its last finalizer.
  if (old.object.metadata.deletionTimestamp) throw terminatingError(old);
  const object = reservationObject(old.object, content);
  try {
    return storedIn(await store.api.update(RESERVATIONS, object));
  } catch (error) {
    // A finalizer would keep the name taken.
    if (!forbidsOnlyUpdates(error) || old.object.metadata.finalizers?.length) throw error;
  }
  const { name, namespace, labels, annotations } = object.metadata;
  const successor = { ...object, metadata: { name, namespace, labels, annotations } };
  // This throws if the create would be refused, which would leave a live address unreserved.
  await store.api.create(RESERVATIONS, successor, { dryRun: true });
  if (!(await deleteReservation(store, old))) return undefined;
  return storedIn(await store.api.create(RESERVATIONS, successor));
}

/** The fork's role has no `update`, and its webhook lets only its own accounts change a spec. */
const forbidsOnlyUpdates = (error: unknown): boolean =>
  isApiError(error, 'refused', 'rejected') &&
  [
    `cannot update resource "${RESERVATIONS.plural}"`,
    `admission webhook "voverlappingrangeipreservation.${GROUP}" denied`,
  ].some((words) => error.message.includes(words));

/** False when it has changed since it was read. It throws when a finalizer keeps it, since trying again is no use. */
export async function deleteReservation(store: Store, reservation: Reservation): Promise<boolean> {
  const outcome = await store.api.delete(RESERVATIONS, reservation.object.metadata);
  if (outcome === 'draining') throw terminatingError(reservation);
  return outcome === 'gone';
}

function terminatingError({ object: { metadata } }: Reservation): ApiError {
  const problem = `${RESERVATIONS.kind} ${metadata.name} is being deleted, but still keeps its address`;
  const finalizers = metadata.finalizers?.join(', ') ?? '';
  return new ApiError('rejected', `${problem}: wait for its finalizers (${finalizers}), or remove them`);
}

const storedIn = (write: Write<OverlappingRangeIPReservation>): Reservation | undefined =>
  write.kind === 'stored' ? readReservation(write.object) : undefined;
