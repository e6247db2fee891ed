import { GraceTracker } from '../../../lib/cleanup/grace.ts';
import { defineController } from '../../runtime/controller.ts';
import { Activity } from './activity.ts';
import { cleanupMetrics } from './metrics.ts';
import { PoolReconciler } from './pools.ts';
import { Reporter } from './reporter.ts';
import { startSweeps } from './sweeps.ts';
import { watchOwners } from './triggers.ts';
import { View, VIEW_CACHES } from './view.ts';

/** Frees what dead owners hold, restores lost records, and reports on pools and reservations. */
export const cleanup = defineController({
  name: 'cleanup',
  caches: VIEW_CACHES,
  startsWithout: ['pods'],
  start(context, caches) {
    const view = new View(context, caches);
    const metrics = cleanupMetrics(context.metrics);
    const parts = {
      context,
      view,
      metrics,
      rules: { policy: context.flags, grace: new GraceTracker() },
      activity: new Activity(context.api.clock),
      reporter: new Reporter(context, view, metrics),
    };
    const pools = new PoolReconciler(parts);
    watchOwners(parts, pools);
    startSweeps(parts, pools);
  },
});
