import { widthOf } from '../address/address.ts';
import { type Cidr, contains, spanOf } from '../address/cidr.ts';
import { includes, sizeOf, type Span, type Spans, subtract } from '../address/spans.ts';
import type { Range } from '../config/network.ts';
import { candidateSpans } from '../config/ranges.ts';

/** A range cut into slices of one size. Slices are handled by number, in spans, so their count costs nothing. */
export class Slicing {
  readonly subnet: Cidr;
  /** Slices that have an address to hand out. */
  readonly total: bigint;
  readonly #prefix: number;
  readonly #hostBits: bigint;
  readonly #all: Span;
  /** Slices that the bounds and exclusions leave no address in. */
  readonly #barren: Spans;

  constructor(range: Range, prefix: number) {
    const { subnet } = range;
    this.subnet = subnet;
    this.#prefix = prefix;
    this.#hostBits = BigInt(widthOf(subnet.family) - prefix);
    this.#all = this.#numbersOf(subnet);
    // A slice does not hand out its own first and last address, unless it has no others.
    const margin = this.#hostBits > 1n ? 1n : 0n;
    const reached = candidateSpans(range)
      .map(({ first, last }) => ({
        first: (first + margin) >> this.#hostBits,
        last: (last - margin) >> this.#hostBits,
      }))
      .filter(({ first, last }) => first <= last);
    this.#barren = subtract(this.#all, reached);
    this.total = this.countFree([]);
  }

  /** Whether the slice is one of this cut, and has an address to hand out. */
  offers(slice: Cidr): boolean {
    const isCut = slice.prefix === this.#prefix && contains(this.subnet, slice);
    return isCut && !includes(this.#barren, this.#numbersOf(slice).first);
  }

  /** The slices on offer that overlap none of `taken`, lowest first. */
  *free(taken: readonly Cidr[]): Generator<Cidr, undefined> {
    for (const { first, last } of this.#freeNumbers(taken)) {
      for (let number = first; number <= last; number++) {
        yield { family: this.subnet.family, value: number << this.#hostBits, prefix: this.#prefix };
      }
    }
  }

  countFree(taken: readonly Cidr[]): bigint {
    return sizeOf(this.#freeNumbers(taken));
  }

  #freeNumbers(taken: readonly Cidr[]): Spans {
    const ofFamily = taken.filter(({ family }) => family === this.subnet.family);
    return subtract(this.#all, [...this.#barren, ...ofFamily.map((block) => this.#numbersOf(block))]);
  }

  #numbersOf(block: Cidr): Span {
    const { first, last } = spanOf(block);
    return { first: first >> this.#hostBits, last: last >> this.#hostBits };
  }
}
