import { type Address, sameAddress } from '../address/address.ts';
import type { Network } from '../config/network.ts';
import { holdOf } from '../records/hold.ts';
import { ownerOf, podrefOf } from '../records/owner.ts';
import type { Holder } from '../records/pool.ts';
import type { ReservationFacts } from '../records/reservation.ts';
import { keyOf, type PodFacts } from './facts.ts';

/** A pod's word that it has an address. */
export interface Sighting {
  readonly pod: PodFacts;
  readonly address: Address;
  /** As the network status names it. */
  readonly network?: string;
  readonly ifName?: string;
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
    return addresses.map((address) => ({ pod, address, network, ifName, podref }));
  });
}

/** A status outlives the DEL of a pod on its way out, so only this kind of pod's word can bring a record back. */
export const isSettled = (pod: PodFacts): boolean =>
  pod.phase === 'running' && !pod.terminating && !pod.disrupted;

/** The pod's word for this very record, if it is good enough to restore one. */
export function testimony(pod: PodFacts | undefined, holder: Holder, address: Address): Sighting | undefined {
  if (!pod || !isSettled(pod)) return undefined;
  return sightingsOf(pod).find(
    (each) =>
      each.podref === holder.podref &&
      sameAddress(each.address, address) &&
      (!holder.ifname || !each.ifName || each.ifName === holder.ifname),
  );
}

/** What an ADD would have put in the reservation, as far as the pod and its network tell. */
export function factsFrom({ pod, podref }: Sighting, holder: Holder, network?: Network): ReservationFacts {
  const hold = holdOf(holder.id);
  const ofPod = ownerOf(podref)?.kind === 'pod';
  return {
    network: network?.name ?? (hold?.kind === 'claim' ? hold.network : undefined),
    node: pod.node,
    podUid: ofPod ? (pod.staticUid ?? pod.uid) : undefined,
    sticky: ofPod && pod.inStatefulSet && network?.sticky,
    reuseDelayMs: network?.reuseDelayMs,
  };
}
