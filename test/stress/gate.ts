/** Lets any amount of work pass at once, except while it is closed. */
export class Gate {
  readonly #passing = new Set<Promise<unknown>>();
  #closed: Promise<void> | undefined;

  async pass<T>(work: () => Promise<T>) {
    while (this.#closed) await this.#closed;
    const done = work();
    this.#passing.add(done);
    return done.finally(() => this.#passing.delete(done));
  }

  /** Runs `work` alone, once all that was passing has ended. */
  async close<T>(work: () => Promise<T>) {
    while (this.#closed) await this.#closed;
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#closed = promise;
    try {
      await Promise.allSettled(this.#passing);
      return await work();
    } finally {
      this.#closed = undefined;
      resolve();
    }
  }
}
