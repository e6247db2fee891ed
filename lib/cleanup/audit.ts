import { auditPool, type PoolAudit } from './audit-pool.ts';
import { duplicates } from './duplicates.ts';
import type { Finding } from './finding.ts';
import { ledgerOf } from './ledger.ts';
import { loneReservations } from './lone-reservations.ts';
import { missingEntries } from './missing-entries.ts';
import type { Snapshot } from './snapshot.ts';
import type { Rules } from './verdict.ts';

export interface Audit {
  readonly pools: readonly PoolAudit[];
  /** Those of the pools, then `across`. */
  readonly findings: readonly Finding[];
  /** Those that no one pool shows. */
  readonly across: readonly Finding[];
}

/** Everything that is wrong in a snapshot. It does no I/O, and changes nothing but the waits in `rules.memory`. */
export function audit(snapshot: Snapshot, rules: Rules, nowMs: number): Audit {
  const pools = Array.from(snapshot.pools.values(), (pool) => auditPool(pool, snapshot, rules, nowMs));
  const ledger = ledgerOf(pools, snapshot);
  const missing = missingEntries(ledger, snapshot);
  const accounted = new Set(missing.values());
  const lone = ledger.lone.filter((each) => !accounted.has(each));
  const across = [
    ...duplicates(ledger, snapshot),
    ...missing.keys(),
    ...loneReservations(lone, ledger, snapshot, rules, nowMs),
  ];
  return { pools, across, findings: [...pools.flatMap(({ findings }) => findings), ...across] };
}
