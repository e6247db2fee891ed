import { type Cidr, contains, masked, parseCidr, sameSubnet } from '../address/cidr.ts';
import type { Address } from '../address/address.ts';
import type { Network, Range } from '../config/network.ts';
import { rangeSuffix, reservationNames } from '../records/names.ts';
import { type Pool, POOL_ANNOTATIONS, type PoolRef } from '../records/pool.ts';
import { belongsTo, type Reservation } from '../records/reservation.ts';
import type { Named, PodFacts } from './facts.ts';
import { isPod, type Testimony } from './sightings.ts';
import type { Snapshot } from './snapshot.ts';

const ENTRIES_TRIED = 8;

export const reservationsAt = (
  { reservations }: Pick<Snapshot, 'reservations'>,
  namespace: string | undefined,
  networkName: string,
  address: Address,
): Reservation[] =>
  reservationNames(networkName, address).flatMap((name) => reservations.get(`${namespace}/${name}`) ?? []);

/** Which network and node a pool is for. `reservations` is always set: looking for one that is not there is harmless. */
export function identifyPool(pool: Pool, snapshot: Pick<Snapshot, 'reservations' | 'slices'>): PoolRef {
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
    readings.find((each) => hasReservations(pool, each.networkName, snapshot)) ??
    readings.find(({ node }) => node && isSliceOf(node, pool, snapshot));
  return { ...known, networkName: front, ...reading, guessed: true };
}

const hasReservations = (pool: Pool, networkName: string, snapshot: Pick<Snapshot, 'reservations'>) =>
  pool.entries
    .values()
    .take(ENTRIES_TRIED)
    .some((entry) =>
      reservationsAt(snapshot, pool.metadata.namespace, networkName, entry.address).some((each) =>
        belongsTo(each, pool.metadata.name, entry),
      ),
    );

function isSliceOf(node: string, { range }: Pool, { slices }: Pick<Snapshot, 'slices'>): boolean {
  const isRange = (slice: Cidr | undefined): boolean => slice !== undefined && sameSubnet(slice, range);
  return Iterator.from(slices?.values() ?? []).some(({ status }) =>
    status?.allocations?.some((each) => each.nodeName === node && isRange(parseCidr(each.sliceRange))),
  );
}

/** The network's ranges whose addresses this pool records. */
export const rangesIn = (network: Network, pool: PoolRef): Range[] =>
  network.networkName !== pool.networkName || (network.slice === undefined) !== (pool.node === undefined)
    ? []
    : network.ranges.filter(({ subnet }) =>
        network.slice ? contains(subnet, pool.subnet) : sameSubnet(subnet, pool.subnet),
      );

/** The defined networks that allocate from the pool. */
export const networksOfPool = ({ definitions }: Pick<Snapshot, 'definitions'>, pool: PoolRef): Network[] =>
  [...(definitions?.values() ?? [])]
    .flatMap(({ networks }) => networks)
    .filter((network) => rangesIn(network, pool).length > 0);

/** The networks behind a name in a pod's network status. Undefined when no such definition is known. */
export const networksNamed = (
  { definitions }: Pick<Snapshot, 'definitions'>,
  pod: PodFacts,
  name = '',
): readonly Network[] | undefined =>
  definitions?.get(name.includes('/') ? name : `${pod.namespace}/${name}`)?.networks;

/** The networks on which a witness may have the address. A claim gives a CNI name, or none: its own namespace's first. */
export function networksOf(
  snapshot: Pick<Snapshot, 'definitions'>,
  { witness, network }: Testimony,
): readonly Network[] {
  if (isPod(witness)) return networksNamed(snapshot, witness, network) ?? [];
  const distance = ({ namespace }: Named): number => Number(namespace !== witness.namespace);
  return [...(snapshot.definitions?.values() ?? [])]
    .sort((a, b) => distance(a) - distance(b))
    .flatMap(({ networks }) => networks)
    .filter(({ name, slice }) => !slice && (witness.network === '' || witness.network === name));
}
