import type { Address } from '../address/address.ts';
import type { Entry, Holder, PoolRef } from '../records/pool.ts';
import type { Reservation, ReservationFacts } from '../records/reservation.ts';
import type { Witness } from './sightings.ts';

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
export interface Doubt {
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
  readonly doubt?: Doubt;
}

interface OfEntry extends Common {
  readonly pool: PoolRef;
  readonly entry: Entry;
}

/** An entry whose pod is gone, or a hold that has ended. */
export interface Orphan extends OfEntry {
  readonly kind: 'orphan' | 'expired-hold';
  readonly reason: Reason;
  /** Its network has become sticky since the ADD, and its pod was a StatefulSet's. */
  readonly sticky?: boolean;
}

/** A claim's entry with another reclaim policy than the claim, or a reservation from before its network was sticky. */
export interface StalePolicy extends OfEntry {
  readonly kind: 'stale-policy';
  readonly sticky?: boolean;
}

export interface MissingReservation extends OfEntry {
  readonly kind: 'missing-reservation';
  /** The running pod that reports the address, or the claim that lists it. */
  readonly witness: Witness;
  readonly facts: ReservationFacts;
}

/** An address that a running pod reports or a claim lists, and that no pool holds. */
export interface MissingEntry extends Common {
  readonly kind: 'missing-entry';
  readonly pool: PoolRef;
  readonly address: Address;
  readonly holder: Holder;
  readonly witness: Witness;
  readonly facts: ReservationFacts;
}

export interface LoneReservation extends Common {
  readonly kind: 'lone-reservation';
  readonly reservation: Reservation;
}

export interface Duplicate extends Common {
  readonly kind: 'duplicate';
  /** Each pool with a live entry for the address. */
  readonly poolNames: readonly string[];
  /** As `describeOwner` gives them. */
  readonly owners: readonly string[];
}

/** These, and duplicates, are for a person to settle. */
export interface Reported extends Common {
  readonly kind: 'malformed' | 'unproven-reservation';
}

export type Finding =
  Orphan | StalePolicy | MissingReservation | MissingEntry | LoneReservation | Duplicate | Reported;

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

export const isRepairable = ({ kind }: Finding): boolean =>
  kind !== 'duplicate' && kind !== 'malformed' && kind !== 'unproven-reservation';

/** Whether a repair may act on it now. */
export const isDue = (finding: Finding, nowMs: number): boolean =>
  isRepairable(finding) && (finding.doubt?.dueMs ?? nowMs) <= nowMs;
