import { type Address, formatAddress, sameAddress, widthOf } from '../address/address.ts';
import { contains, masked } from '../address/cidr.ts';
import { additionalSource } from '../allocation/additional.ts';
import { isResting } from '../allocation/choose.ts';
import { slicesOfNode } from '../allocation/slice.ts';
import type { Network } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import { holdId, restoredId } from '../records/hold.ts';
import { reservationNames } from '../records/names.ts';
import { describeOwner, ownerOf } from '../records/owner.ts';
import { type Holder, type PoolRef, poolRef } from '../records/pool.ts';
import type { Reservation } from '../records/reservation.ts';
import type { MissingEntry } from './finding.ts';
import { addressKey, type Ledger } from './ledger.ts';
import { networksOf } from './pool-identity.ts';
import { factsFrom, isPod, type Testimony, testimonyFor } from './sightings.ts';
import type { Snapshot } from './snapshot.ts';
import { reports, subjectOf } from './verdict.ts';

interface Home {
  readonly namespace: string;
  readonly pool: PoolRef;
}

/** Addresses that running pods report or claims list and no pool holds, and the lone reservations that go with them. */
export function missingEntries(
  ledger: Ledger,
  snapshot: Snapshot,
): Map<MissingEntry, Reservation | undefined> {
  const lone = Map.groupBy(ledger.lone, ({ podref }) => podref);
  const found = new Map<MissingEntry, Reservation | undefined>();
  const seen = new Set<string>();
  const ofPods = ledger.unexplained.flatMap(
    ({ pod, podref, ifName, address }) =>
      testimonyFor(pod, { id: '', podref, ifname: ifName }, address) ?? [],
  );
  for (const testimony of [...ofPods, ...ledger.unrecordedClaims]) {
    const { address, podref } = testimony;
    const [given] = networksOf(snapshot, testimony).flatMap((network) => {
      const pool = poolOfNetwork(network, testimony, snapshot);
      return pool ? [{ network, pool }] : [];
    });
    const [reserved] = (lone.get(podref) ?? []).flatMap((reservation) => {
      const home = homeOf(reservation, address, given?.pool, ledger);
      return home ? [{ ...home, reservation }] : [];
    });
    const home =
      reserved ?? (given && { namespace: namespaceOf(given.pool, ledger, snapshot), pool: given.pool });
    const key = `${podref} ${addressKey(address)}`;
    if (!home || seen.has(key) || isSuperseded(testimony, home, ledger)) continue;
    seen.add(key);
    found.set(
      findingFor(testimony, home, reserved?.reservation, given?.network, snapshot),
      reserved?.reservation,
    );
  }
  return found;
}

/** The pool in which an ADD on this network would have recorded the address. */
function poolOfNetwork(
  network: Network,
  { witness, address, position }: Testimony,
  { slices }: Snapshot,
): PoolRef | undefined {
  const { networkName, reservations, slice, ranges } = network;
  const range = [...ranges.slice(position, position + 1), ...ranges].find((each) =>
    canHandOut(each, address),
  );
  if (!range) return additionalSource(network, address)?.pool;
  if (!slice) return poolRef({ networkName, reservations, subnet: range.subnet });
  const node = isPod(witness) ? witness.node : undefined;
  if (node === undefined) return undefined;
  const listed = [...(slices?.values() ?? [])].flatMap((each) => slicesOfNode(each, node));
  const holding = listed.filter((each) => contains(each, address));
  const subnet = holding.find(({ prefix }) => prefix === slice.prefix) ?? holding[0];
  return subnet && poolRef({ networkName, reservations, node, subnet: masked(subnet) });
}

/** A definition does not say where its records are kept. A pool that exists in one namespace alone does. */
function namespaceOf({ name }: PoolRef, { pools }: Ledger, { namespace }: Snapshot): string {
  const [only, second] = pools.filter((each) => each.name === name);
  return only && !second ? only.namespace : namespace;
}

/** The pool in which this reservation would have its entry, if it is for this address. */
function homeOf(
  reservation: Reservation,
  address: Address,
  defined: PoolRef | undefined,
  { pools }: Ledger,
): Home | undefined {
  const { namespace = '', name } = reservation.object.metadata;
  if (reservation.address && !sameAddress(reservation.address, address)) return undefined;
  const fits = (pool: PoolRef | undefined): pool is PoolRef =>
    pool !== undefined &&
    (reservation.pool ?? pool.name) === pool.name &&
    contains(pool.subnet, address) &&
    reservationNames(pool.networkName, address).includes(name);
  const stored = () =>
    pools.flatMap((each) => (each.namespace === namespace && fits(each.ref) ? [each.ref] : []));
  const named = [defined, ...poolsNamedBy(reservation, address)].find(fits);
  const [only, second] = named ? [named] : stored();
  return only && !second ? { namespace, pool: { ...only, reservations: true } } : undefined;
}

/** Our reservations name their pool, and that name ends in the prefix length. */
function poolsNamedBy({ pool, networkName = '', node }: Reservation, address: Address): PoolRef[] {
  const prefix = Number(/-(\d{1,3})$/.exec(pool ?? '')?.[1] ?? NaN);
  if (!(prefix <= widthOf(address.family))) return [];
  const parts = { networkName, subnet: masked({ ...address, prefix }), reservations: true };
  return [poolRef(parts), poolRef({ ...parts, node })];
}

/** Someone else has the address, which is a duplicate, or the interface has a newer one, and the status is late. */
function isSuperseded(
  { witness, address, podref, ifName }: Testimony,
  { namespace, pool }: Home,
  ledger: Ledger,
): boolean {
  const taken = ledger.byAddress.get(addressKey(address))?.some((placed) => {
    const sameSpace = placed.namespace === namespace && placed.pool.networkName === pool.networkName;
    const rival =
      placed.pool.name === pool.name || (pool.reservations && placed.holding.reservations.length > 0);
    return sameSpace && rival && !isResting(placed.holding.entry);
  });
  const newer = ledger.byOwner
    .get(podref)
    ?.some(
      ({ pool: { name }, holding: { entry } }) =>
        isPod(witness) &&
        name === pool.name &&
        entry.ifname === ifName &&
        !reports(witness, subjectOf(entry, []).is),
    );
  return taken === true || newer === true;
}

function findingFor(
  testimony: Testimony,
  { namespace, pool }: Home,
  reservation: Reservation | undefined,
  network: Network | undefined,
  snapshot: Snapshot,
): MissingEntry {
  const { witness, address, podref } = testimony;
  const holder = holderFor(testimony, reservation, network, snapshot);
  const exists = snapshot.pools.get(`${namespace}/${pool.name}`) !== undefined;
  const problem = exists ? `pool ${pool.name} has no entry for it` : `its pool ${pool.name} does not exist`;
  return {
    kind: 'missing-entry',
    namespace,
    pool,
    poolName: pool.name,
    address,
    podref,
    holder,
    witness,
    facts: factsFrom(testimony, holder, network),
    message: `${describeOwner(podref, holder.ifname)} has ${formatAddress(address)}, but ${problem}`,
  };
}

/** No DEL matches a made-up ID, so such an entry lasts until its pod goes or a new sandbox takes it over. */
function holderFor(
  { witness, podref, ifName }: Testimony,
  reservation: Reservation | undefined,
  network: Network | undefined,
  { claims }: Snapshot,
): Holder {
  const owner = ownerOf(podref);
  const containerId = restoredId(witness.uid ?? witness.name);
  if (owner?.kind !== 'ipamclaim') return { id: reservation?.id || containerId, podref, ifname: ifName };
  const retain = claims?.get(`${owner.namespace}/${owner.name}`)?.retain ?? false;
  return {
    id: reservation?.id || holdId({ kind: 'claim', network: network?.name ?? '', retain, containerId }),
    podref,
  };
}
