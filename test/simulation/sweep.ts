import { audit } from '../../lib/cleanup/audit.ts';
import { type Outcome, repair } from '../../lib/cleanup/repair.ts';
import type { Rules } from '../../lib/cleanup/verdict.ts';
import { takeSnapshot } from '../../lib/inventory/snapshot.ts';
import type { Api } from '../../lib/kube/api.ts';

/**
 * One pass over a namespace's records: list, audit, repair. Keep `rules.grace` from pass to pass, or no five-minute
 * wait ever ends.
 */
export async function sweep(api: Api, namespace: string, rules: Rules): Promise<Outcome[]> {
  const { findings } = audit(await takeSnapshot(api, namespace), rules, api.clock.now());
  return repair(api, findings, rules);
}
