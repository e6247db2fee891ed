// The one place that says whether an address is still its owner's. An audit asks with a snapshot, and a repair asks
// again with what it has just read.
import { type Address, formatAddress, sameAddress } from '../address/address.ts';
import { type Hold, holdOf, isHold } from '../records/hold.ts';
import { isLegalName } from '../records/names.ts';
import { type Owner, ownerOf } from '../records/owner.ts';
import { isStaticPodUid } from '../records/pod.ts';
import type { Holder } from '../records/pool.ts';
import type { Reservation } from '../records/reservation.ts';
import { keyOf, type Named, type PodFacts, type SetFacts } from './facts.ts';
import type { Reason } from './finding.ts';
import type { Memory } from './memory.ts';
import type { Owners, Table } from './snapshot.ts';

/** The operator's flags of the same names. */
export interface Policy {
  readonly cleanupTerminatingPods: boolean;
  readonly cleanupDisruptedPods: boolean;
  readonly verifyNetworkStatus: boolean;
}

export const DEFAULT_POLICY: Policy = {
  cleanupTerminatingPods: false,
  cleanupDisruptedPods: false,
  verifyNetworkStatus: true,
};

export interface Rules {
  readonly policy: Policy;
  readonly memory: Memory;
}

/** An address's records. */
export interface Subject {
  readonly holder: Holder;
  readonly reservations: readonly Reservation[];
  /** Whether an address that someone lists is this one. */
  readonly is: (address: Address) => boolean;
}

export type Verdict =
  | { readonly kind: 'keep' }
  | { readonly kind: 'unreadable' }
  /** With `doubt`, only once the same doubt has lasted five minutes. */
  | { readonly kind: 'free'; readonly reason: Reason; readonly doubt?: string }
  | { readonly kind: 'rewrite'; readonly hold: Hold };

const KEEP: Verdict = { kind: 'keep' };
const free = (reason: Reason, doubt?: string): Verdict => ({ kind: 'free', reason, doubt });

export const subjectOf = (
  entry: Holder & { readonly address: Address },
  reservations: readonly Reservation[],
): Subject => ({ holder: entry, reservations, is: (address) => sameAddress(address, entry.address) });

/** Whether a pod that has not finished says that it has the address, on any interface. */
export const reports = (pod: PodFacts, is: Subject['is']): boolean =>
  pod.phase !== 'finished' &&
  (pod.interfaces.some(({ addresses }) => addresses.some(is)) || pod.primary.some(is));

/** Undefined when the podref cannot name an object. */
export function readableOwner({ podref }: Holder): Owner | undefined {
  const owner = ownerOf(podref);
  const nameless = owner?.kind === 'container' || owner?.kind === 'resting';
  return owner && (nameless || (isLegalName(owner.namespace) && isLegalName(owner.name))) ? owner : undefined;
}

/** The StatefulSet that a pod of this name would belong to. */
export function placeInSet({ namespace, name }: Named): { set: Named; ordinal: number } | undefined {
  const [, set, ordinal] = /^(.+)-(\d+)$/.exec(name) ?? [];
  return set ? { set: { namespace, name: set }, ordinal: Number(ordinal) } : undefined;
}

export const usesClaim = (pod: PodFacts, claim: Named): boolean =>
  pod.namespace === claim.namespace &&
  pod.phase !== 'finished' &&
  (pod.claims?.values().some((name) => name === claim.name) ?? false);

export function judge(subject: Subject, owners: Owners, rules: Rules, nowMs: number): Verdict {
  const { holder } = subject;
  const hold = holdOf(holder.id);
  if (hold?.kind === 'rest') return hold.untilMs <= nowMs ? free('rested') : KEEP;
  const owner = readableOwner(holder);
  if (!owner) return { kind: 'unreadable' };
  if (hold?.kind === 'sticky' && owner.kind === 'pod') return judgeSticky(subject, owner, owners);
  if (hold?.kind === 'claim' && owner.kind === 'ipamclaim')
    return judgeClaim(subject, hold, owner, owners, rules);
  if (isHold(holder.id) || owner.kind !== 'pod') return KEEP;
  return judgePod(subject, owners.pods.get(holder.podref), rules);
}

function judgePod(subject: Subject, pod: PodFacts | undefined, { policy, memory }: Rules): Verdict {
  const { holder, reservations } = subject;
  // A Go plugin's takeover changes only the entry, and leaves the UID of the pod before in the reservation.
  const own = reservations.find(({ id }) => id === holder.id);
  const uid = own?.podUid;
  const isStatic =
    uid === undefined
      ? pod?.staticUid !== undefined ||
        memory.hadMirror(holder.podref) ||
        reservations.some(({ podUid }) => isStaticPodUid(podUid ?? ''))
      : isStaticPodUid(uid);
  // A static pod runs whatever becomes of its mirror, which kubelet then makes again.
  const dead = (reason: Reason): Verdict =>
    free(reason, isStatic ? `${reason} ${pod?.uid ?? ''}` : undefined);
  if (!pod) return dead('pod-gone');
  if (pod.phase === 'finished') return dead('pod-finished');
  if (pod.disrupted && policy.cleanupDisruptedPods) return dead('pod-disrupted');
  if (pod.terminating && policy.cleanupTerminatingPods) return dead('pod-terminating');
  if (reports(pod, subject.is)) return KEEP;
  if (uid !== undefined && uid !== pod.uid && uid !== pod.staticUid) return dead('pod-replaced');
  // A restore of etcd takes the status back too, and the node knows better.
  return policy.verifyNetworkStatus && own?.restoredBy !== 'node' ? judgeStatus(subject, pod) : KEEP;
}

/** Multus writes the status after the ADD, so for a while it describes the sandbox before. */
function judgeStatus({ holder, reservations }: Subject, pod: PodFacts): Verdict {
  const ifname = holder.ifname ?? reservations[0]?.ifname;
  const others = pod.interfaces.flatMap(({ ifName, addresses }) =>
    ifname !== undefined && ifName === ifname ? addresses.map(formatAddress) : [],
  );
  return others.length > 0 ? free('status-differs', `${pod.uid ?? ''} ${others.join()}`) : KEEP;
}

function judgeSticky({ is }: Subject, owner: Owner, { pods, statefulSets }: Owners): Verdict {
  const pod = pods.get(keyOf(owner));
  if (!statefulSets || (pod && reports(pod, is))) return KEEP;
  const reason = whyNotInSet(owner, statefulSets);
  return reason ? free(reason) : KEEP;
}

/** Undefined when a StatefulSet wants a pod of this name. */
export function whyNotInSet(pod: Named, statefulSets: Table<SetFacts>): Reason | undefined {
  const place = placeInSet(pod);
  const set = place && statefulSets.get(keyOf(place.set));
  if (!set) return 'set-gone';
  const index = place.ordinal - set.firstOrdinal;
  return index >= 0 && index < set.replicas ? undefined : 'scaled-down';
}

function judgeClaim(
  { is }: Subject,
  hold: Hold & { kind: 'claim' },
  owner: Owner,
  { pods, claims }: Owners,
  { memory }: Rules,
): Verdict {
  if (!claims) return KEEP;
  const named = claims.get(keyOf(owner));
  const claim = named && (named.network === '' || named.network === hold.network) ? named : undefined;
  const retain = claim?.retain ?? (named ? undefined : memory.lastPolicy(keyOf(owner))) ?? hold.retain;
  if (retain !== hold.retain) return { kind: 'rewrite', hold: { ...hold, retain } };
  if (retain || (claim && (claim.addresses.length === 0 || claim.addresses.some(is)))) return KEEP;
  const users = Iterator.from(pods.values()).filter((pod) => usesClaim(pod, owner));
  if (!claim) return users.some(() => true) ? KEEP : free('claim-gone');
  // An ADD that died, or lost to another, left this one behind.
  const listed = claim.addresses.map(formatAddress).join();
  return users.some((pod) => reports(pod, is)) ? KEEP : free('claim-differs', listed);
}
