// A pod can write its own network status, so on a network of ours the records decide what is published.
import { type Address, sameAddress } from '../../../../lib/address/address.ts';
import { contains } from '../../../../lib/address/cidr.ts';
import { additionalSource, isShared } from '../../../../lib/allocation/additional.ts';
import type { Network } from '../../../../lib/config/network.ts';
import { keyOf } from '../../../../lib/records/names.ts';
import type { Allocation, Place } from '../../../../lib/store/allocation.ts';
import { claimRef, isMadeUp } from '../../../../lib/store/owner.ts';
import { poolOf, type PoolRef } from '../../../../lib/store/pool.ts';
import type { AttachedPod, SecondaryInterface } from './pods.ts';

/** One address in a pod's network status. */
export interface Report extends Pick<SecondaryInterface, 'ifName' | 'claim'> {
  readonly pod: AttachedPod;
  readonly address: Address;
}

/** `common`: a static or shared address, which any pod may have and no record gives to one. */
export type Ownership =
  { readonly kind: 'own' | 'common' } | { readonly kind: 'unproven'; readonly reason: string };

const unproven = (reason: string): Ownership => ({ kind: 'unproven', reason });

/** `networks` are ours in the definition that the pod names. For another IPAM's there is only the pod's word. */
export function ownershipOf(
  report: Report,
  networks: readonly Network[],
  allocationsAt: (place: Place) => readonly Allocation[],
): Ownership {
  const { address } = report;
  if (networks.length === 0) return { kind: 'own' };
  if (networks.some((network) => isCommon(network, address))) return { kind: 'common' };
  const places = networks.flatMap((network) => poolsFor(network, report).map((pool) => ({ network, pool })));
  if (places.length === 0) return unproven("it is in none of the network's subnets");
  const objections = places.flatMap(({ network, pool }) =>
    allocationsAt({ pool, address }).map((allocation) => objectionTo(report, network, allocation)),
  );
  return objections.includes(undefined) ? { kind: 'own' } : unproven(objections[0] ?? 'it has no record');
}

const isCommon = (network: Network, address: Address): boolean =>
  isShared(network, address) || network.staticAddresses.some((each) => sameAddress(each.address, address));

function poolsFor(network: Network, { pod, address }: Report): PoolRef[] {
  const { ranges, slice } = network;
  const subnets = ranges.map(({ subnet }) => subnet).filter((subnet) => contains(subnet, address));
  if (!slice) return subnets.map((subnet) => poolOf(network, subnet));
  const ofNode = () => poolOf(network, { ...address, prefix: slice.prefix }, pod.node);
  return subnets.map(() => additionalSource(network, address)?.pool ?? ofNode());
}

function objectionTo(report: Report, network: Network, allocation: Allocation): string | undefined {
  const { pod, ifName, claim } = report;
  const { owner, state, rival, provisional } = allocation;
  const isNamed =
    owner.kind === 'claim'
      ? claim !== undefined && owner.ref === claimRef({ namespace: pod.namespace, name: claim })
      : owner.ref === keyOf(pod) && (owner.ifName ?? ifName) === (ifName ?? owner.ifName);
  if (provisional) return 'its allocation is not complete';
  if (!isNamed) return 'it is recorded for another owner';
  if (state !== 'attached' && owner.kind !== 'claim') return 'no sandbox has it now';
  if (network.reservations && rival && rival.kind !== 'nobody' && rival.ref !== owner.ref)
    return 'it is reserved for another owner';
  return doubtAbout(pod, network, allocation);
}

/** For a record that has the pod's name. */
function doubtAbout(pod: AttachedPod, network: Network, { owner, details }: Allocation): string | undefined {
  // A Go plugin's takeover leaves the details of the pod before.
  const { podUid, restoredBy, network: recorded } = details?.inherited === false ? details : {};
  // An entry can be seen before its reservation, and some networks have none.
  if (restoredBy === 'pod' || (isMadeUp(owner) && restoredBy === undefined))
    return "its record was restored on the pod's word, and its node has not confirmed it";
  if (podUid !== undefined && podUid !== pod.uid && podUid !== pod.staticUid)
    return 'it is recorded for an earlier pod of that name';
  const name = recorded ?? (owner.kind === 'claim' ? owner.network : '');
  return name && name !== network.name ? `it was given on the network ${JSON.stringify(name)}` : undefined;
}
