import { inParallel } from '../../lib/concurrency.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { openStore } from '../../lib/store/open.ts';
import { messageOf } from '../../lib/unknown.ts';
import type { Session } from '../session.ts';
import type { Planner } from './plan.ts';
import { type Step, STEP_KINDS, type Write } from './step.ts';

/** A write that loses to an ADD or to the operator is decided again in the next pass. */
const PASSES = 4;
/** Their changes to one pool share a write. */
const AT_ONCE = 128;

/** What has become of a step. */
export interface Outcome extends Pick<Step, 'kind' | 'name' | 'pool' | 'owner' | 'reason'> {
  readonly result: Step['result'] | 'restored' | 'failed';
}

export const outcomeOf = ({ kind, name, pool, owner, result, reason }: Step): Outcome => ({
  kind,
  name,
  pool,
  owner,
  result,
  reason,
});

/**
 * Writes what is missing among the `agreed` keys, and plans again until nothing is left to do. The outcomes are those
 * of that last plan, so they say what the cluster holds, and not what was sent.
 */
export async function merge(
  session: Session,
  planner: Planner,
  first: readonly Step[],
  agreed: ReadonlySet<string>,
): Promise<Outcome[]> {
  const caveats = new Map<string, string | undefined>();
  const refusals = new Map<string, string>();
  const writeOf = (step: Step): Write | undefined =>
    refusals.has(step.key)
      ? undefined
      : step.result === 'missing' && agreed.has(step.key)
        ? step.write
        : step.undo;
  let steps = first;
  for (let pass = 1; pass <= PASSES && steps.some(writeOf); pass++) {
    for (const step of steps.filter(writeOf)) caveats.set(step.key, caveats.get(step.key) ?? step.reason);
    for (const [key, reason] of await carryOut(session, steps, writeOf)) refusals.set(key, reason);
    steps = await planner(new Set(caveats.keys()));
  }
  return steps.map((step): Outcome => {
    const { key, result } = step;
    if (result === 'present' && caveats.has(key))
      return { ...outcomeOf(step), result: 'restored', reason: caveats.get(key) };
    if (result !== 'missing' && !step.undo) return outcomeOf(step);
    return {
      ...outcomeOf(step),
      result: 'failed',
      reason: refusals.get(key) ?? 'it changed during the restore',
    };
  });
}

/** Gives, by key, why the server refused an object. Any other error would meet all the rest too, and ends the run. */
async function carryOut(
  { api, namespace, terminal }: Session,
  steps: readonly Step[],
  writeOf: (step: Step) => Write | undefined,
): Promise<Map<string, string>> {
  const store = openStore(api, namespace);
  const due = steps.filter(writeOf);
  const refusals = new Map<string, string>();
  let [done, stopped] = [0, false];
  async function attempt(step: Step): Promise<void> {
    if (stopped) return;
    terminal.progress(`Written ${done} of ${due.length}`);
    try {
      await writeOf(step)?.(store);
    } catch (error) {
      if (isApiError(error, 'rejected', 'too-large', 'no-such-kind')) refusals.set(step.key, error.message);
      else {
        stopped = true;
        throw new Error(`the restore is not finished, and can be run again: ${messageOf(error)}`, {
          cause: error,
        });
      }
    }
    done++;
  }
  for (const kind of STEP_KINDS)
    await inParallel(
      due.filter((step) => step.kind === kind),
      AT_ONCE,
      attempt,
    );
  return refusals;
}
