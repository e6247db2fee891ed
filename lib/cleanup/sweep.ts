import type { Api } from '../kube/api.ts';
import { audit } from './audit.ts';
import { type Finding, isRoutine } from './finding.ts';
import { type Outcome, repair } from './repair.ts';
import { takeSnapshot } from './snapshot.ts';
import type { Rules } from './verdict.ts';

/**
 * One pass over a namespace's records: list, audit, repair. `chosen` picks what to repair, by default what the
 * operator does. Keep `rules.memory` from pass to pass, or no five-minute wait ever ends.
 */
export async function sweep(
  api: Api,
  namespace: string,
  rules: Rules,
  chosen: (finding: Finding) => boolean = isRoutine,
): Promise<Outcome[]> {
  const { findings } = audit(await takeSnapshot(api, namespace), rules, api.clock.now());
  const left = findings
    .filter((each) => !chosen(each))
    .map((finding): Outcome => ({ finding, result: 'left' }));
  return [...(await repair(api, findings.filter(chosen), rules)), ...left];
}
