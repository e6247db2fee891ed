import {
  type HistoryEvent,
  isSameOccupant,
  type Occupant,
  occupantKey,
  occupantOf,
  occupantOfRecord,
} from '../../../lib/history/events.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { listPool, recordIn } from '../../../lib/store/listing.ts';
import type { StoredReservation } from '../../../lib/store/objects.ts';
import { POOL_ANNOTATIONS, wasEditedOrRestored } from '../../../lib/store/pool.ts';
import type { Caches } from '../../caches.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { Change } from '../../runtime/watch-cache.ts';
import type { WorkQueue } from '../../runtime/work-queue.ts';
import type { PoolCopies } from '../pool-copies.ts';

/** How soon an IPPool is read after a change: if its entries may be all that shows of an allocation, and otherwise. */
const SOON_MS = 1000;
const IN_TIME_MS = 30_000;
/** A DEL removes the reservation first, so the entry may be seen for a moment longer. */
const RELEASING_MS = 10_000;

export type FeedCaches = Caches<'reservations' | 'pools' | 'slicePools'>;

const occupantIn = (reservation: StoredReservation | undefined) =>
  reservation && occupantOfRecord(recordIn(reservation));

/**
 * Tells each allocation and release. The watch on reservations shows all of ours, in either layout. Those of the Go
 * plugins, and of networks without reservations, are found by reading the IPPools.
 */
export class Feed {
  readonly #caches: FeedCaches;
  readonly #copies: PoolCopies;
  readonly #queue: WorkQueue;
  readonly #now: () => number;
  #tell: (event: HistoryEvent) => void = () => undefined;
  /** By pool and `occupantKey`: the entries for which no reservation of ours stands. */
  readonly #entries = new Map<string, Map<string, Occupant>>();
  /** By `occupantKey`, oldest first. */
  readonly #releasedAtMs = new Map<string, number>();

  /** `copies` are up to date. What exists now is not told. */
  constructor(
    context: OperatorContext,
    caches: FeedCaches,
    copies: PoolCopies,
    tell: (event: HistoryEvent) => void,
  ) {
    this.#caches = caches;
    this.#copies = copies;
    this.#now = () => context.api.clock.now();
    this.#queue = context.queue('history-ippool', (key) => copies.read(key).then(() => this.#compare(key)));
    for (const key of copies.keys()) this.#compare(key);
    caches.pools.onChange((change) => this.#poolChanged(change));
    caches.reservations.onChange(({ old, now }) => this.#recordChanged(occupantIn(old), occupantIn(now)));
    this.#tell = tell;
  }

  /** Who has an address now, each with the time of its record, if that says one. */
  *occupants(): Generator<{ occupant: Occupant; sinceMs?: number }> {
    for (const reservation of this.#caches.reservations.values()) {
      const record = recordIn(reservation);
      const occupant = occupantOfRecord(record);
      if (occupant) yield { occupant, sinceMs: record.details.writtenAtMs };
    }
    for (const entries of this.#entries.values()) for (const occupant of entries.values()) yield { occupant };
  }

  #recordChanged(old: Occupant | undefined, now: Occupant | undefined): void {
    if (old && now && isSameOccupant(old, now)) return;
    if (old) {
      this.#noteRelease(occupantKey(old));
      this.#emit('released', old);
    }
    const wasTold = now && this.#entries.get(`${now.namespace}/${now.pool ?? ''}`)?.delete(occupantKey(now));
    if (now && !wasTold) this.#emit('allocated', now);
  }

  #noteRelease(key: string): void {
    this.#releasedAtMs.delete(key);
    this.#releasedAtMs.set(key, this.#now());
    for (const [each, atMs] of this.#releasedAtMs) {
      if (this.#now() - atMs < RELEASING_MS) break;
      this.#releasedAtMs.delete(each);
    }
  }

  #poolChanged({ key, old, now }: Change<Metadata>): void {
    if (now && now.generation === (old ?? this.#copies.get(key)?.metadata)?.generation) return;
    const isOurs =
      old && now && !wasEditedOrRestored(old, now) && !now.annotations?.[POOL_ANNOTATIONS.unreserved];
    this.#queue.add(key, isOurs && !this.#entries.get(key)?.size ? IN_TIME_MS : SOON_MS);
  }

  #compare(key: string): void {
    const { reservations, slicePools: slices } = this.#caches;
    const copy = this.#copies.get(key);
    const pool = copy && listPool(copy, { pools: this.#copies, reservations, slices });
    const [before = new Map<string, Occupant>(), now] = [this.#entries.get(key), new Map<string, Occupant>()];
    for (const allocation of pool?.allocations.values() ?? []) {
      const isShown =
        allocation.details?.writtenAtMs !== undefined || (allocation.rival && !pool?.unreserved);
      const occupant = isShown ? undefined : occupantOf(allocation);
      if (!occupant) continue;
      const isReleasing =
        this.#now() - (this.#releasedAtMs.get(occupantKey(occupant)) ?? -Infinity) < RELEASING_MS;
      if (isReleasing) this.#queue.add(key, RELEASING_MS);
      else now.set(occupantKey(occupant), occupant);
    }
    for (const [each, occupant] of before) if (!now.has(each)) this.#emit('released', occupant);
    for (const [each, occupant] of now) if (!before.has(each)) this.#emit('allocated', occupant);
    if (copy) this.#entries.set(key, now);
    else this.#entries.delete(key);
  }

  #emit(event: HistoryEvent['event'], occupant: Occupant): void {
    this.#tell({ event, at: new Date(this.#now()).toISOString(), ...occupant });
  }
}
