import type { Rules } from '../../../lib/cleanup/verdict.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { Activity } from './activity.ts';
import type { CleanupMetrics } from './metrics.ts';
import type { Reporter } from './reporter.ts';
import type { View } from './view.ts';

/** What the pool reconciler, the triggers and the sweep share. */
export interface Parts {
  readonly context: OperatorContext;
  readonly view: View;
  readonly rules: Rules;
  readonly activity: Activity;
  readonly metrics: CleanupMetrics;
  readonly reporter: Reporter;
}
