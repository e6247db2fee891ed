import { type AllocationIndex, indexAllocations } from '../inventory/allocation-index.ts';
import type { Snapshot } from '../inventory/snapshot.ts';
import type { Allocation } from '../store/allocation.ts';
import { auditPool, unreadablePool, type Verdicts } from './audit-pool.ts';
import { duplicates } from './duplicates.ts';
import type { Finding } from './finding.ts';
import { auditRemnants } from './remnants.ts';
import { unrecordedAddresses } from './unrecorded.ts';
import type { Rules, Verdict } from './verdict.ts';

export interface Audit {
  readonly index: AllocationIndex;
  readonly verdicts: Verdicts;
  /** Those of the pools, then `across`. */
  readonly findings: readonly Finding[];
  /** Those that no one pool shows. */
  readonly across: readonly Finding[];
}

/** Everything that is wrong in a snapshot. It does no I/O, and changes nothing but the waits in `rules.grace`. */
export function audit(
  snapshot: Snapshot,
  rules: Rules,
  nowMs: number,
  index = indexAllocations(snapshot),
): Audit {
  const verdicts = new Map<Allocation, Verdict>();
  const ofPools = index.pools.flatMap((pool) => {
    const audited = auditPool(pool, snapshot, rules, nowMs);
    for (const [allocation, verdict] of audited.verdicts) verdicts.set(allocation, verdict);
    return audited.findings;
  });
  const unrecorded = unrecordedAddresses(index, snapshot);
  const accounted = new Set(unrecorded.values());
  const remnants = index.remnants.filter((each) => !accounted.has(each));
  const across = [
    ...duplicates(index, verdicts, snapshot),
    ...unrecorded.keys(),
    ...auditRemnants(remnants, index, snapshot, rules, nowMs),
  ];
  const within = [...index.unreadable.map(unreadablePool), ...ofPools];
  return { index, verdicts, across, findings: [...within, ...across] };
}
