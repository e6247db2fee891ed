import type { Address } from '../address/address.ts';
import type { Witness } from '../inventory/reported-addresses.ts';
import type { AddressRecord, Allocation, Details } from '../store/allocation.ts';
import type { Owner } from '../store/owner.ts';
import type { PoolRef } from '../store/pool.ts';

/** Why an owner no longer has a right to an address. */
export type Reason =
  | 'pod-gone'
  | 'pod-finished'
  | 'pod-replaced'
  | 'pod-terminating'
  | 'pod-disrupted'
  | 'status-differs'
  | 'set-gone'
  | 'scaled-down'
  | 'claim-gone'
  | 'claim-differs'
  | 'rested';

export const REASONS: Record<Reason, string> = {
  'pod-gone': 'the pod is gone',
  'pod-finished': 'the pod has finished',
  'pod-replaced': 'another pod has its name now',
  'pod-terminating': 'the pod is being deleted',
  'pod-disrupted': 'the pod was evicted from an unreachable node',
  'status-differs': "the pod's network status lists other addresses for that interface",
  'set-gone': 'its StatefulSet is gone',
  'scaled-down': 'its StatefulSet no longer has that ordinal',
  'claim-gone': 'the claim is gone and no pod uses it',
  'claim-differs': 'the claim lists other addresses',
  rested: 'its rest is over',
};

/** Evidence that counts only once it has lasted. */
export interface GracePeriod {
  /** Changes whenever the evidence does, which starts the wait again. */
  readonly key: string;
  readonly podref: string;
  readonly dueMs: number;
}

interface Common {
  /** Of the records. */
  readonly namespace: string;
  readonly poolName?: string;
  readonly address?: Address;
  readonly podref?: string;
  /** One sentence, without a full stop. It may hold any text from the cluster. */
  readonly message: string;
  readonly gracePeriod?: GracePeriod;
}

/** An allocation whose pod is gone, or a hold that has ended. */
export interface Orphan extends Common {
  readonly kind: 'orphan' | 'expired-hold';
  readonly allocation: Allocation;
  readonly reason: Reason;
  /** Its network has become sticky since the ADD, and its pod was a StatefulSet's. */
  readonly sticky?: boolean;
}

/** An allocation with another reclaim policy than its claim, or from before its network was sticky. */
export interface StalePolicy extends Common {
  readonly kind: 'stale-policy';
  readonly allocation: Allocation;
  readonly sticky?: boolean;
}

/** An address in use that no pool holds (`missing-entry`), or that overlapping pools are not kept from. */
export interface LostRecord extends Common {
  readonly kind: 'missing-entry' | 'missing-reservation';
  readonly pool: PoolRef;
  readonly address: Address;
  readonly owner: Owner;
  readonly details: Details;
  /** The running pod that reports the address, or the claim that lists it. */
  readonly witness: Witness;
}

export interface DeadRemnant extends Common {
  readonly kind: 'lone-reservation';
  readonly remnant: AddressRecord;
}

export interface Duplicate extends Common {
  readonly kind: 'duplicate';
  /** Each pool with a live allocation of the address. */
  readonly poolNames: readonly string[];
  /** As `describeOwner` gives them. */
  readonly owners: readonly string[];
}

/** These, and duplicates, are for a person to settle. */
export interface Reported extends Common {
  readonly kind: 'malformed' | 'unproven-reservation';
}

export type Finding = Orphan | StalePolicy | LostRecord | DeadRemnant | Duplicate | Reported;

export const KINDS: readonly Finding['kind'][] = [
  'orphan',
  'expired-hold',
  'stale-policy',
  'missing-reservation',
  'missing-entry',
  'lone-reservation',
  'duplicate',
  'malformed',
  'unproven-reservation',
];

export const isOrphan = (finding: Finding): finding is Orphan =>
  finding.kind === 'orphan' || finding.kind === 'expired-hold';

export const isLostRecord = (finding: Finding): finding is LostRecord =>
  finding.kind === 'missing-entry' || finding.kind === 'missing-reservation';

export const isRepairable = ({ kind }: Finding): boolean =>
  kind !== 'duplicate' && kind !== 'malformed' && kind !== 'unproven-reservation';

/** Whether a repair may act on it now. */
export const isDue = (finding: Finding, nowMs: number): boolean =>
  isRepairable(finding) && (finding.gracePeriod?.dueMs ?? nowMs) <= nowMs;
