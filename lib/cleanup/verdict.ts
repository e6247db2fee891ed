// The one place that says whether an address is still its owner's. An audit asks with a snapshot, and a repair asks
// again with what it has just read.
import { type Address, formatAddress, sameAddress } from '../address/address.ts';
import { type PodFacts, type SetFacts, usesClaim } from '../inventory/facts.ts';
import type { Owners } from '../inventory/snapshot.ts';
import type { Table } from '../kube/tables.ts';
import { keyOf, type Named } from '../records/names.ts';
import { isStaticPodUid } from '../records/pod.ts';
import type { Allocation } from '../store/allocation.ts';
import { readableRef } from '../store/owner-ref.ts';
import type { Claim, StatefulPod } from '../store/owner.ts';
import type { Reason } from './finding.ts';
import type { GraceTracker } from './grace.ts';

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
  readonly grace: GraceTracker;
}

/** An allocation, or a remnant whose address may be unknown. */
export interface Subject extends Pick<Allocation, 'owner' | 'details'> {
  /** Whether an address that someone lists is this one. */
  readonly is: (address: Address) => boolean;
}

export type Verdict =
  | { readonly kind: 'keep' }
  | { readonly kind: 'unreadable' }
  /** With `doubt`, only once the same doubt has lasted for the grace period. */
  | { readonly kind: 'free'; readonly reason: Reason; readonly doubt?: string }
  | { readonly kind: 'transfer'; readonly to: Claim };

const KEEP: Verdict = { kind: 'keep' };
const free = (reason: Reason, doubt?: string): Verdict => ({ kind: 'free', reason, doubt });

export const subjectOf = ({
  owner,
  details,
  address,
}: Pick<Allocation, 'owner' | 'details' | 'address'>): Subject => ({
  owner,
  details,
  is: (other) => sameAddress(other, address),
});

/** Whether a pod that has not finished says that it has the address, on any interface. */
export const reports = (pod: PodFacts, is: Subject['is']): boolean =>
  pod.phase !== 'finished' &&
  (pod.interfaces.some(({ addresses }) => addresses.some(is)) || pod.primary.some(is));

/** The StatefulSet that a pod of this name would belong to. */
export function placeInSet({ namespace, name }: Named): { set: Named; ordinal: number } | undefined {
  const [, set, ordinal] = /^(.+)-(\d+)$/.exec(name) ?? [];
  return set ? { set: { namespace, name: set }, ordinal: Number(ordinal) } : undefined;
}

export function judge(subject: Subject, owners: Owners, rules: Rules, nowMs: number): Verdict {
  const { owner } = subject;
  if (owner.kind === 'nobody') return owner.untilMs <= nowMs ? free('rested') : KEEP;
  if (owner.kind === 'stateful-pod') return judgeSticky(subject, owner, owners);
  if (owner.kind === 'claim') return judgeClaim(subject, owner, owners, rules);
  if (owner.kind === 'sandbox' && owner.pod) return judgePod(subject, owners.pods.get(owner.ref), rules);
  return readableRef(owner.ref) ? KEEP : { kind: 'unreadable' };
}

function judgePod(subject: Subject, pod: PodFacts | undefined, { policy, grace }: Rules): Verdict {
  const { details } = subject;
  // A Go plugin's takeover leaves the details of the pod before.
  const own = details?.inherited ? undefined : details;
  const uid = own?.podUid;
  const isStatic = isOfStaticPod(subject, pod, grace);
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

function isOfStaticPod({ owner, details }: Subject, pod: PodFacts | undefined, grace: GraceTracker): boolean {
  if (isStaticPodUid(details?.podUid ?? '')) return true;
  const hasOwnUid = details?.podUid !== undefined && !details.inherited;
  return !hasOwnUid && (pod?.staticUid !== undefined || grace.hadMirror(owner.ref));
}

/** Multus writes the status after the ADD, so for a while it describes the sandbox before. */
function judgeStatus({ owner, details }: Subject, pod: PodFacts): Verdict {
  const ifname = owner.ifName ?? details?.ifName;
  const others = pod.interfaces.flatMap(({ ifName, addresses }) =>
    ifname !== undefined && ifName === ifname ? addresses.map(formatAddress) : [],
  );
  return others.length > 0 ? free('status-differs', `${pod.uid ?? ''} ${others.join()}`) : KEEP;
}

function judgeSticky({ is }: Subject, owner: StatefulPod, { pods, statefulSets }: Owners): Verdict {
  const pod = pods.get(owner.ref);
  if (!statefulSets || (pod && reports(pod, is))) return KEEP;
  const reason = whyNotInSet(owner.pod, statefulSets);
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

function judgeClaim({ is }: Subject, owner: Claim, { pods, claims }: Owners, { grace }: Rules): Verdict {
  if (!claims) return KEEP;
  const named = claims.get(keyOf(owner.claim));
  const claim = named && (named.network === '' || named.network === owner.network) ? named : undefined;
  const retain = claim?.retain ?? (named ? undefined : grace.lastPolicy(keyOf(owner.claim))) ?? owner.retain;
  if (retain !== owner.retain) return { kind: 'transfer', to: { ...owner, retain } };
  if (retain || (claim && (claim.addresses.length === 0 || claim.addresses.some(is)))) return KEEP;
  const users = Iterator.from(pods.values()).filter((pod) => usesClaim(pod, owner.claim));
  if (!claim) return users.some(() => true) ? KEEP : free('claim-gone');
  // An ADD that died, or lost to another, left this one behind.
  const listed = claim.addresses.map(formatAddress).join();
  return users.some((pod) => reports(pod, is)) ? KEEP : free('claim-differs', listed);
}
