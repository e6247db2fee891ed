// `sticky` may be turned on while a StatefulSet runs. Multus hands a DEL the config of its ADD, so the DEL can learn of
// the change only from the allocation's details.
import type { Network } from '../config/network.ts';
import type { Owners } from '../inventory/snapshot.ts';
import type { Allocation } from '../store/allocation.ts';
import { whyNotInSet } from './verdict.ts';

/** Whether an address would be sticky if it were given now. `networks` are the sticky ones of its pool. */
export function becameSticky(
  { owner, details }: Allocation,
  networks: readonly Network[],
  { pods, statefulSets }: Owners,
): boolean {
  if (!details || details.sticky !== undefined || owner.kind !== 'sandbox' || !owner.pod) return false;
  if (!networks.some(({ name }) => name === (details.network ?? name))) return false;
  return (
    pods.get(owner.ref)?.inStatefulSet ??
    (statefulSets !== undefined && !whyNotInSet(owner.pod, statefulSets))
  );
}
