import { formatAddress } from '../address/address.ts';
import type { Network } from '../config/network.ts';
import { usesClaim } from '../inventory/facts.ts';
import { networksOfPool, networksOfWitness, rangesIn } from '../inventory/networks.ts';
import { detailsFrom, testimonyFor, type Witness } from '../inventory/reported-addresses.ts';
import type { Snapshot } from '../inventory/snapshot.ts';
import { keyOf, type Named } from '../records/names.ts';
import type { Allocation } from '../store/allocation.ts';
import { allocationsIn, type Pool } from '../store/listing.ts';
import { describeOwner } from '../store/owner-ref.ts';
import { type Owner, ownerKey } from '../store/owner.ts';
import { type Finding, REASONS } from './finding.ts';
import { becameSticky } from './late-sticky.ts';
import { judge, type Rules, subjectOf, type Verdict } from './verdict.ts';

export type Verdicts = ReadonlyMap<Allocation, Verdict>;

export interface PoolAudit {
  readonly verdicts: Verdicts;
  readonly findings: readonly Finding[];
}

export const graceKey = ({ address, owner }: Allocation, doubt: string): string =>
  `${address.value} ${ownerKey(owner)} ${doubt}`;

const malformed = ({ namespace, name: poolName }: Named, message: string): Finding => ({
  kind: 'malformed',
  namespace,
  poolName,
  message,
});

export const unreadablePool = (pool: Named): Finding =>
  malformed(pool, `pool ${pool.name} has no readable spec.range`);

/** Judges each allocation of one pool. It changes nothing but the waits in `rules.grace`. */
export function auditPool(pool: Pool, snapshot: Snapshot, rules: Rules, nowMs: number): PoolAudit {
  const networks = networksOfPool(snapshot, pool.ref);
  const stickyNetworks = networks.filter((network) => network.sticky);
  const verdicts = new Map<Allocation, Verdict>();
  const findings = pool.problems.map((problem) => malformed(pool, problem));
  for (const allocation of allocationsIn(pool)) {
    const verdict = judge(subjectOf(allocation), snapshot, rules, nowMs);
    const finding = findingFor(
      allocation,
      verdict,
      becameSticky(allocation, stickyNetworks, snapshot),
      rules,
      nowMs,
    );
    verdicts.set(allocation, verdict);
    if (finding) findings.push(finding);
  }
  const all = [...findings, ...unprotected(verdicts, networks, snapshot)];
  rules.grace.note(keyOf(pool), all);
  return { verdicts, findings: all };
}

/** What can be repaired of one allocation without a wait. */
export function judgeOnce(
  allocation: Allocation,
  snapshot: Snapshot,
  rules: Rules,
  nowMs: number,
): Finding | undefined {
  const verdict = judge(subjectOf(allocation), snapshot, rules, nowMs);
  if (verdict.kind !== 'transfer' && (verdict.kind !== 'free' || verdict.doubt)) return undefined;
  const stickyNetworks = networksOfPool(snapshot, allocation.pool).filter((network) => network.sticky);
  return findingFor(allocation, verdict, becameSticky(allocation, stickyNetworks, snapshot), rules, nowMs);
}

function about({ namespace, pool, address, owner }: Allocation, problem: string) {
  const message = `${formatAddress(address)} in pool ${pool.name} is held for ${describeOwner(owner.ref, owner.ifName)}, but ${problem}`;
  return { namespace, poolName: pool.name, address, podref: owner.ref, message };
}

function findingFor(
  allocation: Allocation,
  verdict: Verdict,
  sticky: boolean,
  { grace }: Rules,
  nowMs: number,
): Finding | undefined {
  const saying = (problem: string) => ({ ...about(allocation, problem), allocation });
  switch (verdict.kind) {
    case 'keep':
      return sticky
        ? { kind: 'stale-policy', sticky, ...saying('its network has become sticky') }
        : undefined;
    case 'unreadable':
      return { kind: 'malformed', ...saying('that names no pod, so only its DEL frees it') };
    case 'transfer':
      return { kind: 'stale-policy', ...saying("the claim's reclaim policy has changed") };
    case 'free': {
      const { reason, doubt } = verdict;
      const { namespace, pool, owner } = allocation;
      const scope = keyOf({ namespace, name: pool.name });
      const gracePeriod = doubt
        ? grace.periodFor(scope, graceKey(allocation, doubt), owner.ref, nowMs)
        : undefined;
      const kind = owner.kind === 'sandbox' ? 'orphan' : 'expired-hold';
      return { kind, reason, gracePeriod, sticky, ...saying(REASONS[reason]) };
    }
  }
}

/** Allocations in use that should be exclusive, and are not. */
function unprotected(verdicts: Verdicts, networks: readonly Network[], snapshot: Snapshot): Finding[] {
  const open = [...verdicts.keys().filter(({ exclusive }) => !exclusive)];
  // Where no definition says whether the pool's networks want that, its other allocations do.
  const wishes =
    networks.length > 0 ? networks.map((each) => each.reservations) : [open.length < verdicts.size];
  if (!wishes.includes(true)) return [];

  return open.flatMap((allocation): Finding[] => {
    const { pool, address, owner, rival } = allocation;
    if ((rival && rival.kind !== 'nobody') || verdicts.get(allocation)?.kind !== 'keep') return [];
    const [testimony] = witnessesFor(owner, snapshot).flatMap(
      (each) => testimonyFor(each, owner, address) ?? [],
    );
    if (!testimony) return [];
    const network = networksOfWitness(snapshot, testimony).find((each) => rangesIn(each, pool).length > 0);
    if (!(network?.reservations ?? wishes.every(Boolean))) return [];
    const details = detailsFrom(testimony, owner, network ?? networks[0]);
    const common = { ...about(allocation, 'it has no reservation'), allocation };
    return [{ kind: 'missing-reservation', pool, owner, details, witness: testimony.witness, ...common }];
  });
}

function witnessesFor(owner: Owner, { pods, claims }: Snapshot): (Witness | undefined)[] {
  if (owner.kind !== 'claim') return owner.kind === 'sandbox' ? [pods.get(owner.ref)] : [];
  const users = Iterator.from(pods.values()).filter((pod) => usesClaim(pod, owner.claim));
  return [claims?.get(keyOf(owner.claim)), ...users];
}
