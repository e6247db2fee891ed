import type { Clock } from '../../../lib/kube/transport.ts';

/** Longer than the longest pause of a plugin that has lost a conflict. */
export const QUIET_MS = 2000;
/** How long work waits for quiet. A look and then a status may each wait so long, and stay within a minute. */
export const PATIENCE_MS = 20_000;

/** When addresses were last given or freed. The operator keeps out of the way of a burst. */
export class Activity {
  readonly #clock: Clock;
  readonly #lastMs = new Map<string, number>();
  #anyMs = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  touch(pool: string): void {
    this.#anyMs = this.#clock.now();
    this.#lastMs.set(pool, this.#anyMs);
  }

  forget(pool: string): void {
    this.#lastMs.delete(pool);
  }

  /** How much longer to wait for quiet in one pool, or in all. It is 0 once `latestMs` has come. */
  waitMs(pool?: string, latestMs = Infinity): number {
    const lastMs = pool === undefined ? this.#anyMs : (this.#lastMs.get(pool) ?? -Infinity);
    return Math.max(0, Math.min(lastMs + QUIET_MS, latestMs) - this.#clock.now());
  }
}
