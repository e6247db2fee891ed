// From a pool's allocations to the nodes on which each address is in use. No I/O.
import { type Address, formatAddress } from '../../../../lib/address/address.ts';
import type { Table } from '../../../../lib/kube/tables.ts';
import { keyOf } from '../../../../lib/records/names.ts';
import type { Allocation } from '../../../../lib/store/allocation.ts';
import { describeOwner } from '../../../../lib/store/owner-ref.ts';
import type { PlacedPod } from './pods.ts';

/** A sandbox that has the address. A container that is no pod has only its node. */
export interface Use {
  readonly node: string;
  readonly pod?: PlacedPod;
}

export interface Assignment {
  readonly address: Address;
  /** The address, as `canonical` spells it. */
  readonly text: string;
  /** Its owner, in words. */
  readonly owner: string;
  /** None while it is only held. A claim has two while its virtual machine migrates. */
  readonly uses: readonly Use[];
}

export function assignmentsOf(allocations: readonly Allocation[], pods: Table<PlacedPod>): Assignment[] {
  const claimants = allocations.some(({ owner }) => owner.kind === 'claim') ? claimantsIn(pods) : undefined;

  function usesOf({ owner, details }: Allocation, text: string): Use[] {
    const isRecorded = (pod: PlacedPod) =>
      [pod.uid, pod.staticUid ?? pod.uid].includes(details?.podUid ?? pod.uid);
    if (owner.kind === 'claim')
      return (claimants?.get(keyOf(owner.claim)) ?? [])
        .filter(({ pod }) => isRecorded(pod) || pod.reports.some(({ address }) => address === text))
        .map(({ pod }) => ({ node: pod.node, pod }));
    if (owner.kind !== 'sandbox') return [];
    if (!owner.pod) return details?.node ? [{ node: details.node }] : [];
    const pod = pods.get(keyOf(owner.pod));
    return pod && isRecorded(pod) ? [{ node: pod.node, pod }] : [];
  }

  return allocations.map((allocation) => {
    const { address, owner } = allocation;
    const text = formatAddress(address);
    return { address, text, owner: describeOwner(owner.ref), uses: usesOf(allocation, text) };
  });
}

const claimantsIn = (pods: Table<PlacedPod>) =>
  Map.groupBy(
    [...pods.values()].flatMap((pod) => (pod.claims ?? []).map((name) => ({ pod, name }))),
    ({ pod, name }) => keyOf({ namespace: pod.namespace, name }),
  );
