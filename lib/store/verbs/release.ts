import type { Address } from '../../address/address.ts';
import { ifReadable } from '../../kube/tables.ts';
import { soleIn } from '../address/records.ts';
import { isTarget, releaseByReceipts, releaseRecord } from '../address/release.ts';
import type { StoreContext } from '../common/add-context.ts';
import { deleteReservation, listReservations, touchReservation } from '../common/reservations.ts';
import type { ReleaseOutcome, StoreRelease } from '../common/successor.ts';
import type { Entry } from '../format/ippool.ts';
import { SELECTORS } from '../format/labels.ts';
import {
  belongsTo,
  isCooling,
  isSole,
  poolNameOf,
  type Reservation,
  type SoleRecord,
} from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import { recordsOf } from '../ippool/records.ts';
import { look, releaseEntry, remnantsAmong } from '../ippool/release.ts';
import { mayHaveSoleRecords } from '../pool.ts';
import { SLOW_RELEASE_MS } from '../store.ts';

type Seen = Awaited<ReturnType<typeof look>>;

/** Follows each address's records, whichever layout the pool gives to new ones. */
export async function release(context: StoreContext, request: StoreRelease): Promise<boolean> {
  if (await releaseByReceipts(context, request)) return true;
  const { client } = context;
  const { pool, target } = request;
  const expected = target.kind === 'allocation' ? [target.address] : target.addresses;
  const addresses = new Map(expected.map((address) => [address.value, address]));
  const fenced = new Set<bigint | undefined>();
  let released = false;
  let lastMigration: string | undefined;
  for (let first = true; ; first = false) {
    const fences = first && target.kind === 'attachment' && target.journal === 'unsettled';
    const startedMs = client.api.clock.now();
    const seen = await look(client, request, [...addresses.values()], fences);
    const exposed = [...(fences ? rewritable(request, seen) : []), ...halfTakenOver(request, seen)];
    const unfenced = exposed.filter(({ address }) => !fenced.has(address?.value));
    await Promise.all(unfenced.map((each) => touchReservation(client, each)));
    for (const { address } of unfenced) fenced.add(address?.value);
    const listed = first ? await listByContainer(context, request, seen) : [];
    const inEntries = pool.reservations ? seen.matching.map(({ address }) => address) : [];
    const unread = [...inEntries, ...listed].filter(({ value }) => !addresses.has(value));
    for (const address of unread) addresses.set(address.value, address);
    // An address that a migration moves between the two reads is in neither.
    const mayBeMissed = seen.lastMigration !== lastMigration && !findsAll(request, seen);
    ({ lastMigration } = seen);
    if (unfenced.length > 0 || unread.length > 0 || mayBeMissed) continue;

    const outcomes = await releaseSeen(context, request, seen);
    released ||= hasActed(outcomes);
    if (!needsAnotherLook(request, outcomes, client.api.clock.now() - startedMs)) return released;
  }
}

const hasActed = (outcomes: readonly ReleaseOutcome[]): boolean =>
  outcomes.includes('released') || outcomes.includes('vanished');

function needsAnotherLook(
  { pool, target }: StoreRelease,
  outcomes: readonly ReleaseOutcome[],
  tookMs: number,
) {
  const mayBeRestored = tookMs >= SLOW_RELEASE_MS && target.kind === 'attachment' && hasActed(outcomes);
  const mayHaveMoved = outcomes.includes('vanished') && mayHaveSoleRecords(pool);
  return outcomes.includes('conflict') || mayBeRestored || mayHaveMoved;
}

const findsAll = ({ pool }: StoreRelease, { reserved, entries }: Seen): boolean =>
  reserved.entries().every(([value, found]) => entries.get(value) ?? soleIn(pool, found));

function releaseSeen(
  context: StoreContext,
  request: StoreRelease,
  { reserved, matching, entries, lastMigration }: Seen,
) {
  const { client } = context;
  const { pool, target, confirm } = request;
  const records = [...reserved.values()].flatMap((found) => soleIn(pool, found) ?? []);
  const removeRemnant = async (remnant: Reservation): Promise<ReleaseOutcome> =>
    (await deleteReservation(client, remnant)) ? 'left' : 'conflict';
  return Promise.all([
    ...matching.map((entry) =>
      releaseEntry(
        client,
        request,
        recordsOf(pool.name, entry, reserved.get(entry.address.value)),
        lastMigration,
      ),
    ),
    ...records
      .filter((each) => isTarget(target, each) || isInherited(request, matching, each))
      .map((each) => releaseRecord(context, request, each)),
    ...(target.kind === 'attachment' && !confirm ? remnantsAmong(pool, target, reserved, entries) : []).map(
      removeRemnant,
    ),
  ]);
}

/**
 * The target's ADD took over an entry and died, and a migration made the earlier sandbox's reservation a sole record.
 * That sandbox's DEL found no entry to lead it there.
 */
function isInherited({ target, confirm }: StoreRelease, own: readonly Entry[], record: SoleRecord) {
  const entry = own.find(({ address }) => address.value === record.address.value);
  if (target.kind !== 'attachment' || confirm || !entry) return false;
  const isSameName = record.podref === entry.podref && record.ifname === target.ifName;
  return isSameName && target.hasEnded?.(record.id) === true;
}

/** An ADD's rewrite of someone else's reservation may still be on its way. A new version makes it fail. */
const rewritable = ({ pool, target }: StoreRelease, { reserved }: Seen): Reservation[] =>
  [...reserved.values()]
    .flat()
    .filter((each) => (isSole(each) ? !isTarget(target, each) : pool.layout && isCooling(each)));

/** A later sandbox has the entry, but not yet the reservation. A migration may be about to mark that for the earlier one. */
const halfTakenOver = (
  { pool, target }: StoreRelease,
  { reserved, entries, matching }: Seen,
): Reservation[] =>
  [...reserved].flatMap(([value, found]) => {
    const entry = entries.get(value);
    if (target.kind !== 'attachment' || !entry || matching.includes(entry)) return [];
    if (!mayHaveSoleRecords(pool) || readOwner(entry).kind !== 'sandbox') return [];
    return found.filter((each) => !isSole(each) && each.id !== entry.id && belongsTo(each, pool.name, entry));
  });

/** Where a sandbox that the journal does not know has sole records. One that a Go plugin added is long in the cache. */
async function listByContainer(
  { client }: StoreContext,
  { pool, target }: StoreRelease,
  { lastMigration }: Seen,
): Promise<Address[]> {
  if (target.kind !== 'attachment' || !mayHaveSoleRecords(pool)) return [];
  // In the IPPool layout, the journal does not say where a failed ADD wrote.
  const mayHaveMoved = target.journal === 'unsettled' && lastMigration !== undefined && !pool.layout;
  if (target.journal !== 'missing' && target.journal !== 'unkept' && !mayHaveMoved) return [];
  const options = {
    labelSelector: SELECTORS.container(target.containerId),
    cached: target.journal === 'missing',
  };
  const listed = (await ifReadable(listReservations(client, options))) ?? [];
  return listed.flatMap((each) => (poolNameOf(each) === pool.name && each.address) || []);
}
