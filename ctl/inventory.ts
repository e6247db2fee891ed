import { audit } from '../lib/cleanup/audit.ts';
import type { Finding } from '../lib/cleanup/finding.ts';
import { type Ledger, ledgerOf } from '../lib/cleanup/ledger.ts';
import { Memory } from '../lib/cleanup/memory.ts';
import { type Snapshot, takeSnapshot } from '../lib/cleanup/snapshot.ts';
import { DEFAULT_POLICY, type Rules } from '../lib/cleanup/verdict.ts';
import { Api } from '../lib/kube/api.ts';
import type { Session } from './session.ts';

/** A namespace's records, every pod, and what the operator's rules make of them. */
export interface Inventory {
  readonly snapshot: Snapshot;
  readonly ledger: Ledger;
  readonly findings: readonly Finding[];
  readonly rules: Rules;
  readonly nowMs: number;
}

export async function takeInventory({ api, transport, terminal, namespace }: Session): Promise<Inventory> {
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
  const snapshot = await takeSnapshot(reporting, namespace);
  const [rules, nowMs] = [{ policy: DEFAULT_POLICY, memory: new Memory() }, api.clock.now()];
  const { pools, findings } = audit(snapshot, rules, nowMs);
  // An address whose rest is over is free already: the next ADD takes it.
  const faults = findings.filter((each) => !('reason' in each && each.reason === 'rested'));
  return { snapshot, ledger: ledgerOf(pools, snapshot), findings: faults, rules, nowMs };
}
