import { type Address, sameAddress } from '../address/address.ts';
import type { Network } from '../config/network.ts';
import { holdOf } from '../records/hold.ts';
import { ownerOf, podrefOf } from '../records/owner.ts';
import type { Holder } from '../records/pool.ts';
import type { ReservationFacts } from '../records/reservation.ts';
import { type ClaimFacts, keyOf, type PodFacts } from './facts.ts';

/** A pod's word that it has an address. */
export interface Sighting {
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

export function sightingsOf(pod: PodFacts): Sighting[] {
  if (pod.phase === 'finished') return [];
  return pod.interfaces.flatMap(({ network, ifName, addresses }) => {
    const claim = pod.claims?.get(ifName ?? '');
    const podref = claim
      ? podrefOf({ kind: 'ipamclaim', namespace: pod.namespace, name: claim })
      : keyOf(pod);
    return addresses.map((address, position) => ({ pod, address, position, network, ifName, podref }));
  });
}

/** The word of a pod or a claim that is good enough to bring a record back. */
export interface Testimony extends Omit<Sighting, 'pod'> {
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
    ? sightingsOf(witness).filter(() => isSettled(witness))
    : witness.addresses.map((address, position) => ({
        position,
        address,
        podref: podrefOf({ ...witness, kind: 'ipamclaim' }),
      }));
  return said
    .filter(({ address }) => !witness.released?.some((each) => sameAddress(each, address)))
    .map((each) => ({ ...each, witness }));
}

/** Its word for this very record. */
export const testimonyFor = (witness: Witness | undefined, holder: Holder, address: Address) =>
  testimonyOf(witness).find(
    (each) =>
      each.podref === holder.podref &&
      sameAddress(each.address, address) &&
      (!holder.ifname || !each.ifName || each.ifName === holder.ifname),
  );

/** What an ADD would have put in the reservation, as far as the witness and its network tell. */
export function factsFrom(
  { witness, podref }: Testimony,
  holder: Holder,
  network?: Network,
): ReservationFacts {
  const hold = holdOf(holder.id);
  const pod = isPod(witness) ? witness : undefined;
  const owner = ownerOf(podref)?.kind === 'pod' ? pod : undefined;
  return {
    network: network?.name ?? (hold?.kind === 'claim' ? hold.network : undefined),
    node: pod?.node,
    podUid: owner?.staticUid ?? owner?.uid,
    sticky: network?.sticky ? owner?.inStatefulSet : undefined,
    reuseDelayMs: network?.reuseDelayMs,
    restoredBy: pod ? 'pod' : 'claim',
  };
}
