import type { Json } from '../harness/client.ts';

export const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

/** A few at a time, with the results in order. */
export async function inParallel<T>(items: T[], work: (item: T, index: number) => Promise<Json>) {
  const results: Json[] = [];
  const queue = items.entries();
  await Promise.all(
    times(16, async () => {
      for (const [index, item] of queue) results[index] = await work(item, index);
    }),
  );
  return results;
}
