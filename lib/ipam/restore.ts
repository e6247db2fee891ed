// A node brings back the records of its live sandboxes, after they were deleted or etcd was restored.
import type { Address } from '../address/address.ts';
import { isResting } from '../allocation/choose.ts';
import type { Attachment } from '../cni/call.ts';
import { holdOf, isHold, isRestoredId } from '../records/hold.ts';
import { reservationNames } from '../records/names.ts';
import { ownerOf } from '../records/owner.ts';
import { type Entry, type Holder, type PoolRef } from '../records/pool.ts';
import { belongsTo, type Reservation } from '../records/reservation.ts';
import type { Context } from './addition.ts';
import { livenessOf } from './liveness.ts';
import type { Recipient } from './note-format.ts';
import type { LiveSandbox } from './note-summary.ts';
import { glimpsePod } from './pods.ts';
import { canRecord, readRecords, type Records, recordsSame } from './records.ts';
import {
  createReservation,
  deleteReservation,
  placeFacts,
  readReservations,
  rewriteReservation,
} from './reservations.ts';

export type RestoreOutcome =
  /** Nothing was lost. */
  | { readonly kind: 'recorded' }
  | { readonly kind: 'restored'; readonly terminating: boolean }
  /** The sandbox no longer has the address, or a newer one of its pod has. */
  | { readonly kind: 'ended' }
  /** Nothing is taken from the other owner. */
  | { readonly kind: 'clash'; readonly owner: Holder }
  | { readonly kind: 'postponed'; readonly reason: string };

export interface Restoration {
  readonly pool: PoolRef;
  readonly address: Address;
  readonly outcome: RestoreOutcome;
}

/** One address of a sandbox whose recipient is known. */
interface Task extends Context {
  readonly sandbox: LiveSandbox & { readonly recipient: Recipient };
  readonly pool: PoolRef;
  readonly address: Address;
}

const ENDED = { kind: 'ended' } as const;
const CHANGED = { kind: 'postponed', reason: 'its records changed meanwhile' } as const;

/** Looks at each address of an attachment, and stores what is missing. It may run beside any call. */
export async function restoreAttachment(context: Context, attachment: Attachment): Promise<Restoration[]> {
  const noted = context.notes.liveSandbox(attachment);
  if (!noted) return [];
  const recipient = noted.recipient ?? (await identify(context, noted));
  const restorations: Restoration[] = [];
  for (const { pool, address } of noted.addresses) {
    const task = recipient && { ...context, sandbox: { ...noted, recipient }, pool, address };
    restorations.push({ pool, address, outcome: task ? await restoreAddress(task) : ENDED });
  }
  return restorations;
}

/** Whether a record is the one that an ADD made for `holder`. A claim's pods share theirs. */
export const isRecordOf = (record: Holder, holder: Holder): boolean =>
  isHold(holder.id)
    ? isHold(record.id) && record.podref === holder.podref
    : record.id === holder.id && (record.ifname ?? holder.ifname) === holder.ifname;

/** A note of release 0.1 does not say whose sandbox it is. The records do, while they last. */
async function identify({ store, notes }: Context, sandbox: LiveSandbox): Promise<Recipient | undefined> {
  const [first] = sandbox.addresses;
  const { containerId, ifName } = sandbox.subject;
  const records = first && (await readRecords(store, first.pool, first.address));
  const holder = { id: containerId, podref: records?.entry?.podref ?? '', ifname: ifName };
  if (!records?.entry || !isRecordOf(records.entry, holder)) return undefined;
  const owner = ownerOf(holder.podref);
  if (owner?.kind !== 'pod') return notes.identify(sandbox, { holder });
  const { namespace, name } = owner;
  const uid =
    records.reservations.find((each) => isRecordOf(each, holder))?.podUid ??
    (await glimpsePod(store.api, owner))?.metadata.uid;
  return notes.identify(sandbox, { holder, pod: { namespace, name, uid } });
}

async function restoreAddress(task: Task): Promise<RestoreOutcome> {
  const { store, notes, sandbox, pool, address } = task;
  const { holder } = sandbox.recipient;
  const records = await readRecords(store, pool, address);
  const { entry, reservations } = records;
  const hasEntry = entry !== undefined && isRecordOf(entry, holder);
  const rival = reservations.find((each) => isRival(task, each));
  const isReserved = !pool.reservations || (!rival && reservations.some((each) => isRecordOf(each, holder)));
  if (hasEntry && isReserved) return { kind: 'recorded' };

  const liveness = await livenessOf(store.api, sandbox, address, records.pool);
  if (liveness === 'unknown') return { kind: 'postponed', reason: 'its pod cannot be read' };
  if (liveness === 'released') notes.cede(sandbox, address);
  if (liveness === 'gone' || liveness === 'released' || !notes.isLive(sandbox)) return ENDED;
  if (entry && !hasEntry && !isResting(entry)) {
    if (entry.podref !== holder.podref || (entry.ifname ?? holder.ifname) !== holder.ifname)
      return { kind: 'clash', owner: entry };
    if (notes.isOlder(sandbox.subject, { containerId: entry.id, ifName: sandbox.subject.ifName }))
      return ENDED;
    if (!isPredecessor(task, entry, reservations)) return { kind: 'clash', owner: entry };
  }
  if (hasEntry && rival) return { kind: 'clash', owner: rival };

  if (!notes.beginRestore(sandbox)) return { kind: 'postponed', reason: 'its note cannot be written' };
  const failure = (await putEntry(task, records)) ?? (pool.reservations ? await reserve(task) : undefined);
  return failure ?? { kind: 'restored', terminating: liveness === 'terminating' };
}

function isRival({ pool, sandbox: { recipient } }: Task, reservation: Reservation): boolean {
  // Where ranges overlap, the operator may have restored the address in the wrong pool.
  const meant = isRestoredId(reservation.id) ? (reservation.pool ?? pool.name) : pool.name;
  return reservation.restingUntilMs === undefined && !belongsTo(reservation, meant, recipient.holder);
}

/**
 * Whether another entry of the same pod name and interface is known to be older than ours. To take the entry of a newer
 * sandbox would let our DEL free its address.
 */
function isPredecessor({ notes, node, sandbox }: Task, entry: Entry, found: readonly Reservation[]): boolean {
  const { subject, recipient, beganAtMs } = sandbox;
  if (isRestoredId(entry.id) || holdOf(entry.id)?.kind === 'sticky') return true;
  if (notes.isOlder({ containerId: entry.id, ifName: subject.ifName }, subject)) return true;
  // Our pod was there after these were read, so no later pod of its name wrote them. Clocks compare only on one node.
  return found.some(
    ({ id, podUid, node: its, writtenAtMs = Infinity }) =>
      id === entry.id &&
      ((podUid !== undefined && podUid !== recipient.pod?.uid) || (its === node && writtenAtMs < beganAtMs)),
  );
}

/** Undefined once the entry is the sandbox's. */
function putEntry({ store, notes, sandbox, pool, address }: Task, read: Records) {
  const { holder } = sandbox.recipient;
  return store.changePool(
    pool,
    (draft): RestoreOutcome | undefined => {
      // After each read of the pool, as in an ADD: a DEL that begins later changes the pool, and this write fails.
      if (!notes.isLive(sandbox)) return ENDED;
      if (!canRecord(draft, pool, address))
        return { kind: 'postponed', reason: `pool ${pool.name} is malformed or being deleted` };
      const current = draft.entries.get(address.value);
      const isOurs = current !== undefined && isRecordOf(current, holder);
      if (!isOurs && !recordsSame(current, read.entry)) return CHANGED;
      // Even if it is there: a release that has deleted the reservation must not go on to remove it unseen.
      draft.put(address, isOurs ? current : holder);
      return undefined;
    },
    { allocates: true },
  );
}

/** Undefined once the reservation is the sandbox's. One that is there is rewritten, so that a delete in flight fails. */
async function reserve(task: Task): Promise<RestoreOutcome | undefined> {
  const { store, notes, sandbox, pool, address } = task;
  const { subject, recipient, afterlife } = sandbox;
  const { holder } = recipient;
  const content = {
    ...holder,
    ...placeFacts(store, pool, address),
    network: subject.network,
    node: subject.node,
    podUid: isHold(holder.id) ? undefined : recipient.pod?.uid,
    sticky: afterlife.sticky || undefined,
    reuseDelayMs: afterlife.reuseDelayMs,
    restoredBy: 'node' as const,
  };
  const entryStands = async (): Promise<boolean> => {
    const current = await store.changePool(pool, (draft) => draft?.entries.get(address.value), READ);
    return current !== undefined && isRecordOf(current, holder) && notes.isLive(sandbox);
  };

  const found = await readReservations(store, pool.networkName, address);
  const rival = found.find((each) => isRival(task, each));
  if (rival) return { kind: 'clash', owner: rival };
  if (!(await entryStands())) return CHANGED;
  if (found.length > 0) {
    const rewritten = await Promise.all(found.map((each) => rewriteReservation(store, each, content)));
    return rewritten.every(Boolean) ? undefined : CHANGED;
  }
  const created = await createReservation(store, reservationNames(pool.networkName, address)[0], content);
  if (!created) return CHANGED;
  if (afterlife.sticky || isHold(holder.id) || (await entryStands())) return undefined;
  // A DEL has looked for the reservation before it existed. An ADD that relies on it rewrites it, and then this fails.
  await deleteReservation(store, created);
  return CHANGED;
}

const READ = { onlyReads: true };
