import type { Address } from '../../address/address.ts';
import { type Cidr, masked, parseCidr, sameSubnet } from '../../address/cidr.ts';
import { rangeSuffix } from '../../records/names.ts';
import type { ParsedPool } from '../format/ippool.ts';
import { reservationNames } from '../format/reservation-names.ts';
import { belongsTo, type Reservation } from '../format/reservation.ts';
import type { StoredObjects } from '../objects.ts';
import { POOL_ANNOTATIONS, type PoolRef } from '../pool.ts';

const ENTRIES_TRIED = 8;

export const reservationsAt = (
  { reservations }: StoredObjects,
  namespace: string | undefined,
  networkName: string,
  address: Address,
): Reservation[] =>
  reservationNames(networkName, address).flatMap((name) => reservations.get(`${namespace}/${name}`) ?? []);

/** Which network and node a pool is for. `reservations` is always set: looking for one that is not there is harmless. */
export function identifyPool(pool: ParsedPool, objects: StoredObjects): PoolRef {
  const { name, annotations } = pool.metadata;
  const known = { name, subnet: masked(pool.range), reservations: true };
  const networkName = annotations?.[POOL_ANNOTATIONS.networkName];
  if (networkName !== undefined) return { ...known, networkName, node: annotations?.[POOL_ANNOTATIONS.node] };

  // A Go plugin's pool says nothing but its name: `[<network_name>-][<node>-]<range>`, all three with dashes.
  const suffix = `-${rangeSuffix(pool.range)}`;
  const front = name.endsWith(suffix) ? name.slice(0, -suffix.length) : '';
  const cuts = [front.length, ...front.matchAll(/-/g).map(({ index }) => index), 0];
  const readings = cuts.map((cut) => ({
    networkName: front.slice(0, cut),
    node: front.slice(cut && cut + 1) || undefined,
  }));
  const reading =
    readings.find((each) => hasReservations(pool, each.networkName, objects)) ??
    readings.find(({ node }) => node && isSliceOf(node, pool, objects));
  return { ...known, networkName: front, ...reading, guessed: true };
}

const hasReservations = (pool: ParsedPool, networkName: string, objects: StoredObjects) =>
  pool.entries
    .values()
    .take(ENTRIES_TRIED)
    .some((entry) =>
      reservationsAt(objects, pool.metadata.namespace, networkName, entry.address).some((each) =>
        belongsTo(each, pool.metadata.name, entry),
      ),
    );

function isSliceOf(node: string, { range }: ParsedPool, { slices }: StoredObjects): boolean {
  const isRange = (slice: Cidr | undefined): boolean => slice !== undefined && sameSubnet(slice, range);
  return Iterator.from(slices?.values() ?? []).some(({ status }) =>
    status?.allocations?.some((each) => each.nodeName === node && isRange(parseCidr(each.sliceRange))),
  );
}
