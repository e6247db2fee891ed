const FIRST_WAIT_MS = 1000;
const GROWTH = 1.2;
const TIME_OUT_MS = 5 * 60_000;
const FIRST_REPAIR_PAUSE_MS = 10_000;
const LONGEST_REPAIR_PAUSE_MS = 10 * 60_000;

/** When to look at one balancer again. Nothing sleeps: the caller queues its key with the delay. */
export class Pace {
  #busySinceMs: number | undefined;
  #repairs = 0;
  #nextRepairAtMs = 0;

  /** Octavia has taken a write. */
  wrote(nowMs: number): number {
    this.#busySinceMs = nowMs;
    return FIRST_WAIT_MS;
  }

  /**
   * The balancer is pending. Each wait is 1.2 times the last, which is the same as the first plus a fifth of the time
   * so far; in that form, a look that comes early does not speed it up. `changedAtMs` is Octavia's own word, which a
   * new leader needs for the time-out.
   */
  busy(nowMs: number, changedAtMs: number): { waitMs: number; timedOut: boolean } {
    const elapsedMs = nowMs - (this.#busySinceMs ??= nowMs);
    return {
      waitMs: FIRST_WAIT_MS + (GROWTH - 1) * Math.min(elapsedMs, TIME_OUT_MS),
      timedOut: elapsedMs >= TIME_OUT_MS || nowMs - changedAtMs >= TIME_OUT_MS,
    };
  }

  /** Zero if something in ERROR may be replaced now. Otherwise the wait, which doubles with each replacement. */
  beforeRepair(nowMs: number): number {
    if (nowMs < this.#nextRepairAtMs) return this.#nextRepairAtMs - nowMs;
    this.#nextRepairAtMs =
      nowMs + Math.min(FIRST_REPAIR_PAUSE_MS * 2 ** this.#repairs++, LONGEST_REPAIR_PAUSE_MS);
    return 0;
  }

  /** The balancer is not pending. */
  idle(): void {
    this.#busySinceMs = undefined;
  }

  /** The balancer is as it should be. */
  settled(): void {
    this.#repairs = 0;
  }
}
