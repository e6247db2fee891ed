import { inParallel } from '../concurrency.ts';
import { testimonyFor } from '../inventory/reported-addresses.ts';
import type { Api } from '../kube/api.ts';
import type { Allocation } from '../store/allocation.ts';
import { openStore } from '../store/open.ts';
import { isMadeUp, sameOwner } from '../store/owner.ts';
import { type AddressState, SLOW_RELEASE_MS, type Store } from '../store/store.ts';
import { graceKey } from './audit-pool.ts';
import { Evidence } from './evidence.ts';
import { type Finding, isDue, isLostRecord, type LostRecord } from './finding.ts';
import { judgeRemnant, remnantGraceKey } from './remnants.ts';
import { judge, type Rules, subjectOf, type Verdict } from './verdict.ts';

/** Repairs under way at once. Their changes to one pool share a write. */
const AT_ONCE = 128;
/** The next audit finds a failed repair again, so one stubborn request need not hold up the rest. */
const ATTEMPTS = 4;

export interface Outcome {
  readonly finding: Finding;
  /** `left`: it is not due, is only ever reported, or fresh reads did not bear it out. */
  readonly result: 'repaired' | 'left' | 'failed';
  readonly error?: unknown;
}

/** Acts on each finding that uncached reads prove again. It never rejects: one failure does not stop the rest. */
export async function repair(api: Api, findings: readonly Finding[], rules: Rules): Promise<Outcome[]> {
  const evidence = new Evidence(api);
  const stores = new Map<string, Store>();
  const releasesOverMs = api.clock.now() + SLOW_RELEASE_MS;
  return inParallel(findings, AT_ONCE, async (finding): Promise<Outcome> => {
    const store = stores.get(finding.namespace) ?? openStore(api, finding.namespace);
    stores.set(finding.namespace, store);
    try {
      if (isLostRecord(finding)) await api.clock.sleep(Math.max(0, releasesOverMs - api.clock.now()));
      const hurried = store.within({ attempts: ATTEMPTS, ...api.budget });
      const acted = isDue(finding, api.clock.now()) && (await repairOne(hurried, evidence, finding, rules));
      return { finding, result: acted ? 'repaired' : 'left' };
    } catch (error) {
      return { finding, result: 'failed', error };
    }
  });
}

async function repairOne(store: Store, evidence: Evidence, finding: Finding, rules: Rules): Promise<boolean> {
  const judgeAgain = async (allocation: Allocation): Promise<Verdict> => {
    const owners = await evidence.owners({ owner: allocation.owner });
    return judge(subjectOf(allocation), owners, rules, store.api.clock.now());
  };
  switch (finding.kind) {
    case 'orphan':
    case 'expired-hold': {
      const { pool, address, owner } = finding.allocation;
      const confirm = async (now: Allocation): Promise<boolean> => {
        const verdict = await judgeAgain(now);
        return verdict.kind === 'free' && hasLasted(finding, verdict.doubt && graceKey(now, verdict.doubt));
      };
      const policy = { sticky: finding.sticky ?? false, reuseDelayMs: 0 };
      return store.release({ pool, target: { kind: 'allocation', address, owner }, policy, confirm });
    }
    case 'stale-policy': {
      // If this is wrong, the address becomes a hold that no StatefulSet wants, and the next audit ends it.
      if (finding.sticky) return store.makeSticky(finding.allocation);
      const verdict = await judgeAgain(finding.allocation);
      return verdict.kind === 'transfer' && store.transfer(finding.allocation, verdict.to);
    }
    case 'missing-reservation':
    case 'missing-entry':
      return restoreRecord(store, evidence, finding);
    case 'lone-reservation':
      return store.removeRemnant(finding.remnant, async (now, others) => {
        const verdict = judgeRemnant(now, others, await evidence.owners(now), rules, store.api.clock.now());
        return (
          verdict !== undefined && hasLasted(finding, verdict.doubt && remnantGraceKey(now, verdict.doubt))
        );
      });
    default:
      return false;
  }
}

/** Whether the doubt that remains, if any, is the one that has waited out its grace period. */
const hasLasted = ({ gracePeriod }: Finding, key: string | undefined): boolean =>
  key === undefined || key === gracePeriod?.key;

/** It takes an address from nobody: at worst it keeps one until its pod goes. */
async function restoreRecord(store: Store, evidence: Evidence, finding: LostRecord): Promise<boolean> {
  const { kind, pool, address, owner, details, witness } = finding;
  // Its container was copied from a remnant. A DEL removes that, and a watch may show the entry's removal first.
  const needsRemnant = owner.kind === 'sandbox' && !isMadeUp(owner);
  const confirm = async ({ allocation, rival, hasRemnant }: AddressState) => {
    const isAsFound =
      kind === 'missing-entry'
        ? (!allocation || allocation.state === 'cooling') && (hasRemnant === true || !needsRemnant)
        : allocation && sameOwner(allocation.owner, owner) && !allocation.exclusive;
    const isBorneOut = isAsFound && !rival && testimonyFor(await evidence.again(witness), owner, address);
    return isBorneOut ? undefined : ({ kind: 'ended' } as const);
  };
  return (await store.restore({ pool, address, owner, details, confirm })).kind === 'restored';
}
