import { type Address, sameAddress } from '../address/address.ts';
import type { Network } from '../config/network.ts';
import { keyOf } from '../records/names.ts';
import type { Details } from '../store/allocation.ts';
import { claimRef, type Owner } from '../store/owner.ts';
import type { ClaimFacts, PodFacts } from './facts.ts';

/** A pod's word that it has an address. */
export interface ReportedAddress {
  readonly pod: PodFacts;
  readonly address: Address;
  /** As the network status names it. */
  readonly network?: string;
  readonly ifName?: string;
  /** Among the addresses of its interface or claim, which are in the order of the network's ranges. */
  readonly position: number;
  /** Who the records should name: the pod, or the interface's claim. */
  readonly podref: string;
}

export function reportedAddresses(pod: PodFacts): ReportedAddress[] {
  if (pod.phase === 'finished') return [];
  return pod.interfaces.flatMap(({ network, ifName, addresses }) => {
    const claim = pod.claims?.get(ifName ?? '');
    const podref = claim ? claimRef({ namespace: pod.namespace, name: claim }) : keyOf(pod);
    return addresses.map((address, position) => ({ pod, address, position, network, ifName, podref }));
  });
}

/** The word of a pod or a claim that is good enough to bring a record back. */
export interface Testimony extends Omit<ReportedAddress, 'pod'> {
  readonly witness: Witness;
}

export type Witness = PodFacts | ClaimFacts;

export const isPod = (witness: Witness): witness is PodFacts => 'phase' in witness;

/** A status outlives the DEL of a pod on its way out, or between two sandboxes. */
const isSettled = (pod: PodFacts): boolean =>
  pod.phase === 'running' && !pod.terminating && !pod.disrupted && !pod.sandboxless;

export function testimonyOf(witness: Witness | undefined): Testimony[] {
  if (!witness) return [];
  const said = isPod(witness)
    ? reportedAddresses(witness).filter(() => isSettled(witness))
    : witness.addresses.map((address, position) => ({
        position,
        address,
        podref: claimRef(witness),
      }));
  return said
    .filter(({ address }) => !witness.released?.some((each) => sameAddress(each, address)))
    .map((each) => ({ ...each, witness }));
}

/** Its word for this very record. */
export const testimonyFor = (
  witness: Witness | undefined,
  owner: Pick<Owner, 'ref' | 'ifName'>,
  address: Address,
) =>
  testimonyOf(witness).find(
    (each) =>
      each.podref === owner.ref &&
      sameAddress(each.address, address) &&
      (!owner.ifName || !each.ifName || each.ifName === owner.ifName),
  );

/** What an ADD would have stored, as far as the witness and its network tell. */
export function detailsFrom({ witness }: Testimony, owner: Owner, network?: Network): Details {
  const pod = isPod(witness) ? witness : undefined;
  const ownPod = owner.kind === 'sandbox' ? pod : undefined;
  return {
    network: network?.name ?? (owner.kind === 'claim' ? owner.network : undefined),
    node: pod?.node,
    addressPool: network?.pools[0],
    podUid: ownPod?.staticUid ?? ownPod?.uid,
    sticky: network?.sticky ? ownPod?.inStatefulSet : undefined,
    reuseDelayMs: network?.reuseDelayMs,
    restoredBy: pod ? 'pod' : 'claim',
  };
}
