// A node brings back the records of its live sandboxes, after they were deleted or etcd was restored.
import { sameAddress } from '../address/address.ts';
import type { Attachment } from '../cni/call.ts';
import type { Allocation, Place } from '../store/allocation.ts';
import { parseOwnerRef } from '../store/owner-ref.ts';
import { isMadeUp, isRecordOf, sandboxOwner } from '../store/owner.ts';
import type { AddressState, RestoreOutcome } from '../store/store.ts';
import type { Context } from './context.ts';
import type { Recipient } from './journal/events.ts';
import type { LiveSandbox } from './journal/history.ts';
import { livenessOf } from './journal/liveness.ts';
import { glimpsePod } from './pods.ts';

export interface Restoration extends Place {
  readonly outcome: RestoreOutcome;
  /** Its pod is being deleted. */
  readonly terminating?: boolean;
}

type KnownSandbox = LiveSandbox & { readonly recipient: Recipient };

const ENDED = { kind: 'ended' } as const;

/** Looks at each address of an attachment, and stores what is missing. It may run beside any call. */
export async function restoreAttachment(context: Context, attachment: Attachment): Promise<Restoration[]> {
  const sandbox = context.journal.liveSandbox(attachment);
  if (!sandbox) return [];
  const recipient = sandbox.recipient ?? (await findRecipient(context, sandbox));
  const restorations: Restoration[] = [];
  for (const place of sandbox.addresses) {
    const result = recipient && (await restoreAddress(context, { ...sandbox, recipient }, place));
    restorations.push({ ...place, outcome: ENDED, ...result });
  }
  return restorations;
}

/** A journal of release 0.1 does not say whose sandbox it is. The records do, while they last. */
async function findRecipient(
  { store, journal }: Context,
  sandbox: LiveSandbox,
): Promise<Recipient | undefined> {
  const [first] = sandbox.addresses;
  const found = first && (await store.findAt(first.pool, first.address));
  const owner = sandboxOwner(sandbox.subject.containerId, found?.owner.ref ?? '', sandbox.subject.ifName);
  if (!found || !isRecordOf(found.owner, owner)) return undefined;
  const ref = parseOwnerRef(owner.ref);
  if (ref?.kind !== 'pod') return journal.identify(sandbox, { owner });
  const uid =
    (found.details?.inherited ? undefined : found.details?.podUid) ??
    (await glimpsePod(store.api, ref))?.metadata.uid;
  return journal.identify(sandbox, { owner, pod: { namespace: ref.namespace, name: ref.name, uid } });
}

async function restoreAddress(
  context: Context,
  sandbox: KnownSandbox,
  place: LiveSandbox['addresses'][number],
) {
  const { store, journal } = context;
  const { subject, recipient, policy } = sandbox;
  const { owner } = recipient;
  let terminating = false;
  const confirm = async ({ allocation, rival, pool }: AddressState): Promise<RestoreOutcome | undefined> => {
    const liveness = await livenessOf(store.api, sandbox, place.address, pool);
    terminating = liveness === 'terminating';
    if (liveness === 'unknown') return { kind: 'postponed', reason: 'its pod cannot be read' };
    if (liveness === 'released') journal.cede(sandbox, place.address);
    if (liveness === 'gone' || liveness === 'released' || !journal.stillHas(sandbox, place.address))
      return ENDED;
    const isStale = allocation && !rival && isLeftByOtherInterface(context, sandbox, allocation);
    const objection = allocation && !isStale ? objectionTo(context, sandbox, allocation) : undefined;
    if (objection || journal.beginRestore(sandbox)) return objection;
    return rival
      ? { kind: 'clash', owner: rival }
      : { kind: 'postponed', reason: 'its journal cannot be written' };
  };
  const details = {
    network: subject.network,
    node: subject.node,
    podUid: owner.kind === 'claim' ? undefined : recipient.pod?.uid,
    sticky: policy.sticky || undefined,
    reuseDelayMs: policy.reuseDelayMs,
    restoredBy: 'node' as const,
    ...place.details,
  };
  const outcome = await store.restore({
    ...place,
    owner,
    details,
    confirm,
    stands: () => journal.stillHas(sandbox, place.address),
  });
  return { outcome, terminating };
}

/** A restore of etcd can bring back what the sandbox once had on another interface, which has other addresses now. */
function isLeftByOtherInterface(
  { journal }: Context,
  { subject }: KnownSandbox,
  { owner, address }: Allocation,
): boolean {
  if (owner.kind !== 'sandbox' || owner.containerId !== subject.containerId || !owner.ifName) return false;
  const other = journal.liveSandbox({ ...subject, ifName: owner.ifName });
  return other !== undefined && !other.addresses.some((each) => sameAddress(each.address, address));
}

/**
 * Why the sandbox may not have an address that is recorded. It may take it only from its pod's older sandbox: to take
 * it from a newer one would let our DEL free that one's address.
 */
function objectionTo(
  { journal, node }: Context,
  { subject, recipient, beganAtMs }: KnownSandbox,
  { owner: other, details }: Allocation,
): RestoreOutcome | undefined {
  const { owner, pod } = recipient;
  if (other.kind === 'nobody' || isRecordOf(other, owner)) return undefined;
  const clash = { kind: 'clash', owner: other } as const;
  if (other.ref !== owner.ref || (other.ifName ?? owner.ifName) !== owner.ifName) return clash;
  if (other.kind === 'stateful-pod' || isMadeUp(other)) return undefined;
  if (other.kind !== 'sandbox') return clash;
  const its = { ...subject, containerId: other.containerId };
  if (journal.isOlder(subject, its)) return ENDED;
  // Our pod was there after the details were read, so no later pod of its name wrote them. Clocks compare on one node.
  const {
    podUid = pod?.uid,
    node: writer,
    writtenAtMs = Infinity,
  } = details?.inherited === false ? details : {};
  const isOlder =
    journal.isOlder(its, subject) || podUid !== pod?.uid || (writer === node && writtenAtMs < beganAtMs);
  return isOlder ? undefined : clash;
}
