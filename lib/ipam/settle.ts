/** More would queue for connections, where every request turns slow and other calls wait behind them all. */
export const POOLS_AT_ONCE = 8;

/** Like `Promise.all`, but a failure is reported only once the rest have ended, so that no work outlives its call. */
export async function allSettled<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** The same for work on each item, `width` at a time. A failure does not keep the other items from their turn. */
export async function settleEach<T>(
  items: readonly T[],
  width: number,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const waiting = items.values();
  const failures: unknown[] = [];
  const worker = async (): Promise<void> => {
    for (const item of waiting) await work(item).catch((error: unknown) => failures.push(error));
  };
  await Promise.all(items.slice(0, width).map(worker));
  if (failures.length > 0) throw failures[0];
}
