import { backoffMs } from '../../lib/kube/budget.ts';
import { systemClock } from '../../lib/kube/transport.ts';

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 30_000;
/** A longer timer would fire at once. Work that comes early only reads its state again. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

/** Brings one key up to date. To come back later it adds its key with a delay; a rejection is retried. */
export type Reconcile = (key: string) => Promise<void>;

export interface QueueOptions {
  readonly concurrency: number;
  readonly signal: AbortSignal;
  readonly onDone: (key: string, outcome: { seconds: number; error?: unknown }) => void;
}

/** Keys to work on. A key waits once however often it is added, and is never worked on twice at a time. */
export class WorkQueue {
  readonly #reconcile: Reconcile;
  readonly #options: QueueOptions;
  /** These two give the time at which each key fell due. */
  readonly #waiting = new Map<string, number>();
  readonly #running = new Map<string, number>();
  readonly #delayed = new Map<string, { atMs: number; timer: NodeJS.Timeout }>();
  readonly #failures = new Map<string, number>();

  constructor(reconcile: Reconcile, options: QueueOptions) {
    this.#reconcile = reconcile;
    this.#options = options;
    options.signal.addEventListener('abort', () => this.#delayed.forEach(({ timer }) => clearTimeout(timer)));
  }

  get depth(): number {
    return this.#waiting.size;
  }

  /** For how long the oldest key that is waiting or running has been due. */
  get oldestMs(): number {
    const now = performance.now();
    return now - [...this.#waiting.values(), ...this.#running.values()].reduce((a, b) => Math.min(a, b), now);
  }

  /** Of several delays for one key, the one that ends first holds. */
  add(key: string, delayMs = 0): void {
    if (this.#options.signal.aborted) return;
    if (delayMs > 0) {
      this.#delay(key, Math.min(delayMs, LONGEST_DELAY_MS));
      return;
    }
    if (this.#waiting.has(key)) return;
    this.#waiting.set(key, performance.now());
    // Not at once: changes that arrive together then cause one run.
    queueMicrotask(() => this.#dispatch());
  }

  #delay(key: string, delayMs: number): void {
    const atMs = performance.now() + delayMs;
    const earlier = this.#delayed.get(key);
    if (earlier && earlier.atMs <= atMs) return;
    clearTimeout(earlier?.timer);
    const timer = setTimeout(() => {
      this.#delayed.delete(key);
      this.add(key);
    }, delayMs);
    this.#delayed.set(key, { atMs, timer });
  }

  #dispatch(): void {
    const { concurrency, signal } = this.#options;
    for (const [key, dueMs] of this.#waiting) {
      if (signal.aborted || this.#running.size >= concurrency) return;
      if (this.#running.has(key)) continue;
      this.#waiting.delete(key);
      this.#running.set(key, dueMs);
      void this.#run(key);
    }
  }

  async #run(key: string): Promise<void> {
    const startedMs = performance.now();
    let error: unknown;
    try {
      await this.#reconcile(key);
      this.#failures.delete(key);
    } catch (cause) {
      error = cause;
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      this.add(key, backoffMs(systemClock, failures, FIRST_RETRY_MS, LONGEST_RETRY_MS));
    }
    this.#running.delete(key);
    if (this.#options.signal.aborted) return;
    this.#options.onDone(key, { seconds: (performance.now() - startedMs) / 1000, error });
    this.#dispatch();
  }
}
