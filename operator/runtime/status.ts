import type { Condition } from '../../lib/kube/resource.ts';
import { withCondition } from '../../lib/records/conditions.ts';

export interface Progress {
  readonly state: 'ready' | 'reconciling' | 'stalled';
  readonly reason: string;
  readonly message: string;
}

export const reconciling = (message: string, reason = 'Reconciling'): Progress => ({
  state: 'reconciling',
  reason,
  message,
});

const STATUSES = {
  ready: { Ready: 'True', Reconciling: 'False', Stalled: 'False' },
  reconciling: { Ready: 'Unknown', Reconciling: 'True', Stalled: 'False' },
  stalled: { Ready: 'False', Reconciling: 'False', Stalled: 'True' },
} as const;

/** The conditions with Ready, Reconciling and Stalled set. The same progress gives a deeply equal list. */
export function withProgress(
  conditions: readonly Condition[] | undefined,
  { state, reason, message }: Progress,
  nowMs: number,
  observedGeneration?: number,
): Condition[] {
  const shared = { reason, message, ...(observedGeneration !== undefined && { observedGeneration }) };
  return Object.entries(STATUSES[state]).reduce(
    (list, [type, status]) => withCondition(list, { type, status, ...shared }, nowMs),
    [...(conditions ?? [])],
  );
}

/** The CRDs' counts are 32-bit, and an IPv6 range has more addresses than that. */
export const asInt32 = (count: bigint): number => Math.min(Number(count), 2 ** 31 - 1);
