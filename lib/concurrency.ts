/** Like `Promise.all`, but a failure is reported only once the rest have ended, so that no work outlives its call. */
export async function allSettled<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** The same for work on each item, `width` at a time. A failure does not keep the other items from their turn. */
export async function inParallel<Item, Result>(
  items: readonly Item[],
  width: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const waiting = items.entries();
  const results: Promise<Result>[] = [];
  const worker = async (): Promise<void> => {
    for (const [index, item] of waiting) await (results[index] = work(item)).catch(() => undefined);
  };
  await Promise.all(items.slice(0, width).map(worker));
  return Promise.all(results);
}

/** Callers share a read that has not begun yet, and never join one that has. */
export function sharedReads<T>(read: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const running = new Map<string, Promise<unknown>>();
  const waiting = new Map<string, Promise<T>>();
  return (key) => {
    const joined = waiting.get(key);
    if (joined) return joined;
    const next = Promise.allSettled([running.get(key)]).then(() => {
      waiting.delete(key);
      return read(key);
    });
    waiting.set(key, next);
    running.set(key, next);
    return next;
  };
}

/** Runs work with the same key in the order it came, and other work side by side. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();

  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const mine = this.#last.get(key)?.then(work, work) ?? work();
    this.#last.set(key, mine);
    try {
      return await mine;
    } finally {
      if (this.#last.get(key) === mine) this.#last.delete(key);
    }
  }
}
