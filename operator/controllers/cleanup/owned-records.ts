// Two ways to free what dead owners hold without an audit of everything.
import { judgeOnce } from '../../../lib/cleanup/audit-pool.ts';
import { Evidence } from '../../../lib/cleanup/evidence.ts';
import { repair } from '../../../lib/cleanup/repair.ts';
import { inParallel } from '../../../lib/concurrency.ts';
import type { PodFacts } from '../../../lib/inventory/facts.ts';
import type { Snapshot } from '../../../lib/inventory/snapshot.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { allocationsIn, listPools } from '../../../lib/store/listing.ts';
import type { Parts } from './parts.ts';

/** With more addresses than this, the list of pods is the quicker way. */
const MOST_PODS_READ = 2000;
const READS_AT_ONCE = 16;

/** Repairs what is plain at once. A doubt is left to the look at the pool, which keeps its wait. */
export async function repairNow(
  { context, rules, reporter }: Parts,
  allocations: readonly Allocation[],
  snapshot: Snapshot,
) {
  const nowMs = context.api.clock.now();
  const findings = allocations.flatMap((each) => judgeOnce(each, snapshot, rules, nowMs) ?? []);
  reporter.outcomes(await repair(context.api, findings, rules));
}

/** In a large cluster the first list of pods takes long. Meanwhile the pods that have addresses are read one by one. */
export async function sweepWithoutPodList(parts: Parts): Promise<void> {
  const { context, view } = parts;
  if (view.reservations.keys().drop(MOST_PODS_READ).some(Boolean)) return;
  await view.copies.refresh();
  const pods = new Map<string, PodFacts>();
  const snapshot = view.snapshot(pods);
  const all = snapshot ? listPools(snapshot).flatMap(allocationsIn) : [];
  const attached = all.filter(({ owner }) => owner.kind === 'sandbox').slice(0, MOST_PODS_READ);
  const evidence = new Evidence(context.api);
  await inParallel(attached, READS_AT_ONCE, async ({ owner }) => {
    if (owner.kind !== 'sandbox' || !owner.pod || view.pods.state !== 'loading') return;
    const pod = view.pods.get(owner.ref) ?? (await evidence.pod(owner.pod));
    if (pod) pods.set(owner.ref, pod);
  });
  if (snapshot && view.pods.state === 'loading') await repairNow(parts, attached, snapshot);
}
