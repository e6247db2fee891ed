import type { Address } from '../../address/address.ts';
import { compareValues } from '../../address/spans.ts';
import { ApiError, isApiError } from '../../kube/api-error.ts';
import type { Api, ListOptions, Write } from '../../kube/api.ts';
import type { KubeObject } from '../../kube/resource.ts';
import { GROUP, type OverlappingRangeIPReservation, RESERVATIONS } from '../../records/kinds.ts';
import { reservationNames } from '../format/reservation-names.ts';
import {
  readReservation,
  type Reservation,
  type ReservationContent,
  type ReservationFacts,
  reservationObject,
  touchedObject,
} from '../format/reservation.ts';
import type { PoolRef } from '../pool.ts';
import type { Requester } from '../requester.ts';

/** Where records are kept. */
export interface Backend {
  readonly api: Api;
  readonly namespace: string;
}

/** The address's reservations, uncached, under each of its spellings but `except`. */
export async function readReservations(
  backend: Backend,
  networkName: string,
  address: Address,
  except?: string,
) {
  const names = reservationNames(networkName, address).filter((name) => name !== except);
  const objects = await Promise.all(
    names.map((name) => backend.api.get(RESERVATIONS, backend.namespace, name)),
  );
  return objects.flatMap((object) => (object ? [readReservation(object)] : []));
}

export async function listReservations({ api, namespace }: Backend, options: ListOptions) {
  return (await api.list(RESERVATIONS, namespace, options)).map(readReservation);
}

/**
 * Lists from the server's cache, once that has reached our last write. A cache from before an etcd restore has reached
 * any version, but lacks our `own` records.
 */
export async function listAfterWrites(
  list: (options: ListOptions) => Promise<Reservation[]>,
  written: readonly Reservation[],
  own: readonly Reservation[],
): Promise<Reservation[]> {
  const notOlderThan = written.map(versionOf).sort(compareValues).at(-1)?.toString();
  const listed = await list({ cached: true, notOlderThan });
  const uids = new Set(listed.map(({ object }) => object.metadata.uid));
  return own.every(({ object }) => uids.has(object.metadata.uid)) ? listed : list({ cached: false });
}

/** Versions of one kind are etcd's revisions, and so give the order of its writes. */
export const versionOf = ({ object }: Reservation): bigint => BigInt(object.metadata.resourceVersion ?? 0);

/** Where and when, which every reservation that we write says. */
export const placeFacts = (backend: Backend, pool: PoolRef, address: Address): ReservationFacts => ({
  address,
  pool: pool.name,
  networkName: pool.networkName,
  writtenAtMs: backend.api.clock.now(),
});

/** Undefined on a conflict, as for every write here. */
export async function createReservation(
  backend: Backend,
  pool: PoolRef,
  address: Address,
  content: ReservationContent,
) {
  const [name] = reservationNames(pool.networkName, address);
  const base = { metadata: { name, namespace: backend.namespace } };
  return storedIn(await backend.api.create(RESERVATIONS, reservationObject(base, content)));
}

/** Gives the reservation a new version, so that a delete decided from the old one fails. */
export async function rewriteReservation(backend: Backend, old: Reservation, content: ReservationContent) {
  // The update would succeed, and the reservation would still vanish with its last finalizer.
  if (isTerminating(old)) throw terminatingError(old);
  const object = reservationObject(old.object, content);
  try {
    return storedIn(await backend.api.update(RESERVATIONS, object));
  } catch (error) {
    // A finalizer would keep the name taken.
    if (!forbidsOnlyUpdates(error) || old.object.metadata.finalizers?.length) throw error;
  }
  const { name, namespace, labels, annotations } = object.metadata;
  const successor = { ...object, metadata: { name, namespace, labels, annotations } };
  // This throws if the create would be refused, which would leave a live address unreserved.
  await backend.api.create(RESERVATIONS, successor, { dryRun: true });
  if (!(await deleteReservation(backend, old))) return undefined;
  return storedIn(await backend.api.create(RESERVATIONS, successor));
}

/** The same, with no other change. A conflict does as well. */
export async function touchReservation({ api }: Backend, { object }: Reservation): Promise<void> {
  await api.update(RESERVATIONS, touchedObject(object)).catch((error: unknown) => {
    // What keeps this node from the record also stops the rewrite that was to be fenced.
    if (!forbidsOnlyUpdates(error) && !isApiError(error, 'restricted')) throw error;
  });
}

/** The fork's role has no `update`, and its webhook lets only its own accounts change a spec. */
const forbidsOnlyUpdates = (error: unknown): boolean =>
  isApiError(error, 'refused', 'rejected') &&
  [
    `cannot update resource "${RESERVATIONS.plural}"`,
    `admission webhook "voverlappingrangeipreservation.${GROUP}" denied`,
  ].some((words) => error.message.includes(words));

/** A superseded release must not send its request again: after a restore of etcd, the old conditions can hold once more. */
export function untilSuperseded({ api, namespace }: Backend, operation?: { check(): void }): Backend {
  function mayRepeat(): boolean {
    operation?.check();
    return true;
  }
  return { namespace, api: api.within({ ...api.budget, mayRepeat }) };
}

/** False when it has changed since it was read. It throws when a finalizer keeps it, since trying again is no use. */
export async function deleteReservation(
  backend: Backend,
  reservation: { object: KubeObject },
): Promise<'gone' | 'absent' | false> {
  const outcome = await backend.api.delete(RESERVATIONS, reservation.object.metadata);
  if (outcome === 'draining') throw terminatingError(reservation);
  return outcome !== 'conflict' && outcome;
}

function terminatingError({ object: { metadata } }: { object: KubeObject }): ApiError {
  const problem = `${RESERVATIONS.kind} ${metadata.name} is being deleted, but still keeps its address`;
  const finalizers = metadata.finalizers?.join(', ') ?? '';
  return new ApiError('rejected', `${problem}: wait for its finalizers (${finalizers}), or remove them`);
}

const storedIn = (write: Write<OverlappingRangeIPReservation>): Reservation | undefined =>
  write.kind === 'stored' ? readReservation(write.object) : undefined;

export const isTerminating = ({ object }: Reservation): boolean =>
  object.metadata.deletionTimestamp !== undefined;

/** Ends an ADD's create. A DEL that began meanwhile may have looked for the reservation before it existed. */
export async function withdrawIfCancelled(
  backend: Backend,
  { operation, owner, details }: Requester,
  created: readonly Reservation[],
): Promise<void> {
  if (operation.isCancelled() && !details.sticky && owner.kind !== 'claim')
    await Promise.all(created.map((each) => deleteReservation(backend, each)));
  operation.check();
}
