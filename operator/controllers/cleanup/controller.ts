import { Memory } from '../../../lib/cleanup/memory.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { Activity } from './activity.ts';
import { cleanupMetrics } from './metrics.ts';
import { PoolReconciler } from './pools.ts';
import { Reporter } from './reporter.ts';
import { startSweeps } from './sweeps.ts';
import { watchOwners } from './triggers.ts';
import { View } from './view.ts';

/** Frees what dead owners hold, restores lost records, and reports on pools and reservations. */
export async function startCleanup(context: OperatorContext): Promise<void> {
  const view = new View(context);
  const metrics = cleanupMetrics(context.registry);
  const parts = {
    context,
    view,
    metrics,
    rules: { policy: context.flags, memory: new Memory() },
    activity: new Activity(context.api.clock),
    reporter: new Reporter(context, view, metrics),
  };
  await view.settled();
  const pools = new PoolReconciler(parts);
  watchOwners(parts, pools);
  startSweeps(parts, pools);
}
