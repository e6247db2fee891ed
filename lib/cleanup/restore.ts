// Bringing back a lost record. Nothing here takes an address from anyone: at worst it keeps one until its pod goes.
import { isResting } from '../allocation/choose.ts';
import { canRecord } from '../ipam/records.ts';
import {
  createReservation,
  deleteReservation,
  placeFacts,
  readReservations,
  rewriteReservation,
} from '../ipam/reservations.ts';
import type { Store } from '../ipam/store.ts';
import { reservationNames } from '../records/names.ts';
import { type Entry, type PoolRef, sameHolder } from '../records/pool.ts';
import { belongsTo } from '../records/reservation.ts';
import type { Evidence } from './evidence.ts';
import type { MissingEntry, MissingReservation } from './finding.ts';
import { testimonyFor } from './sightings.ts';

const stands = (store: Store, pool: PoolRef, entry: Entry): Promise<boolean> =>
  store.changePool(pool, (draft) => {
    const current = draft?.entries.get(entry.address.value);
    return current !== undefined && sameHolder(current, entry);
  });

export async function restoreReservation(
  store: Store,
  evidence: Evidence,
  { pool, entry, witness, facts }: Pick<MissingReservation, 'pool' | 'entry' | 'witness' | 'facts'>,
): Promise<boolean> {
  const { id, podref, ifname, address } = entry;
  const found = await readReservations(store, pool.networkName, address);
  if (found.some((each) => each.restingUntilMs === undefined)) return false;
  if (!(await stands(store, pool, entry))) return false;
  if (!testimonyFor(await evidence.again(witness), entry, address)) return false;

  const [name] = reservationNames(pool.networkName, address);
  const content = { id, podref, ifname, ...facts, ...placeFacts(store, pool, address) };
  const [resting] = found;
  const created = await (resting
    ? rewriteReservation(store, resting, content)
    : createReservation(store, name, content));
  if (!created || (await stands(store, pool, entry))) return created !== undefined;
  // A release or a takeover came between. An ADD that relies on the reservation rewrites it, and then this fails.
  await deleteReservation(store, created);
  return false;
}

export async function restoreEntry(
  store: Store,
  evidence: Evidence,
  finding: MissingEntry,
): Promise<boolean> {
  const { pool, address, holder, witness } = finding;
  const found = pool.reservations ? await readReservations(store, pool.networkName, address) : [];
  if (found.some((each) => each.restingUntilMs === undefined && !belongsTo(each, pool.name, holder)))
    return false;
  if (!testimonyFor(await evidence.again(witness), holder, address)) return false;

  const entry = await store.changePool(
    pool,
    (draft) => {
      if (!canRecord(draft, pool, address)) return undefined;
      const occupant = draft.entries.get(address.value);
      return !occupant || isResting(occupant) ? draft.put(address, holder) : undefined;
    },
    { allocates: true },
  );
  if (!entry) return false;
  // Rewritten as by an ADD, so that a delete decided while it was alone fails.
  const place = placeFacts(store, pool, address);
  const rewritten = await Promise.all(
    found.map((each) =>
      rewriteReservation(store, each, {
        ...(each.id === holder.id ? each : { ...finding.facts, ...holder }),
        ...place,
      }),
    ),
  );
  if (pool.reservations && !rewritten.some(Boolean))
    await restoreReservation(store, evidence, { ...finding, entry });
  return true;
}
