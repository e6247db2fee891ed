import type { AllocationIndex } from '../inventory/allocation-index.ts';
import { usesClaim } from '../inventory/facts.ts';
import { networksNamed } from '../inventory/networks.ts';
import type { Owners, Snapshot } from '../inventory/snapshot.ts';
import { keyOf } from '../records/names.ts';
import { type AddressRecord, isAt } from '../store/allocation.ts';
import { atAnyOf } from '../store/listing.ts';
import { describeOwner } from '../store/owner-ref.ts';
import { type Claim, isRecordOf, type Owner, ownerKey } from '../store/owner.ts';
import type { Finding } from './finding.ts';
import { REMNANTS } from './grace.ts';
import { judge, reports, type Rules, type Subject } from './verdict.ts';

/**
 * Whether a remnant may go: undefined if not, else the doubt that must last first, if any.
 * `others` are the owners of allocations under the same name.
 */
export function judgeRemnant(
  remnant: AddressRecord,
  others: readonly Owner[],
  owners: Owners,
  rules: Rules,
  nowMs: number,
): { doubt?: string } | undefined {
  const { owner, details } = remnant;
  const is: Subject['is'] = (address) => isAt(remnant, address);
  const ask = (as: Owner) =>
    judge({ owner: as, details: { ...details, inherited: false }, is }, owners, rules, nowMs);
  const verdict = ask(owner);
  if (owner.kind !== 'sandbox')
    return verdict.kind === 'free' || (owner.kind === 'claim' && isUnclaimed(owner, is, owners))
      ? {}
      : undefined;
  if (!owner.pod) return {};
  const pod = owners.pods.get(owner.ref);
  if (pod && reports(pod, is)) return undefined;
  // The pod's word, or a newer sandbox's allocation, must account for the interface of a pod that may be running.
  const replaced = others.some((each) => each.ifName === owner.ifName && !isRecordOf(each, owner));
  if (replaced || (verdict.kind === 'free' && verdict.reason === 'status-differs')) return {};
  if (verdict.kind !== 'free') return pod?.phase === 'pending' ? {} : undefined;
  const wanted = details.sticky && ask({ ...owner, kind: 'stateful-pod', pod: owner.pod }).kind !== 'free';
  return wanted ? undefined : { doubt: verdict.doubt };
}

/** A claim that exists keeps only what it lists, and what its pods report. */
function isUnclaimed(owner: Claim, is: Subject['is'], { claims, pods }: Owners): boolean {
  const claim = claims?.get(keyOf(owner.claim));
  if (!claim || claim.addresses.some(is)) return false;
  return !Iterator.from(pods.values()).some((pod) => usesClaim(pod, claim) && reports(pod, is));
}

export const remnantGraceKey = ({ metadata, owner }: AddressRecord, doubt: string): string =>
  `${metadata.namespace} ${metadata.name} ${ownerKey(owner)} ${doubt}`;

export function auditRemnants(
  remnants: readonly AddressRecord[],
  { byOwner, unexplained }: AllocationIndex,
  snapshot: Snapshot,
  rules: Rules,
  nowMs: number,
): Finding[] {
  // Some pod without an allocation reports the address, on a network that may be the same.
  const isReported = atAnyOf(
    (remnants.length > 0 ? unexplained : []).map(({ pod, network, address }) => ({
      address,
      networkNames: networksNamed(snapshot, pod, network)?.map(({ networkName }) => networkName),
    })),
  );
  const findings = remnants.flatMap((remnant): Finding[] => {
    const { address, owner, poolName, metadata } = remnant;
    const message = `reservation ${metadata.name} of ${describeOwner(owner.ref, owner.ifName)} has no pool entry`;
    const common = { namespace: metadata.namespace ?? '', poolName, address, podref: owner.ref, message };
    const others = byOwner.get(owner.ref)?.map((each) => each.owner) ?? [];
    const verdict = isReported(remnant) ? undefined : judgeRemnant(remnant, others, snapshot, rules, nowMs);
    if (!verdict) {
      const unproven = `${message}, and stays because the address may be in use`;
      const isCooling = owner.kind === 'nobody' && owner.untilMs > nowMs;
      return isCooling ? [] : [{ ...common, kind: 'unproven-reservation', message: unproven }];
    }
    const key = verdict.doubt && remnantGraceKey(remnant, verdict.doubt);
    const gracePeriod = key ? rules.grace.periodFor(REMNANTS, key, owner.ref, nowMs) : undefined;
    return [{ ...common, kind: 'lone-reservation', remnant, gracePeriod }];
  });
  rules.grace.note(REMNANTS, findings);
  return findings;
}
