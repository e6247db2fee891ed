import type { Address } from '../../address/address.ts';
import { type Spans, union } from '../../address/spans.ts';
import { addressAt, blockOf } from '../../allocation/blocks.ts';
import { type Cooldown, longestCooled } from '../../allocation/choose.ts';
import type { Source } from '../../allocation/requests.ts';
import { candidateSpans } from '../../config/ranges.ts';
import { RESERVATIONS } from '../../records/kinds.ts';
import type { Backend } from '../common/reservations.ts';
import { SELECTORS } from '../format/labels.ts';
import { factsOf } from '../format/reservation.ts';
import type { KnownEntries } from './entries.ts';
import type { Cursor, PoolMemory } from './memory.ts';

/** How long one look at a whole range stands for the calls that follow it. */
const FULL_FOR_MS = 2000;
/** The first list asks for one block, and each further one for four times as many, up to this. */
const MOST_BLOCKS_AT_ONCE = 16;
const MOST_DOUBTED = 4096;

/** Tries one address. `reads`: something may be stored there, so it looks first. `early`: a cooldown may be cut short. */
export type TryAddress = (address: Address, how: { reads: boolean; early: boolean }) => Promise<boolean>;

/** One call's search of a range for a free address. It lists only after a conflict, and then only some blocks. */
export class VacancySearch {
  readonly #backend: Backend;
  readonly #memory: PoolMemory;
  readonly #source: Source;
  readonly #spans: Spans;
  readonly #cursor: Cursor;
  /** What is not to be tried as a free address, and as a cooling one. A create may have met a cooling record. */
  readonly #passed: Set<bigint>;
  readonly #passedCooling: Set<bigint>;
  /** The range is full only if every block was listed since then. */
  readonly #sinceMs: number;
  #entries: KnownEntries;
  #collided = false;
  #width = 1;

  constructor(
    backend: Backend,
    memory: PoolMemory,
    entries: KnownEntries,
    source: Source,
    except: Iterable<bigint>,
  ) {
    const { clock } = backend.api;
    const { range } = source;
    this.#backend = backend;
    this.#memory = memory;
    this.#entries = entries;
    this.#source = source;
    this.#passed = new Set(except);
    this.#passedCooling = new Set(this.#passed);
    this.#spans = range.picks ? union(candidateSpans(range)) : range.allowed;
    const key = this.#spans[0]?.first ?? -1n;
    this.#cursor = memory.cursors.get(key) ?? { next: addressAt(this.#spans, clock.random()) };
    memory.cursors.set(key, this.#cursor);
    const { full } = this.#cursor;
    this.#sinceMs = full && Math.abs(clock.now() - full.endedMs) < FULL_FOR_MS ? full.beganMs : clock.now();
  }

  /** Undefined when the range is full. */
  async free(attempt: TryAddress): Promise<Address | undefined> {
    const { blocks } = this.#memory;
    for (;;) {
      const value = blocks.next(this.#spans, this.#cursor.next, this.#avoided);
      if (value === undefined) {
        if (await this.#lookFurther()) continue;
        if (this.#cursor.full?.beganMs !== this.#sinceMs)
          this.#cursor.full = { beganMs: this.#sinceMs, endedMs: this.#backend.api.clock.now() };
        return undefined;
      }
      if (this.#collided && !blocks.isListed(value, 0))
        await this.#list(blocks.unlisted(this.#spans, value, 0, this.#width));
      else if (await this.#try(value, attempt)) return this.#addressOf(value);
    }
  }

  /** The last resort of a full range. */
  async cooling(attempt: TryAddress): Promise<Address | undefined> {
    const { blocks } = this.#memory;
    for (;;) {
      const entries = new Map<bigint, { address: Address; cooldown?: Cooldown }>();
      for (const [value, entry] of this.#entries.taken) if (entry?.cooldown) entries.set(value, entry);
      for (const [value, cooldown] of blocks.cooling)
        entries.set(value, { address: this.#addressOf(value), cooldown });
      const avoided = (value: bigint): boolean => this.#passedCooling.has(value) || this.#hasLiveEntry(value);
      const value = longestCooled(this.#source.range, { entries, avoided, nowMs: 0 });
      if (value === undefined) return undefined;
      this.#passedCooling.add(value);
      blocks.cooling.delete(value);
      if (await attempt(this.#addressOf(value), { reads: true, early: true })) return this.#addressOf(value);
    }
  }

  /** Whether an address that someone would like is worth a try. */
  mayBeFree({ value }: Address): boolean {
    return !this.#avoided(value);
  }

  readonly #avoided = (value: bigint): boolean =>
    this.#passed.has(value) ||
    this.#hasLiveEntry(value) ||
    (this.#entries.taken.get(value)?.cooldown?.untilMs ?? 0) > this.#backend.api.clock.now();

  #hasLiveEntry(value: bigint): boolean {
    const { taken } = this.#entries;
    return taken.has(value) && !taken.get(value)?.cooldown;
  }

  async #try(value: bigint, attempt: TryAddress): Promise<boolean> {
    const { blocks, doubted } = this.#memory;
    const { clock } = this.#backend.api;
    const reads = doubted.has(value) || blocks.cooling.has(value) || this.#entries.taken.has(value);
    this.#cursor.next = value + 1n;
    blocks.claim(value, clock.now());
    const got = await attempt(this.#addressOf(value), { reads, early: false }).finally(() =>
      blocks.settle(value, clock.now()),
    );
    if (got) {
      doubted.delete(value);
      this.#cursor.full = undefined;
      return true;
    }
    this.#passed.add(value);
    if (doubted.has(value)) return false;

    this.#collided = true;
    const listed = await this.#list([blockOf(value)]);
    if (!listed || listed.has(value)) return false;
    // A reservation of the IPPool layout has no block. Its neighbours may be in an IPPool that has grown.
    if (doubted.size >= MOST_DOUBTED) doubted.clear();
    doubted.add(value);
    this.#entries = await this.#memory.entries(this.#backend, this.#source.pool, this.#sinceMs);
    return false;
  }

  /** Renews some of what is known of the range. False when all of it is new enough. */
  async #lookFurther(): Promise<boolean> {
    const { blocks } = this.#memory;
    this.#collided = true;
    if (this.#entries.taken.size > 0 && this.#entries.readAtMs < this.#sinceMs) {
      this.#entries = await this.#memory.entries(this.#backend, this.#source.pool, this.#sinceMs);
      return true;
    }
    const stale = blocks.unlisted(this.#spans, this.#cursor.next, this.#sinceMs, this.#width);
    if (stale.length > 0) await this.#list(stale);
    return stale.length > 0;
  }

  /** Lists blocks from the server's cache, and moves the cursor. Undefined when another call's list came instead. */
  #list(wanted: readonly bigint[]) {
    const { api, namespace } = this.#backend;
    const { blocks } = this.#memory;
    const { networkName, subnet } = this.#source.pool;
    return this.#memory.inTurn(async () => {
      const atMs = api.clock.now();
      const labelSelector = SELECTORS.blocks(networkName, subnet.family, wanted);
      const objects = await api.list(RESERVATIONS, namespace, {
        labelSelector,
        cached: true,
        metadataOnly: true,
      });
      const records = new Map<bigint, Cooldown | undefined>();
      for (const { address, coolingUntilMs: untilMs, reuseDelayMs = 0 } of objects.map(factsOf))
        if (address)
          records.set(address.value, untilMs ? { sinceMs: untilMs - reuseDelayMs, untilMs } : undefined);
      blocks.listed(wanted, atMs, records);
      this.#width = Math.min(this.#width * 4, MOST_BLOCKS_AT_ONCE);
      this.#cursor.next =
        blocks.anyIn(this.#spans, wanted, this.#avoided, api.clock.random()) ??
        addressAt(this.#spans, api.clock.random());
      return records;
    });
  }

  #addressOf(value: bigint): Address {
    return { family: this.#source.pool.subnet.family, value };
  }
}
