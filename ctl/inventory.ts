import { type Audit, audit } from '../lib/cleanup/audit.ts';
import { GraceTracker } from '../lib/cleanup/grace.ts';
import { DEFAULT_POLICY, type Rules } from '../lib/cleanup/verdict.ts';
import type { Focus } from '../lib/inventory/related-pods.ts';
import { type Snapshot, takeSnapshot } from '../lib/inventory/snapshot.ts';
import { Api } from '../lib/kube/api.ts';
import type { Session } from './session.ts';

/** A namespace's records, the pods that may have to do with them, and what the operator's rules make of them. */
export interface Inventory extends Audit {
  readonly snapshot: Snapshot & { readonly podCount: number };
  readonly rules: Rules;
  readonly nowMs: number;
}

export async function takeInventory(
  { api, transport, terminal, namespace }: Session,
  focus?: Focus,
): Promise<Inventory> {
  const pages = new Map<string, number>();
  const reporting = new Api(
    (request) => {
      const plural = /([^/?]+)\?/.exec(request.path)?.[1] ?? '';
      const page = (pages.get(plural) ?? 0) + 1;
      pages.set(plural, page);
      terminal.progress(`Reading ${plural}, page ${page}`);
      return transport(request);
    },
    api.clock,
    api.budget,
  );
  const snapshot = await takeSnapshot(reporting, namespace, focus);
  const [rules, nowMs] = [{ policy: DEFAULT_POLICY, grace: new GraceTracker() }, api.clock.now()];
  const audited = audit(snapshot, rules, nowMs);
  // An address whose cooldown is over is free already: the next ADD takes it.
  const faults = audited.findings.filter((each) => !('reason' in each && each.reason === 'rested'));
  return { ...audited, snapshot, findings: faults, rules, nowMs };
}
