import { isResting } from '../allocation/choose.ts';
import { formatAddress } from '../address/address.ts';
import type { Network } from '../config/network.ts';
import { type Holding, holdingOf } from '../ipam/release.ts';
import { holdOf, isHold } from '../records/hold.ts';
import { describeOwner, ownerOf } from '../records/owner.ts';
import type { Entry, PoolRef } from '../records/pool.ts';
import { keyOf } from './facts.ts';
import { type Finding, REASONS } from './finding.ts';
import { becameSticky } from './late-sticky.ts';
import { identifyPool, networksOf, networksOfPool, rangesIn, reservationsAt } from './pool-identity.ts';
import { factsFrom, testimonyFor, type Witness } from './sightings.ts';
import type { Snapshot, StoredPool } from './snapshot.ts';
import { judge, type Rules, subjectOf, usesClaim, type Verdict } from './verdict.ts';

export interface Judged extends Holding {
  readonly verdict: Verdict;
}

export interface PoolAudit extends StoredPool {
  /** Undefined when the pool's range cannot be read. */
  readonly ref?: PoolRef;
  readonly holdings: readonly Judged[];
  readonly findings: readonly Finding[];
}

export const doubtKey = ({ key, id, podref }: Entry, doubt: string): string =>
  `${key} ${id} ${podref} ${doubt}`;

/** Judges each entry of one pool. It changes nothing but the waits in `rules.memory`. */
export function auditPool(stored: StoredPool, snapshot: Snapshot, rules: Rules, nowMs: number): PoolAudit {
  const { namespace, name: poolName, content } = stored;
  const malformed = (message: string): Finding => ({ kind: 'malformed', namespace, poolName, message });
  if (!content)
    return { ...stored, holdings: [], findings: [malformed(`pool ${poolName} has no readable spec.range`)] };

  const ref = identifyPool(content, snapshot);
  const holdings = Array.from(content.entries.values(), (entry): Judged => {
    const all = reservationsAt(snapshot, namespace, ref.networkName, entry.address);
    const holding = holdingOf(poolName, entry, all);
    return { ...holding, verdict: judge(subjectOf(entry, holding.reservations), snapshot, rules, nowMs) };
  });
  const sticky = networksOfPool(snapshot, ref).filter((network) => network.sticky);
  const findings = [
    ...content.problems.map(malformed),
    ...holdings.flatMap(
      (holding) =>
        findingFor(stored, ref, holding, becameSticky(holding, sticky, snapshot), rules, nowMs) ?? [],
    ),
    ...missingReservations(namespace, ref, holdings, snapshot),
  ];
  rules.memory.note(keyOf(stored), findings);
  return { namespace, name: poolName, content, ref, holdings, findings };
}

function about(namespace: string, pool: PoolRef, entry: Entry, problem: string) {
  const { address, podref } = entry;
  const message = `${formatAddress(address)} in pool ${pool.name} is held for ${describeOwner(podref, entry.ifname)}, but ${problem}`;
  return { namespace, pool, poolName: pool.name, entry, address, podref, message };
}

function findingFor(
  stored: StoredPool,
  pool: PoolRef,
  { entry, verdict }: Judged,
  sticky: boolean,
  { memory }: Rules,
  nowMs: number,
): Finding | undefined {
  const saying = (problem: string) => about(stored.namespace, pool, entry, problem);
  switch (verdict.kind) {
    case 'keep':
      return sticky
        ? { kind: 'stale-policy', sticky, ...saying('its network has become sticky') }
        : undefined;
    case 'unreadable':
      return { kind: 'malformed', ...saying('that names no pod, so only its DEL frees it') };
    case 'rewrite':
      return { kind: 'stale-policy', ...saying("the claim's reclaim policy has changed") };
    case 'free': {
      const { reason } = verdict;
      const key = verdict.doubt === undefined ? undefined : doubtKey(entry, verdict.doubt);
      const doubt = key === undefined ? undefined : memory.doubt(keyOf(stored), key, entry.podref, nowMs);
      return {
        kind: isHold(entry.id) ? 'expired-hold' : 'orphan',
        reason,
        doubt,
        sticky,
        ...saying(REASONS[reason]),
      };
    }
  }
}

function missingReservations(
  namespace: string,
  pool: PoolRef,
  holdings: readonly Judged[],
  snapshot: Snapshot,
): Finding[] {
  const bare = holdings.filter(({ entry, reservations }) =>
    reservations.every((each) => each.restingUntilMs !== undefined && !isResting(entry)),
  );
  if (bare.length === 0) return [];
  const networks = networksOfPool(snapshot, pool);
  if (networks.length > 0 && networks.every(({ reservations }) => !reservations)) return [];
  // Where no definition says whether the pool's networks use reservations, its other entries do.
  const usual =
    networks.length > 0 ? networks.every((each) => each.reservations) : bare.length < holdings.length;
  if (networks.length === 0 && !usual) return [];

  return bare.flatMap(({ entry, verdict }): Finding[] => {
    const others = reservationsAt(snapshot, namespace, pool.networkName, entry.address);
    if (others.some((each) => each.restingUntilMs === undefined) || verdict.kind !== 'keep') return [];
    const [testimony] = candidates(entry, snapshot).flatMap(
      (witness) => testimonyFor(witness, entry, entry.address) ?? [],
    );
    if (!testimony) return [];
    const isOfPool = (each: Network): boolean => rangesIn(each, pool).length > 0;
    const network = networksOf(snapshot, testimony).find(isOfPool);
    if (!(network?.reservations ?? usual)) return [];
    const facts = factsFrom(testimony, entry, network ?? networks[0]);
    const common = about(namespace, pool, entry, 'it has no reservation');
    return [{ kind: 'missing-reservation', witness: testimony.witness, facts, ...common }];
  });
}

/** Those who could vouch for an entry. */
function candidates({ id, podref }: Entry, { pods, claims }: Snapshot): (Witness | undefined)[] {
  const owner = ownerOf(podref);
  if (owner && holdOf(id)?.kind === 'claim')
    return [
      claims?.get(keyOf(owner)),
      ...Iterator.from(pods.values()).filter((pod) => usesClaim(pod, owner)),
    ];
  return isHold(id) ? [] : [pods.get(podref)];
}
