// Which address is next in the address layout. A node starts anywhere in a range and goes on from its last address.
import { intersect, sizeOf, type Span, type Spans } from '../address/spans.ts';
import type { Cooldown } from './choose.ts';

const BLOCK_BITS = 8n;
const LAST_IN_BLOCK = (1n << BLOCK_BITS) - 1n;
const ALL_TAKEN = (1n << (LAST_IN_BLOCK + 1n)) - 1n;
/** Two million addresses. */
const MOST_BLOCKS = 8192;
/** How long a list may be behind this node's own writes. */
const LIST_LAG_MS = 250;

/** Blocks are the unit in which a node asks what is taken. They have no owner and no object. */
export const blockOf = (value: bigint): bigint => value >> BLOCK_BITS;

const bitOf = (value: bigint): bigint => 1n << (value & LAST_IN_BLOCK);

const spanOfBlock = (block: bigint): Span => ({
  first: block << BLOCK_BITS,
  last: (block << BLOCK_BITS) | LAST_IN_BLOCK,
});

interface Block {
  /** One bit for each address. */
  taken: bigint;
  listedAtMs: number;
}

/** What one node knows to be taken in a pool. It may be wrong either way: the create of a record decides. */
export class BlockMap {
  /** Among the taken addresses. */
  readonly cooling = new Map<bigint, Cooldown>();
  readonly #blocks = new Map<bigint, Block>();
  /** Addresses that this node is taking, and until when a list may not show that. */
  readonly #claims = new Map<bigint, number>();

  /** The first address from `from` on, going round, that is not known to be taken. */
  next(spans: Spans, from: bigint, avoided: (value: bigint) => boolean): bigint | undefined {
    for (const piece of piecesFrom(spans, from)) {
      const [value] = this.#vacantIn(piece, avoided);
      if (value !== undefined) return value;
    }
    return undefined;
  }

  /** One of the blocks' free addresses. Nodes that have just seen the same ones must not all go for the first. */
  anyIn(spans: Spans, blocks: readonly bigint[], avoided: (value: bigint) => boolean, chance: number) {
    const pieces = blocks.flatMap((block) => intersect(spans, spanOfBlock(block)));
    const vacant = pieces.flatMap((piece) => [...this.#vacantIn(piece, avoided)]);
    return vacant[Math.floor(chance * vacant.length)];
  }

  /** Up to `count` blocks, from that of `from` on, that were not listed at `sinceMs` or later. */
  unlisted(spans: Spans, from: bigint, sinceMs: number, count: number): bigint[] {
    const found = new Set<bigint>();
    for (const { first } of piecesFrom(spans, from)) {
      if (!this.isListed(first, sinceMs)) found.add(blockOf(first));
      if (found.size >= count) break;
    }
    return [...found];
  }

  isListed(value: bigint, sinceMs: number): boolean {
    return (this.#blocks.get(blockOf(value))?.listedAtMs ?? -Infinity) >= sinceMs;
  }

  /** Takes in a list of these blocks that began at `atMs`. A cooldown that is over leaves its address free. */
  listed(blocks: readonly bigint[], atMs: number, records: ReadonlyMap<bigint, Cooldown | undefined>): void {
    const fresh = new Set(blocks);
    for (const block of blocks) Object.assign(this.#block(block), { taken: 0n, listedAtMs: atMs });
    for (const value of this.cooling.keys()) if (fresh.has(blockOf(value))) this.cooling.delete(value);
    for (const [value, cooldown] of records) {
      if (cooldown) this.cooling.set(value, cooldown);
      if ((cooldown?.untilMs ?? Infinity) > atMs) this.take(value);
    }
    for (const [value, untilMs] of this.#claims) if (untilMs > atMs) this.take(value);
  }

  /** Keeps this node's other calls away from the address. */
  claim(value: bigint, nowMs: number): void {
    for (const [each, untilMs] of this.#claims) if (untilMs < nowMs - LIST_LAG_MS) this.#claims.delete(each);
    this.#claims.set(value, Infinity);
    this.take(value);
    this.cooling.delete(value);
  }

  /** The claim has ended, and the address is this node's or someone else's. */
  settle(value: bigint, nowMs: number): void {
    if (this.#claims.has(value)) this.#claims.set(value, nowMs + LIST_LAG_MS);
  }

  take(value: bigint): void {
    this.#block(blockOf(value)).taken |= bitOf(value);
  }

  free(value: bigint): void {
    this.#claims.delete(value);
    const block = this.#blocks.get(blockOf(value));
    if (block) block.taken &= ~bitOf(value);
    if (block?.taken === 0n) this.#blocks.delete(blockOf(value));
  }

  *#vacantIn({ first, last }: Span, avoided: (value: bigint) => boolean) {
    const taken = this.#blocks.get(blockOf(first))?.taken ?? 0n;
    if (taken === ALL_TAKEN) return;
    for (let value = first; value <= last; value++)
      if (!(taken & bitOf(value)) && !avoided(value)) yield value;
  }

  #block(index: bigint): Block {
    const known = this.#blocks.get(index);
    if (known) return known;
    if (this.#blocks.size >= MOST_BLOCKS) this.#blocks.clear();
    const block = { taken: 0n, listedAtMs: -Infinity };
    this.#blocks.set(index, block);
    return block;
  }
}

/** The address that lies this share of the way through the spans. */
export function addressAt(spans: Spans, share: number): bigint {
  let offset = (sizeOf(spans) * BigInt(Math.floor(share * 2 ** 48))) >> 48n;
  for (const { first, last } of spans) {
    if (first + offset <= last) return first + offset;
    offset -= last - first + 1n;
  }
  return 0n;
}

/** The spans from `from` on and then from their start, cut at the ends of blocks. */
function* piecesFrom(spans: Spans, from: bigint): Generator<Span> {
  for (const half of [
    { first: from, last: 1n << 128n },
    { first: 0n, last: from - 1n },
  ]) {
    for (const { first, last } of intersect(spans, half)) {
      for (let start = first; start <= last; start = (start | LAST_IN_BLOCK) + 1n)
        yield { first: start, last: (start | LAST_IN_BLOCK) < last ? start | LAST_IN_BLOCK : last };
    }
  }
}
