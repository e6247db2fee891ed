import { formatAddress, sameAddress } from '../address/address.ts';
import { addressKey, type AllocationIndex } from '../inventory/allocation-index.ts';
import { networksNamed, networksOfPool, networksOfWitness, rangesIn } from '../inventory/networks.ts';
import {
  isPod,
  type ReportedAddress,
  reportedAddresses,
  type Testimony,
} from '../inventory/reported-addresses.ts';
import type { Snapshot } from '../inventory/snapshot.ts';
import { keyOf } from '../records/names.ts';
import type { Allocation } from '../store/allocation.ts';
import { describeOwner } from '../store/owner-ref.ts';
import type { Verdicts } from './audit-pool.ts';
import type { Finding } from './finding.ts';

/** Addresses with two live owners. Which of them should give it up is never ours to guess. */
export function duplicates(index: AllocationIndex, verdicts: Verdicts, snapshot: Snapshot): Finding[] {
  // A pod on its way out still lists what its DEL has freed.
  const present = index.unexplained.flatMap((each) =>
    each.pod.terminating || !index.byAddress.has(addressKey(each.address))
      ? []
      : { ...each, witness: each.pod },
  );
  const strangers = Map.groupBy([...present, ...index.unrecordedClaims], ({ address }) =>
    addressKey(address),
  );
  const found = index.byAddress.entries().flatMap(([key, all]) => {
    const others = strangers.get(key) ?? [];
    if (all.length + others.length < 2) return [];
    const live = all.filter((each) => verdicts.get(each)?.kind !== 'free' && isLive(each, snapshot));
    const spaces = Map.groupBy(live, (each) => addressSpaceOf(each, index, snapshot));
    return [...spaces.values()].flatMap((same) => duplicateAmong(same, others, snapshot));
  });
  return [...found];
}

/** Pools whose allocations are not exclusive may overlap on purpose. */
function addressSpaceOf(allocation: Allocation, index: AllocationIndex, snapshot: Snapshot): string {
  const { namespace, pool, exclusive, rival } = allocation;
  const shared = exclusive || (rival !== undefined && shouldBeExclusive(allocation, index, snapshot));
  return JSON.stringify([namespace, pool.networkName, shared || pool.name]);
}

/** The pod's own network knows best, then the pool's networks, and without a definition the pool's other allocations. */
function shouldBeExclusive(allocation: Allocation, { pools }: AllocationIndex, snapshot: Snapshot): boolean {
  const own = ownReports(allocation, snapshot)
    .flatMap(({ pod, network }) => networksNamed(snapshot, pod, network) ?? [])
    .filter((network) => rangesIn(network, allocation.pool).length > 0);
  const networks = own.length > 0 ? own : networksOfPool(snapshot, allocation.pool);
  if (networks.length > 0) return networks.some(({ reservations }) => reservations);
  const all = [...(pools.find(({ ref }) => ref === allocation.pool)?.allocations.values() ?? [])];
  return all.every(({ rival }) => rival) || all.some(({ exclusive }) => exclusive);
}

function isLive(allocation: Allocation, snapshot: Snapshot): boolean {
  const { owner, rival, address } = allocation;
  const claim = owner.kind === 'claim' ? snapshot.claims?.get(keyOf(owner.claim)) : undefined;
  if (claim?.addresses.some((each) => sameAddress(each, address))) return true;
  // An ADD that has lost the address to a rival still shows in its own pool for a moment.
  const starting = snapshot.pods.get(owner.ref)?.phase !== 'running';
  return owner.kind !== 'nobody' && (!(rival && starting) || ownReports(allocation, snapshot).length > 0);
}

function ownReports({ owner, address }: Allocation, { pods }: Snapshot): ReportedAddress[] {
  const pod = pods.get(owner.ref);
  return pod ? reportedAddresses(pod).filter((each) => sameAddress(each.address, address)) : [];
}

function duplicateAmong(
  same: readonly Allocation[],
  others: readonly Testimony[],
  snapshot: Snapshot,
): Finding[] {
  const [first] = same;
  if (!first) return [];
  const rivals = others.filter((other) => same.some((each) => sharesNetwork(other, each, snapshot)));
  const owners = new Set([
    ...same.map(({ owner }) => describeOwner(owner.ref, owner.ifName)),
    // A claim and the pod that uses it are one owner.
    ...rivals.map(({ witness, podref, ifName }) =>
      describeOwner(podref, podref === keyOf(witness) ? ifName : undefined),
    ),
  ]);
  if (owners.size < 2) return [];
  const { namespace, pool, address, owner } = first;
  const poolNames = [...new Set(same.map((each) => each.pool.name))];
  const message = `${formatAddress(address)} in pool ${poolNames.join(' and ')} has ${owners.size} owners: ${[...owners].join(', ')}`;
  const where = { namespace, poolName: pool.name, poolNames };
  return [{ kind: 'duplicate', ...where, address, podref: owner.ref, owners: [...owners], message }];
}

function sharesNetwork(other: Testimony, allocation: Allocation, snapshot: Snapshot): boolean {
  const { pool, exclusive } = allocation;
  const { witness } = other;
  const networks = isPod(witness)
    ? networksNamed(snapshot, witness, other.network)
    : networksOfWitness(snapshot, other);
  if (!networks)
    return ownReports(allocation, snapshot).some(({ network }) => network && network === other.network);
  return networks.some(
    (network) =>
      rangesIn(network, pool).length > 0 ||
      (network.networkName === pool.networkName && network.reservations && exclusive),
  );
}
