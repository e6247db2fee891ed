import { periodsOf, readHistory } from '../../lib/history/stored.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { shortDuration } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import { flagOf, type Workload } from '../workloads.ts';
import { APPLY_CRDS } from './crds.ts';
import { type Finding, note, ok } from './finding.ts';

const BEHIND_MS = 120_000;

/** Only notes: addresses are given and freed without it. */
export async function checkHistory(
  { api, namespace }: Session,
  workloads: readonly Workload[],
): Promise<Finding[]> {
  const operators = workloads.filter(({ role, origin }) => role === 'operator' && origin === 'ours');
  if (operators.every((each) => flagOf(each, 'history-size') === '0')) return [];
  const stored = await readHistory(api, namespace, () => undefined).catch((failure: unknown) => {
    if (!isApiError(failure, 'no-such-kind')) throw failure;
  });
  if (!stored) return [note('The AddressHistory CRD is missing, so history is only logged', APPLY_CRDS)];
  const remedy = 'Look for "cannot keep history" in the leader\'s log';
  const periods = periodsOf(stored);
  const [first, last] = [periods[0], periods.at(-1)];
  if (!first || !last) return [note('None is stored', remedy)];
  const ago = (time: string): number => api.clock.now() - Date.parse(time);
  if (stored.parts.at(-1)?.spec.leaseNamespace && ago(last.until) > BEHIND_MS)
    return [note(`It ends ${shortDuration(ago(last.until))} ago`, remedy)];
  if (!stored.completeSince)
    return [
      note(
        'It lacks some owners: a part is missing, or it is too small',
        'Raise operator.historySizeMiB in the chart',
      ),
    ];
  return [ok(`It goes back ${shortDuration(ago(first.from))}`)];
}
