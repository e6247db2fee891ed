import { formatAddress } from '../address/address.ts';
import { contains } from '../address/cidr.ts';
import { additionalSource } from '../allocation/additional.ts';
import { slicesOfNode } from '../allocation/slice.ts';
import { whyNotAddressLayout } from '../config/layout.ts';
import type { Network } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import { addressKey, type AllocationIndex } from '../inventory/allocation-index.ts';
import { networksOfWitness } from '../inventory/networks.ts';
import { detailsFrom, isPod, type Testimony, testimonyFor } from '../inventory/reported-addresses.ts';
import type { Snapshot } from '../inventory/snapshot.ts';
import { keyOf } from '../records/names.ts';
import type { AddressRecord, Allocation } from '../store/allocation.ts';
import { poolOfRemnant } from '../store/listing.ts';
import { describeOwner, parseOwnerRef } from '../store/owner-ref.ts';
import { claimOwner, isRecordOf, madeUpContainerId, type Owner, sandboxOwner } from '../store/owner.ts';
import { poolOf, type PoolRef } from '../store/pool.ts';
import type { LostRecord } from './finding.ts';
import { reports, subjectOf } from './verdict.ts';

interface Home {
  readonly namespace: string;
  readonly pool: PoolRef;
  readonly remnant?: AddressRecord;
}

/** Addresses that running pods report or claims list and no pool holds, and the remnants that go with them. */
export function unrecordedAddresses(
  index: AllocationIndex,
  snapshot: Snapshot,
): Map<LostRecord, AddressRecord | undefined> {
  const remnants = Map.groupBy(index.remnants, ({ owner }) => owner.ref);
  const found = new Map<LostRecord, AddressRecord | undefined>();
  const seen = new Set<string>();
  const ofPods = index.unexplained.flatMap(
    ({ pod, podref, ifName, address }) => testimonyFor(pod, { ref: podref, ifName }, address) ?? [],
  );
  for (const testimony of [...ofPods, ...index.unrecordedClaims]) {
    const { address, podref } = testimony;
    const given = originOf(testimony, snapshot);
    const [reserved] = (remnants.get(podref) ?? []).flatMap((remnant): Home[] => {
      const pool = poolOfRemnant(remnant, address, given?.pool, index.pools);
      return pool ? [{ namespace: remnant.metadata.namespace ?? '', pool, remnant }] : [];
    });
    const home: Home | undefined =
      reserved ?? (given && { namespace: namespaceOf(given.pool, index, snapshot), pool: given.pool });
    const key = `${podref} ${addressKey(address)}`;
    if (!home || seen.has(key) || isSuperseded(testimony, home, index)) continue;
    seen.add(key);
    found.set(findingFor(testimony, home, given?.network, snapshot), home.remnant);
  }
  return found;
}

/** The network and the pool that the address is likely to have come from. AddressPools may share a subnet. */
function originOf(testimony: Testimony, snapshot: Snapshot) {
  const origins = networksOfWitness(snapshot, testimony).flatMap((network) => {
    const pool = poolOfNetwork(withLayout(network, snapshot), testimony, snapshot);
    return pool ? [{ network, pool }] : [];
  });
  const fits = ({ pools, ranges }: Network) =>
    pools.length === 0 || ranges.some((range) => canHandOut(range, testimony.address));
  return origins.find(({ network }) => fits(network)) ?? origins[0];
}

/** A definition is read without the nodes' flat file. */
const withLayout = (network: Network, { defaultLayout }: Snapshot): Network =>
  defaultLayout && network.defaultLayout && !whyNotAddressLayout(network)
    ? { ...network, layout: defaultLayout }
    : network;

/** The pool in which an ADD on this network would have recorded the address. */
function poolOfNetwork(
  network: Network,
  { witness, address, position }: Testimony,
  { slices }: Snapshot,
): PoolRef | undefined {
  const { slice, ranges } = network;
  const range = [...ranges.slice(position, position + 1), ...ranges].find((each) =>
    canHandOut(each, address),
  );
  if (!range) return additionalSource(network, address)?.pool;
  if (!slice) return poolOf(network, range.subnet);
  const node = isPod(witness) ? witness.node : undefined;
  if (node === undefined) return undefined;
  const listed = [...(slices?.values() ?? [])].flatMap((each) => slicesOfNode(each, node));
  const holding = listed.filter((each) => contains(each, address));
  const subnet = holding.find(({ prefix }) => prefix === slice.prefix) ?? holding[0];
  return subnet && poolOf(network, subnet, node);
}

/** A definition does not say where its records are kept. A pool that exists in one namespace alone does. */
function namespaceOf({ name }: PoolRef, { pools }: AllocationIndex, { namespace }: Snapshot): string {
  const [only, second] = pools.filter((each) => each.name === name);
  return only && !second ? only.namespace : namespace;
}

/** Someone else has the address, which is a duplicate, or the interface has a newer one, and the status is late. */
function isSuperseded(
  { witness, address, podref, ifName }: Testimony,
  { namespace, pool }: Home,
  index: AllocationIndex,
): boolean {
  const taken = index.byAddress.get(addressKey(address))?.some((each) => {
    const sameSpace = each.namespace === namespace && each.pool.networkName === pool.networkName;
    const conflicts = each.pool.name === pool.name || (pool.reservations && each.exclusive);
    return sameSpace && conflicts && each.state !== 'cooling';
  });
  const isNewer = (each: Allocation): boolean =>
    isPod(witness) &&
    each.state === 'attached' &&
    each.pool.name === pool.name &&
    each.owner.ifName === ifName &&
    // An ADD never answers with an address that another pool's owner has reserved.
    !each.rival &&
    !reports(witness, subjectOf(each).is);
  return taken === true || index.byOwner.get(podref)?.some(isNewer) === true;
}

function findingFor(
  testimony: Testimony,
  home: Home,
  network: Network | undefined,
  snapshot: Snapshot,
): LostRecord {
  const { witness, address, podref } = testimony;
  const { namespace, pool, remnant } = home;
  const owner = ownerFor(testimony, remnant?.owner, network, snapshot);
  const kept = remnant && isRecordOf(remnant.owner, owner) ? remnant.details : undefined;
  const exists = pool.layout ?? snapshot.pools.get(`${namespace}/${pool.name}`);
  const problem = exists ? `pool ${pool.name} has no entry for it` : `its pool ${pool.name} does not exist`;
  return {
    kind: 'missing-entry',
    namespace,
    pool,
    poolName: pool.name,
    address,
    podref,
    owner,
    witness,
    details: kept ?? detailsFrom(testimony, owner, network),
    message: `${describeOwner(podref, owner.ifName)} has ${formatAddress(address)}, but ${problem}`,
  };
}

/** No DEL matches a made-up container, so such an allocation lasts until its pod goes or a new sandbox takes it over. */
function ownerFor(
  { witness, podref, ifName }: Testimony,
  earlier: Owner | undefined,
  network: Network | undefined,
  { claims }: Snapshot,
): Owner {
  if (earlier?.kind === 'claim') return earlier;
  const containerId =
    (earlier?.kind === 'sandbox' && earlier.containerId) || madeUpContainerId(witness.uid ?? witness.name);
  const claim = parseOwnerRef(podref);
  if (claim?.kind !== 'ipamclaim') return sandboxOwner(containerId, podref, ifName);
  const retain = claims?.get(keyOf(claim))?.retain ?? false;
  return claimOwner(claim, { containerId, network: network?.name ?? '', retain });
}
