/** A burst is over when nothing has changed for this long. */
export const GATHER_MS = 1000;

/** Lets the changes of one burst become one sync, or a few if it goes on and on. */
export class Bursts {
  readonly #longestMs: number;
  readonly #open = new Map<string, { readonly firstMs: number; readonly lastMs: number }>();

  constructor(longestMs = GATHER_MS) {
    this.#longestMs = longestMs;
  }

  note(key: string, nowMs: number): void {
    this.#open.set(key, { firstMs: this.#open.get(key)?.firstMs ?? nowMs, lastMs: nowMs });
  }

  /** How much longer to wait. At 0 the burst is forgotten, and the caller must sync. */
  waitMs(key: string, nowMs: number): number {
    const burst = this.#open.get(key);
    const dueMs = burst ? Math.min(burst.lastMs + GATHER_MS, burst.firstMs + this.#longestMs) : nowMs;
    if (dueMs <= nowMs) this.#open.delete(key);
    return Math.max(dueMs - nowMs, 0);
  }
}
