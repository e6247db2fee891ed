// The API objects that allocations are kept in, as a list or a watch brings them. Only `listing.ts` looks inside.
import { shared } from '../compact.ts';
import type { Api } from '../kube/api.ts';
import { ifReadable, listTable, type Table } from '../kube/tables.ts';
import {
  IP_POOLS,
  type IPPool,
  NODE_SLICE_POOLS,
  type NodeSlicePool,
  type OverlappingRangeIPReservation,
  RESERVATIONS,
} from '../records/kinds.ts';
import { type Named, nameOf } from '../records/names.ts';
import { soleAllocation } from './address/records.ts';
import type { Allocation } from './allocation.ts';
import { type ParsedPool, readPool } from './format/ippool.ts';
import { SELECTORS } from './format/labels.ts';
import { isSole, readReservation, type Reservation } from './format/reservation.ts';
import { POOL_ANNOTATIONS } from './pool.ts';

export interface StoredPool extends Named {
  /** Undefined when its range cannot be read. */
  readonly content: ParsedPool | undefined;
}

export type StoredReservation = Reservation;

export interface StoredObjects {
  readonly pools: Table<StoredPool>;
  readonly reservations: Table<StoredReservation>;
  readonly slices?: Table<NodeSlicePool>;
}

export const storedPool = (object: IPPool): StoredPool => ({ ...nameOf(object), content: readPool(object) });

const [NO_SPEC, NO_STATUS] = [{}, {}];

/** Small, because the operator keeps one for each address. It has a status only while that is not Ready. */
export function storedReservation(object: OverlappingRangeIPReservation): StoredReservation {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata;
  const ready = object.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  const metadata = { name, namespace: shared(namespace), uid, resourceVersion, creationTimestamp };
  const reservation = readReservation(object);
  // A sole record gets no status, which would double its writes and make its DEL's delete fail.
  const status = ready || reservation.home ? undefined : (object.status ?? NO_STATUS);
  return Object.assign(reservation, {
    pool: shared(reservation.pool),
    networkName: shared(reservation.networkName),
    network: shared(reservation.network),
    node: shared(reservation.node),
    addressPool: shared(reservation.addressPool),
    writer: undefined,
    object: { metadata, spec: NO_SPEC, status },
  });
}

const listReservations = (api: Api, namespace: string, labelSelector?: string) =>
  listTable(api, RESERVATIONS, storedReservation, namespace, { labelSelector });

const listSlices = (api: Api, namespace: string) =>
  ifReadable(listTable(api, NODE_SLICE_POOLS, (each) => each, namespace));

/** In the reverse order of an ADD's writes, so that one under way leaves no remnant. */
export async function listObjects(api: Api, namespace: string): Promise<StoredObjects> {
  const reservations = await listReservations(api, namespace);
  const pools = await listTable(api, IP_POOLS, storedPool, namespace);
  return { reservations, pools, slices: await listSlices(api, namespace) };
}

/** Enough to tell each pool's addresses and owners. */
export async function listPoolObjects(api: Api, namespace: string): Promise<StoredObjects> {
  const pools = await listTable(api, IP_POOLS, storedPool, namespace);
  // Only a Go plugin's pool needs other records to tell which network and node it is for.
  const vague = pools
    .values()
    .some(({ content }) => content?.metadata.annotations?.[POOL_ANNOTATIONS.networkName] === undefined);
  const [reservations = new Map<never, never>(), slices] = await Promise.all([
    ifReadable(listReservations(api, namespace, vague ? undefined : SELECTORS.sole)),
    vague ? listSlices(api, namespace) : undefined,
  ]);
  return { pools, reservations, slices };
}

export function ownerRefsIn({ pools, reservations }: StoredObjects): Set<string> {
  const entries = [...pools.values()].flatMap(({ content }) => [...(content?.entries.values() ?? [])]);
  return new Set([...entries, ...reservations.values()].map(({ podref }) => podref));
}

/** One owner's allocations in the address layout, whatever their pools. Uncached. */
export async function listOwned(api: Api, namespace: string, ref: string): Promise<Allocation[]> {
  const listed = await listReservations(api, namespace, SELECTORS.owner(ref));
  return [...listed.values()]
    .filter(isSole)
    .flatMap((each) => (each.podref === ref ? soleAllocation(each) : []));
}

/** Whether any record in any namespace is from this AddressPool. Uncached. */
export async function hasGivenAny(api: Api, addressPool: string): Promise<boolean> {
  const options = { labelSelector: SELECTORS.addressPool(addressPool), metadataOnly: true };
  for await (const { items } of api.pages(RESERVATIONS, undefined, options))
    if (items.length > 0) return true;
  return false;
}
