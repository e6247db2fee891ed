import type { Address } from '../address/address.ts';
import { isResting } from '../allocation/choose.ts';
import { holdId, isHold } from '../records/hold.ts';
import { restingPodref } from '../records/owner.ts';
import { type Entry, type Holder, type PoolRef, sameHolder } from '../records/pool.ts';
import { belongsTo, type Reservation } from '../records/reservation.ts';
import type { Afterlife } from './note-format.ts';
import { deleteReservation, placeFacts, readReservations, rewriteReservation } from './reservations.ts';
import type { Store } from './store.ts';

/**
 * Half-way through a release an entry has no reservation, which looks like a loss. A repair waits this long before it
 * restores a record, and a release that has taken longer looks again when it is done.
 */
export const SLOW_RELEASE_MS = 2000;

/** One address's records. */
export interface Holding {
  readonly entry: Entry;
  /** The reservations that are this entry's. */
  readonly reservations: readonly Reservation[];
  /** Whether another owner has a reservation for the address. */
  readonly contested: boolean;
}

export interface Release {
  readonly pool: PoolRef;
  /** Which entries to consider. */
  readonly matches: (entry: Entry) => boolean;
  /** Where they probably are, which saves a read. */
  readonly expected?: readonly Address[];
  /** The last word on each, asked after its records were read, and again after a conflict on its reservation. */
  readonly approve?: (holding: Holding) => boolean | Promise<boolean>;
  /** Picks the reservations at `expected` addresses that are to go although their entry is missing. */
  readonly strays?: (reservation: Reservation) => boolean;
  /** Used where no reservation says what becomes of the address. `outright` frees it whatever they say. */
  readonly afterlife?: Afterlife | 'outright';
  /** Changes the pool even if nothing matches, so that a write still in flight fails. */
  readonly fence?: boolean;
  /** Runs after each read of the pool, and throws to stop. */
  readonly guard?: () => void;
}

/**
 * Frees entries and their reservations, or turns them into holds. Returns the entries that it dealt with.
 *
 * The order is: read the reservation, confirm the entry, delete the reservation, remove the entry. A takeover changes
 * the entry and then rewrites the reservation, so either the confirmation sees it or the delete's precondition fails.
 * The reservation goes first: if we die in between, a repeated release still finds the entry.
 */
export async function release(store: Store, request: Release): Promise<Entry[]> {
  const addresses = new Map((request.expected ?? []).map((address) => [address.value, address]));
  const released: Entry[] = [];
  for (let fence = request.fence; ; fence = false) {
    const { reserved, matching, entries } = await look(store, { ...request, fence }, [...addresses.values()]);
    const unread = request.pool.reservations
      ? matching.filter(({ address }) => !addresses.has(address.value))
      : [];
    for (const { address } of unread) addresses.set(address.value, address);
    if (unread.length > 0) continue;

    const startedMs = store.api.clock.now();
    const outcomes = await Promise.all([
      ...matching.map((entry) =>
        releaseOne(store, request, holdingOf(request.pool.name, entry, reserved.get(entry.address.value))),
      ),
      ...straysAmong(request, reserved, entries).map(async (stray) =>
        (await deleteReservation(store, stray)) ? [] : undefined,
      ),
    ]);
    released.push(...outcomes.flatMap((outcome) => outcome ?? []));
    const slow = store.api.clock.now() - startedMs >= SLOW_RELEASE_MS;
    const mayBeRestored = slow && request.strays && outcomes.some((outcome) => outcome?.length);
    if (!outcomes.includes(undefined) && !mayBeRestored) return released;
  }
}

type Reserved = ReadonlyMap<bigint, readonly Reservation[]>;

/**
 * The reservations, and the entries as they are afterwards. Both are asked for at once, and the entries again unless
 * each reservation still names its entry's container: then no takeover has rewritten one, and the order is no matter.
 */
async function look(store: Store, request: Release, addresses: readonly Address[]) {
  const values = addresses.map(({ value }) => value);
  const [reserved, early] = await Promise.all([
    readAll(store, request.pool, addresses),
    confirm(store, request, values),
  ]);
  // An ADD for the same container may have rewritten one.
  request.guard?.();
  const agree = reserved.entries().every(([value, reservations]) => {
    const entry = early.entries.get(value);
    return reservations.every(({ id }) => id === entry?.id);
  });
  return { reserved, ...(agree ? early : await confirm(store, { ...request, fence: false }, values)) };
}

async function readAll(store: Store, pool: PoolRef, addresses: readonly Address[]): Promise<Reserved> {
  const read = async (address: Address) =>
    [address.value, await readReservations(store, pool.networkName, address)] as const;
  return new Map(pool.reservations ? await Promise.all(addresses.map(read)) : []);
}

function confirm(store: Store, request: Release, values: readonly bigint[]) {
  return store.changePool(
    request.pool,
    (draft) => {
      request.guard?.();
      const matching = draft ? [...draft.entries.values().filter(request.matches)] : [];
      if (request.fence) draft?.fence();
      return { matching, entries: new Map(values.map((value) => [value, draft?.entries.get(value)])) };
    },
    { onlyReads: !request.fence },
  );
}

/** `all` are the reservations for the entry's address, whoever has them. */
export function holdingOf(poolName: string, entry: Entry, all: readonly Reservation[] = []): Holding {
  const reservations = all.filter((reservation) => belongsTo(reservation, poolName, entry));
  return { entry, reservations, contested: reservations.length < all.length };
}

function straysAmong(
  { pool, strays }: Release,
  reserved: Reserved,
  entries: ReadonlyMap<bigint, Entry | undefined>,
) {
  return [...reserved].flatMap(([value, reservations]) => {
    const entry = entries.get(value);
    const alone = (each: Reservation): boolean =>
      each.pool === pool.name && !(entry && belongsTo(each, pool.name, entry));
    return reservations.filter((each) => alone(each) && strays?.(each));
  });
}

/** Undefined after a conflict, when everything must be read again. */
async function releaseOne(store: Store, request: Release, holding: Holding): Promise<Entry[] | undefined> {
  if (request.approve && !(await request.approve(holding))) return [];
  const { entry, reservations } = holding;
  const nowMs = store.api.clock.now();
  const { sticky, reuseDelayMs } = afterlifeOf(request, holding);
  let successor: Holder | undefined;
  let settle = (reservation: Reservation): Promise<unknown> => deleteReservation(store, reservation);
  if (sticky) {
    successor = { ...entry, id: holdId({ kind: 'sticky', containerId: entry.id }) };
    settle = () => Promise.resolve(true);
  } else if (reuseDelayMs > 0) {
    const restingUntilMs = nowMs + reuseDelayMs;
    const resting = {
      id: holdId({ kind: 'rest', sinceMs: nowMs, untilMs: restingUntilMs }),
      podref: restingPodref(entry.podref),
    };
    const content = {
      ...resting,
      ...placeFacts(store, request.pool, entry.address),
      reuseDelayMs,
      restingUntilMs,
    };
    successor = resting;
    settle = (reservation) => rewriteReservation(store, reservation, content);
  }
  if (!(await Promise.all(reservations.map(settle))).every(Boolean)) return undefined;

  await store.changePool(request.pool, (draft) => {
    request.guard?.();
    const current = draft?.entries.get(entry.address.value);
    if (!draft || !current || !sameHolder(current, entry)) return;
    if (successor) draft.put(entry.address, successor);
    else draft.remove(current);
  });
  return [entry];
}

function afterlifeOf({ afterlife }: Release, { entry, reservations: [own], contested }: Holding): Afterlife {
  if (afterlife === 'outright' || contested || isResting(entry)) return { sticky: false, reuseDelayMs: 0 };
  return {
    sticky: !isHold(entry.id) && (own?.sticky ?? afterlife?.sticky ?? false),
    reuseDelayMs: Math.max(own?.reuseDelayMs ?? 0, afterlife?.reuseDelayMs ?? 0),
  };
}
