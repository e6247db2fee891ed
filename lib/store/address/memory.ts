import { BlockMap } from '../../allocation/blocks.ts';
import type { Backend } from '../common/reservations.ts';
import type { PoolRef } from '../pool.ts';
import { type KnownEntries, readEntries } from './entries.ts';

/** How long an agent goes without a look at the IPPools that overlap a range. */
const ENTRIES_FOR_MS = 60_000;
const FORGET_AFTER_MS = 600_000;

/** Where the search of one range stands. */
export interface Cursor {
  next: bigint;
  /** The last look at the whole range, if it found nothing free. */
  full?: { readonly beganMs: number; readonly endedMs: number };
}

/** What one process remembers of a pool between calls. All of it only steers the choice of an address. */
export class PoolMemory {
  readonly blocks = new BlockMap();
  /** By the range's first address. */
  readonly cursors = new Map<bigint, Cursor>();
  /** Addresses that were refused although no list shows them. They are read before they are tried again. */
  readonly doubted = new Set<bigint>();
  usedAtMs = 0;
  #entries: KnownEntries | undefined;
  #reading: Promise<unknown> | undefined;

  /** As they were at `sinceMs` or later. */
  async entries(backend: Backend, pool: PoolRef, sinceMs = -Infinity): Promise<KnownEntries> {
    const nowMs = backend.api.clock.now();
    for (;;) {
      const known = this.#entries;
      const recent = known && Math.abs(nowMs - known.readAtMs) < ENTRIES_FOR_MS ? known : undefined;
      // A network without reservations makes more entries at any time.
      const isVolatile = recent?.unreserved && pool.defaultLayout === undefined;
      if (recent && recent.readAtMs >= (isVolatile ? nowMs : sinceMs)) return recent;
      const read = await this.inTurn(
        async () => (this.#entries = await readEntries(backend, pool, recent?.others)),
      );
      if (read) return read;
    }
  }

  /** Runs a read, unless another call's is under way. Then it waits for that, which may make this one needless. */
  async inTurn<T>(read: () => Promise<T>): Promise<T | undefined> {
    if (this.#reading) return this.#reading.then(() => undefined);
    const reading = read().finally(() => (this.#reading = undefined));
    this.#reading = reading.catch(() => undefined);
    return reading;
  }

  wasFull(): boolean {
    return this.cursors.values().some(({ full }) => full);
  }

  /** This node has let go of an address. One that is kept for someone, or is cooling, shows in the next list. */
  released(value: bigint, isFree: boolean): void {
    if (isFree) this.blocks.free(value);
    for (const cursor of this.cursors.values()) cursor.full = undefined;
  }
}

export class Memory {
  readonly #pools = new Map<string, PoolMemory>();

  of({ name }: PoolRef, nowMs: number): PoolMemory {
    const memory = this.#pools.get(name) ?? new PoolMemory();
    memory.usedAtMs = nowMs;
    // In the order of their last use.
    this.#pools.delete(name);
    this.#pools.set(name, memory);
    for (const [each, { usedAtMs }] of this.#pools) {
      if (nowMs - usedAtMs < FORGET_AFTER_MS) break;
      this.#pools.delete(each);
    }
    return memory;
  }

  known({ name }: PoolRef): PoolMemory | undefined {
    return this.#pools.get(name);
  }
}
