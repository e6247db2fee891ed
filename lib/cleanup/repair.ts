import { release, SLOW_RELEASE_MS } from '../ipam/release.ts';
import { deleteReservation } from '../ipam/reservations.ts';
import { Store } from '../ipam/store.ts';
import type { Api } from '../kube/api.ts';
import { holdId } from '../records/hold.ts';
import { RESERVATIONS } from '../records/kinds.ts';
import { type Entry, type Pool, sameHolder } from '../records/pool.ts';
import { belongsTo, readReservation } from '../records/reservation.ts';
import { doubtKey } from './audit-pool.ts';
import { Evidence } from './evidence.ts';
import { type Finding, isDue, type LoneReservation, type Orphan, type StalePolicy } from './finding.ts';
import { makeSticky } from './late-sticky.ts';
import { isFor, judgeLone, loneDoubtKey } from './lone-reservations.ts';
import { restoreEntry, restoreReservation } from './restore.ts';
import { judge, type Rules, subjectOf } from './verdict.ts';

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
  const outcomes = new Array<Outcome>(findings.length);
  const queue = findings.entries();
  const releasesOverMs = api.clock.now() + SLOW_RELEASE_MS;
  const work = async (): Promise<void> => {
    for (const [index, finding] of queue) {
      const store = stores.get(finding.namespace) ?? Store.open(api, finding.namespace);
      stores.set(finding.namespace, store);
      try {
        if (finding.kind === 'missing-reservation' || finding.kind === 'missing-entry')
          await api.clock.sleep(Math.max(0, releasesOverMs - api.clock.now()));
        const hurried = store.within({ attempts: ATTEMPTS, ...api.budget });
        const acted = isDue(finding, api.clock.now()) && (await repairOne(hurried, evidence, finding, rules));
        outcomes[index] = { finding, result: acted ? 'repaired' : 'left' };
      } catch (error) {
        outcomes[index] = { finding, result: 'failed', error };
      }
    }
  };
  await Promise.all(findings.slice(0, AT_ONCE).map(work));
  return outcomes;
}

function repairOne(store: Store, evidence: Evidence, finding: Finding, rules: Rules): Promise<boolean> {
  switch (finding.kind) {
    case 'orphan':
    case 'expired-hold':
      return free(store, evidence, finding, rules);
    case 'stale-policy':
      return finding.sticky ? makeSticky(store, finding) : copyPolicy(store, evidence, finding, rules);
    case 'missing-reservation':
      return restoreReservation(store, evidence, finding);
    case 'missing-entry':
      return restoreEntry(store, evidence, finding);
    case 'lone-reservation':
      return removeLone(store, evidence, finding, rules);
    default:
      return Promise.resolve(false);
  }
}

const isSame = (a: Entry, b: Entry): boolean => a.address.value === b.address.value && sameHolder(a, b);

async function free(
  store: Store,
  evidence: Evidence,
  { pool, entry, doubt, sticky = false }: Orphan,
  rules: Rules,
) {
  const released = await release(store, {
    pool,
    expected: [entry.address],
    matches: (each) => isSame(each, entry),
    afterlife: { sticky, reuseDelayMs: 0 },
    async approve({ reservations }) {
      const owners = await evidence.owners(entry);
      const verdict = judge(subjectOf(entry, reservations), owners, rules, store.api.clock.now());
      if (verdict.kind !== 'free') return false;
      return verdict.doubt === undefined || doubtKey(entry, verdict.doubt) === doubt?.key;
    },
  });
  return released.length > 0;
}

async function copyPolicy(store: Store, evidence: Evidence, { pool, entry }: StalePolicy, rules: Rules) {
  const verdict = judge(subjectOf(entry, []), await evidence.owners(entry), rules, store.api.clock.now());
  if (verdict.kind !== 'rewrite') return false;
  return store.changePool(pool, (draft) => {
    const current = draft?.entries.get(entry.address.value);
    if (!draft || !current || !isSame(current, entry)) return false;
    draft.put(entry.address, { ...entry, id: holdId(verdict.hold) });
    return true;
  });
}

/** An ADD writes its entry and then the reservation. So either the pools show the entry, or the delete fails. */
async function removeLone(store: Store, evidence: Evidence, finding: LoneReservation, rules: Rules) {
  const { api, namespace } = store;
  const { name, uid } = finding.reservation.object.metadata;
  const object = await api.get(RESERVATIONS, namespace, name);
  const reservation = object && readReservation(object);
  if (!reservation || object.metadata.uid !== uid || !sameHolder(reservation, finding.reservation))
    return false;

  const stored = [...(await evidence.pools(namespace)).values()];
  // A pool that cannot be read may hold anything.
  if (stored.some((each) => !each.content && each.name === reservation.pool)) return false;
  const pools = stored.flatMap(({ content }) => content ?? []);
  const entriesOf = ({ entries, metadata }: Pool) =>
    entries.values().filter((entry) => belongsTo(reservation, metadata.name, entry));
  if (pools.some((pool) => entriesOf(pool).some(({ address }) => isFor(reservation, address)))) return false;

  const owned = pools.flatMap(({ entries }) => [
    ...entries.values().filter((each) => each.podref === reservation.podref),
  ]);
  const verdict = judgeLone(reservation, owned, await evidence.owners(reservation), rules, api.clock.now());
  if (!verdict) return false;
  if (verdict.doubt !== undefined && loneDoubtKey(reservation, verdict.doubt) !== finding.doubt?.key)
    return false;
  return deleteReservation(store, reservation);
}
