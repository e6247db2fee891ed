import { formatAddress, sameAddress } from '../address/address.ts';
import { CniError, Code } from '../cni/error.ts';
import { isHold } from '../records/hold.ts';
import { hasUid, reportsOf } from '../records/pod.ts';
import type { Entry, PoolRef } from '../records/pool.ts';
import { belongsTo } from '../records/reservation.ts';
import type { Addition } from './addition.ts';
import { glimpsePod } from './pods.ts';
import { readReservations } from './reservations.ts';
import { goneError } from './tenant.ts';

/**
 * Whether the tenant may have a related entry. This runs after the entry was read: if the pod is still the caller's
 * then, the entry's sandbox cannot be that of a newer pod.
 */
export async function mayTakeOver(addition: Addition, pool: PoolRef, entry: Entry): Promise<boolean> {
  const { store, tenant, notes } = addition;
  const { attachment } = tenant;
  if (entry.ifname === undefined && !(await isOnInterface(addition, pool, entry))) return false;
  if (entry.id === attachment.containerId) return true;
  if (tenant.unseen && (await isSticky(addition, pool, entry))) throw goneError(entry);

  let current = !notes.isOlder(attachment, { containerId: entry.id, ifName: attachment.ifName });
  if (current && attachment.pod?.uid) {
    const pod = await glimpsePod(store.api, attachment.pod);
    current = pod !== undefined && hasUid(pod, attachment.pod.uid);
  }
  if (current || !tenant.sticky) return current;
  throw new CniError(
    Code.tryLater,
    `a newer sandbox of pod ${entry.podref} has its sticky address ${formatAddress(entry.address)}`,
  );
}

async function isSticky({ store }: Addition, pool: PoolRef, entry: Entry): Promise<boolean> {
  if (isHold(entry.id)) return true;
  const found = await readReservations(store, pool.networkName, entry.address);
  return found.some((each) => each.sticky && belongsTo(each, pool.name, entry));
}

/** An entry without `ifname` is old, or was pruned by an old CRD. It could be that of the pod's other interface. */
async function isOnInterface(
  { store, tenant, ticket }: Addition,
  pool: PoolRef,
  entry: Entry,
): Promise<boolean> {
  const { ifName, containerId, pod: identity } = tenant.attachment;
  const found = await readReservations(store, pool.networkName, entry.address);
  const reservation = found.find((each) => belongsTo(each, pool.name, entry));
  if (reservation?.ifname) return reservation.ifname === ifName;
  if (entry.id !== containerId) return false;
  if (ticket.before.grants.some(({ address }) => sameAddress(address, entry.address))) return true;

  const pod = await glimpsePod(store.api, identity);
  const reported = pod ? reportsOf(pod, entry.address).flatMap((report) => report.ifName ?? []) : [];
  // Without the pod's word, only a Go plugin's reservation shows that the entry is not one of ours in the making.
  return reported.length > 0 ? reported.includes(ifName) : reservation !== undefined;
}
