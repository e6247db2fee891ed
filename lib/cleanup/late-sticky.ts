// `sticky` may be turned on while a StatefulSet runs. Multus hands a DEL the config of its ADD, so the DEL can learn of
// the change only from the reservation.
import type { Network } from '../config/network.ts';
import type { Holding } from '../ipam/release.ts';
import { readReservations, rewriteReservation } from '../ipam/reservations.ts';
import type { Store } from '../ipam/store.ts';
import { isHold } from '../records/hold.ts';
import { ownerOf } from '../records/owner.ts';
import { belongsTo } from '../records/reservation.ts';
import type { StalePolicy } from './finding.ts';
import type { Owners } from './snapshot.ts';
import { whyNotInSet } from './verdict.ts';

/** Whether an address would be sticky if it were given now. `networks` are the sticky ones of its pool. */
export function becameSticky(
  { entry, reservations: [reservation] }: Holding,
  networks: readonly Network[],
  { pods, statefulSets }: Owners,
): boolean {
  if (!reservation || reservation.sticky !== undefined || isHold(entry.id)) return false;
  if (!networks.some(({ name }) => name === (reservation.network ?? name))) return false;
  const [pod, owner] = [pods.get(entry.podref), ownerOf(entry.podref)];
  if (pod) return pod.inStatefulSet;
  return owner?.kind === 'pod' && statefulSets !== undefined && !whyNotInSet(owner, statefulSets);
}

/** If this is wrong, the address becomes a hold that no StatefulSet wants, and the next audit ends it. */
export async function makeSticky(store: Store, { pool, entry }: StalePolicy): Promise<boolean> {
  const found = await readReservations(store, pool.networkName, entry.address);
  const undecided = found.filter(
    (each) =>
      each.sticky === undefined && each.restingUntilMs === undefined && belongsTo(each, pool.name, entry),
  );
  const rewritten = undecided.map((each) => rewriteReservation(store, each, { ...each, sticky: true }));
  return (await Promise.all(rewritten)).some(Boolean);
}
