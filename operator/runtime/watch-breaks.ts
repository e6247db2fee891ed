import type { Clock } from '../../lib/kube/transport.ts';

/** A watch counts as running once it has lasted this long. */
const SETTLE_MS = 1000;
/** Longer than it takes to start the next watch. */
const LONG_BREAK_MS = 2500;

export interface Break {
  readonly fromMs: number;
  /** Infinity while it lasts. */
  readonly untilMs: number;
}

/**
 * The times in which a cache had no watch. It uses no timer, because a sweep of a large cluster makes timers seconds
 * late, although the watch has been running.
 */
export class WatchBreaks {
  readonly #clock: Pick<Clock, 'now'>;
  #brokenAtMs: number | undefined;
  #settlesAtMs = Infinity;
  #past: Break | undefined;

  constructor(clock: Pick<Clock, 'now'>) {
    this.#clock = clock;
  }

  watchStarted(): void {
    this.#settlesAtMs = this.#clock.now() + SETTLE_MS;
  }

  /** `silentMs` is how long before its end it had stalled. */
  watchEnded(silentMs: number): void {
    this.#settle();
    this.#settlesAtMs = Infinity;
    this.#brokenAtMs ??= this.#clock.now() - silentMs;
  }

  lastLong(): Break | undefined {
    this.#settle();
    return this.#lastLongUntil(Infinity);
  }

  #settle(): void {
    if (this.#clock.now() < this.#settlesAtMs) return;
    this.#past = this.#lastLongUntil(this.#settlesAtMs);
    this.#brokenAtMs = undefined;
  }

  #lastLongUntil(untilMs: number): Break | undefined {
    const fromMs = this.#brokenAtMs ?? Infinity;
    return Math.min(untilMs, this.#clock.now()) - fromMs > LONG_BREAK_MS ? { fromMs, untilMs } : this.#past;
  }
}
