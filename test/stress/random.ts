import { hash } from 'node:crypto';

/** Choices that depend only on the seed and on how many came before. */
export function seeded(seed: string) {
  let draws = 0;
  const fraction = () => hash('sha256', `${seed}/${draws++}`, 'buffer').readUInt32BE() / 2 ** 32;
  return {
    below: (limit: number) => Math.floor(fraction() * limit),
    chance: (probability: number) => fraction() < probability,
    /** One of `[weight, value]`. */
    weighted<T>(choices: [number, T][]): T {
      let rest = fraction() * choices.reduce((sum, [weight]) => sum + weight, 0);
      return choices.find(([weight]) => (rest -= weight) < 0)![1];
    },
  };
}

export type Random = ReturnType<typeof seeded>;
