import { createHash } from 'node:crypto';

/** A stream of choices that depends only on its label. */
export class Random {
  #state: number;

  constructor(label: string) {
    this.#state = createHash('sha256').update(label).digest().readUInt32LE() || 1;
  }

  /** In [0, 1), from a 32-bit xorshift generator. */
  next(): number {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (Math.imul(this.#state, 0x9e3779b1) >>> 0) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  /** Both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  /** Each order of magnitude is as likely as the next. */
  upTo(most: number): number {
    return Math.round(most ** this.next());
  }

  pick<T>(options: readonly T[]): T {
    return options[this.between(0, options.length - 1)];
  }

  weighted<T extends string>(weights: Record<T, number>): T {
    const options = Object.entries<number>(weights);
    let left = this.next() * options.reduce((sum, [, weight]) => sum + weight, 0);
    return options.find(([, weight]) => (left -= weight) < 0)![0] as T;
  }
}
