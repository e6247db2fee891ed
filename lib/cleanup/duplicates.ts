import { formatAddress, sameAddress } from '../address/address.ts';
import { isResting } from '../allocation/choose.ts';
import { describeOwner, ownerOf } from '../records/owner.ts';
import type { PoolAudit } from './audit-pool.ts';
import type { Finding } from './finding.ts';
import { addressKey, type Ledger, type Placed } from './ledger.ts';
import { networksNamed, networksOf, networksOfPool, rangesIn } from './pool-identity.ts';
import { isPod, type Sighting, sightingsOf, type Testimony } from './sightings.ts';
import type { Snapshot } from './snapshot.ts';

/** Addresses with two live owners. Which of them should give it up is never ours to guess. */
export function duplicates(
  { pools, byAddress, unexplained, unrecordedClaims }: Ledger,
  snapshot: Snapshot,
): Finding[] {
  // A pod on its way out still lists what its DEL has freed.
  const present = unexplained.flatMap((each) => (each.pod.terminating ? [] : { ...each, witness: each.pod }));
  const strangers = Map.groupBy([...present, ...unrecordedClaims], ({ address }) => addressKey(address));
  return [...byAddress].flatMap(([key, all]) => {
    const others = strangers.get(key) ?? [];
    if (all.length + others.length < 2) return [];
    const live = all.filter((each) => isLive(each, snapshot));
    const spaces = Map.groupBy(live, (each) => spaceOf(each, pools, snapshot));
    return [...spaces.values()].flatMap((same) => duplicateAmong(same, others, snapshot));
  });
}

/** Without reservations, pools may overlap on purpose. */
function spaceOf(placed: Placed, pools: readonly PoolAudit[], snapshot: Snapshot): string {
  const { namespace, pool, holding } = placed;
  const reserved =
    holding.reservations.length > 0 || (holding.contested && needsReservation(placed, pools, snapshot));
  return JSON.stringify([namespace, pool.networkName, reserved || pool.name]);
}

/** The pod's own network knows best, then the pool's networks, and without a definition the pool's other entries. */
function needsReservation(placed: Placed, pools: readonly PoolAudit[], snapshot: Snapshot): boolean {
  const own = ownSightings(placed, snapshot)
    .flatMap(({ pod, network }) => networksNamed(snapshot, pod, network) ?? [])
    .filter((network) => rangesIn(network, placed.pool).length > 0);
  const networks = own.length > 0 ? own : networksOfPool(snapshot, placed.pool);
  if (networks.length > 0) return networks.some(({ reservations }) => reservations);
  const holdings = pools.find(({ ref }) => ref === placed.pool)?.holdings ?? [];
  return (
    holdings.every(({ contested }) => contested) || holdings.some((each) => each.reservations.length > 0)
  );
}

function isLive(placed: Placed, snapshot: Snapshot): boolean {
  const { entry, verdict, contested } = placed.holding;
  if (verdict.kind === 'free' || isResting(entry)) return false;
  // An ADD that has lost the reservation to another still has its entry for a moment.
  const starting = snapshot.pods.get(entry.podref)?.phase !== 'running';
  return !(contested && starting) || ownSightings(placed, snapshot).length > 0;
}

function ownSightings({ holding: { entry } }: Placed, { pods }: Snapshot): Sighting[] {
  const pod = pods.get(entry.podref);
  return pod ? sightingsOf(pod).filter(({ address }) => sameAddress(address, entry.address)) : [];
}

function duplicateAmong(
  same: readonly Placed[],
  others: readonly Testimony[],
  snapshot: Snapshot,
): Finding[] {
  const [first] = same;
  if (!first) return [];
  const rivals = others.filter((other) => same.some((placed) => sharesNetwork(other, placed, snapshot)));
  const owners = new Set([
    ...same.map(({ holding: { entry } }) => describeOwner(entry.podref, entry.ifname)),
    // A claim and the pod that uses it are one owner.
    ...rivals.map(({ podref, ifName }) =>
      describeOwner(podref, ownerOf(podref)?.kind === 'pod' ? ifName : undefined),
    ),
  ]);
  if (owners.size < 2) return [];
  const { address, podref } = first.holding.entry;
  const poolNames = [...new Set(same.map(({ pool }) => pool.name))];
  const message = `${formatAddress(address)} in pool ${poolNames.join(' and ')} has ${owners.size} owners: ${[...owners].join(', ')}`;
  const where = { namespace: first.namespace, poolName: first.pool.name, poolNames };
  return [{ kind: 'duplicate', ...where, address, podref, owners: [...owners], message }];
}

function sharesNetwork(other: Testimony, placed: Placed, snapshot: Snapshot): boolean {
  const { pool, holding } = placed;
  const { witness } = other;
  const networks = isPod(witness)
    ? networksNamed(snapshot, witness, other.network)
    : networksOf(snapshot, other);
  if (!networks)
    return ownSightings(placed, snapshot).some(({ network }) => network && network === other.network);
  return networks.some(
    (network) =>
      rangesIn(network, pool).length > 0 ||
      (network.networkName === pool.networkName && network.reservations && holding.reservations.length > 0),
  );
}
