import { allSettled } from '../../concurrency.ts';
import { RESERVATIONS } from '../../records/kinds.ts';
import type { StoreContext } from '../common/add-context.ts';
import { deleteReservation, rewriteReservation, untilSuperseded } from '../common/reservations.ts';
import { coolingContent, type ReleaseOutcome, type StoreRelease, successorOf } from '../common/successor.ts';
import { reservationNames } from '../format/reservation-names.ts';
import type { SoleRecord } from '../format/reservation.ts';
import { readOwner, storeOwner } from '../format/stored-owner.ts';
import { sameOwner } from '../owner.ts';
import type { ReleaseTarget } from '../store.ts';
import { soleAllocation } from './records.ts';

/**
 * The usual DEL: one conditional delete for each address, and no read. Any change to a record since its ADD makes that
 * fail. False unless all of it is done.
 */
export async function releaseByReceipts(
  { client, memory }: StoreContext,
  request: StoreRelease,
): Promise<boolean> {
  const { pool, target, policy, confirm, operation } = request;
  if (!pool.layout || target.kind !== 'attachment' || target.journal !== 'complete' || confirm) return false;
  if (policy !== 'outright' && (policy.sticky || policy.reuseDelayMs > 0)) return false;
  const { addresses, receipts } = target;
  if (!addresses.every(({ value }) => receipts?.has(value))) return false;
  operation?.check();
  const { api } = untilSuperseded(client, operation);
  const deletions = [...new Map(addresses.map((each) => [each.value, each])).values()].map(
    async (address) => {
      const [name] = reservationNames(pool.networkName, address);
      const { uid, version: resourceVersion } = receipts?.get(address.value) ?? {};
      const outcome = await api.delete(RESERVATIONS, {
        namespace: client.namespace,
        name,
        uid,
        resourceVersion,
      });
      if (outcome === 'gone' || outcome === 'absent') memory.known(pool)?.released(address.value, true);
      return outcome === 'gone';
    },
  );
  return (await allSettled(deletions)).every(Boolean);
}

export function isTarget(target: ReleaseTarget, record: SoleRecord): boolean {
  if (target.kind === 'allocation') return sameOwner(readOwner(record), target.owner);
  return record.id === target.containerId && (record.ifname ?? target.ifName) === target.ifName;
}

/** One write, at the version that was read. */
export async function releaseRecord(
  { client, memory }: StoreContext,
  { pool, target, policy, confirm, isOurs, operation }: StoreRelease,
  record: SoleRecord,
): Promise<ReleaseOutcome> {
  const allocation = soleAllocation(record, pool);
  if (isOurs?.([record]) === false || (confirm && !(await confirm(allocation)))) return 'left';
  const nowMs = client.api.clock.now();
  const successor = record.provisionalFor === undefined ? successorOf(allocation, policy, nowMs) : undefined;
  const content =
    successor?.kind === 'nobody'
      ? { ...coolingContent(client, allocation, successor), home: pool }
      : successor && {
          ...record,
          ...storeOwner(successor),
          sticky: true,
          writtenAtMs: nowMs,
          writer: undefined,
        };
  operation?.check();
  const { failedRequests } = client.api;
  const backend = untilSuperseded(client, operation);
  const done = await (content
    ? rewriteReservation(backend, record, content)
    : deleteReservation(backend, record));
  if (!done) return 'conflict';
  memory.known(pool)?.released(record.address.value, !successor);
  // Of two repairs at once only one counts. After a lost reply, it may have been this one.
  const wasAnother =
    done === 'absent' && target.kind === 'allocation' && client.api.failedRequests === failedRequests;
  return wasAnother ? 'left' : 'released';
}
