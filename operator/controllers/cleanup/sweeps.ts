import { audit } from '../../../lib/cleanup/audit.ts';
import { isDue, KINDS } from '../../../lib/cleanup/finding.ts';
import { repair } from '../../../lib/cleanup/repair.ts';
import { indexAllocations } from '../../../lib/inventory/allocation-index.ts';
import { spacesIn } from '../../../lib/inventory/pool-usage.ts';
import { keyOf } from '../../../lib/records/names.ts';
import { PATIENCE_MS, QUIET_MS } from './activity.ts';
import { sweepWithoutPodList } from './owned-records.ts';
import { onPossibleLoss } from './losses.ts';
import type { Parts } from './parts.ts';
import type { PoolReconciler } from './pools.ts';

const KEY = 'all';
/** Lets the deletions of one command become one sweep. */
const GATHER_MS = 500;

const POD_LIST_PATIENCE_MS = 500;

/** The net under the triggers, and the only place that compares pools with each other and with all pods. */
export function startSweeps(parts: Parts, pools: PoolReconciler): void {
  const { context, view, activity } = parts;
  const { api, flags } = context;
  let latestMs = api.clock.now();

  const queue = context.queue('sweep', async () => {
    latestMs = Math.min(latestMs, api.clock.now() + Math.min(PATIENCE_MS, flags.reconcileIntervalMs));
    const waitMs = activity.waitMs(undefined, latestMs);
    if (waitMs > 0) {
      queue.add(KEY, waitMs);
      return;
    }
    latestMs = Infinity;
    const wasReady = view.snapshot() !== undefined;
    try {
      await (view.pods.state === 'loading' ? sweepWithoutPodList(parts) : sweep(parts, pools));
    } finally {
      queue.add(KEY, wasReady ? flags.reconcileIntervalMs : Math.min(QUIET_MS, flags.reconcileIntervalMs));
    }
  });
  queue.add(KEY, view.pods.state === 'loading' ? POD_LIST_PATIENCE_MS : 0);
  void view.pods.synced.then(() => {
    latestMs = 0;
    queue.add(KEY);
  });
  onPossibleLoss(view, () => {
    latestMs = Math.min(latestMs, api.clock.now() + GATHER_MS);
    queue.add(KEY, GATHER_MS);
  });
}

async function sweep(
  { context, view, rules, metrics, reporter }: Parts,
  pools: PoolReconciler,
): Promise<void> {
  const { api } = context;
  // Taken before the pools are read, so that the reservation of an ADD under way does not seem to be alone.
  const reservations = new Map(view.reservations.entries());
  await view.copies.refresh();
  const snapshot = view.snapshot();
  if (!snapshot) return;
  const nowMs = api.clock.now();
  rules.grace.expire(nowMs);
  const seen = { ...snapshot, reservations };
  const index = indexAllocations(seen, { foreign: false });
  const { findings, across } = audit(seen, rules, nowMs, index);

  const byKind = Map.groupBy(findings, ({ kind }) => kind);
  for (const kind of KINDS) metrics.findings.set({ kind }, byKind.get(kind)?.length ?? 0);
  const duplicates = Map.groupBy(
    findings.flatMap((each) =>
      each.kind === 'duplicate' ? each.poolNames.map((poolName) => ({ ...each, poolName })) : [],
    ),
    ({ namespace, poolName: name }) => keyOf({ namespace, name }),
  );
  const unavailable = new Map(
    spacesIn(snapshot, index.pools).map((each) => [keyOf(each.pool), each.unavailable]),
  );
  for (const key of pools.keys()) {
    pools.setSwept(key, { duplicates: duplicates.get(key) ?? [], unavailable: unavailable.get(key) ?? [] });
    pools.lookSoon(key);
  }
  metrics.measureNetworks(snapshot, index.pools);
  reporter.warn(across);
  // The rest of what is wrong within one pool is for its own queue, which waits for a quiet moment.
  const lost = findings.filter(({ kind }) => kind === 'missing-reservation');
  const due = [...across, ...lost].filter((each) => isDue(each, nowMs));
  const outcomes = await repair(api, due, rules);
  metrics.lastSweep.setToCurrentTime();
  reporter.outcomes(outcomes);
}
