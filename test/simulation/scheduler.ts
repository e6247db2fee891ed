import { setImmediate } from 'node:timers/promises';
import type { Excuse } from './excuses.ts';

const START_MS = Date.UTC(2030, 0, 1);
/** A run takes about a thousand. */
const MOST_STEPS = 40_000;

export const RULES = [
  'duplicate',
  'unrecorded',
  'own-address',
  'unrestored',
  'restore',
  'changed',
  'answer',
  'offer',
  'quota',
  'unrested',
  'dropped',
  'request',
  'crash',
  'hang',
  'stuck',
  'leak',
] as const;
export type Rule = (typeof RULES)[number];

/** A broken invariant. Shrinking keeps `rule` the same. */
export class Violation extends Error {
  readonly rule: Rule;

  constructor(rule: Rule, message: string) {
    super(`${rule}: ${message}`);
    this.rule = rule;
  }
}

/** Virtual time. One event runs at a time, and all code that it wakes runs until it waits again. */
export class Scheduler {
  nowMs = START_MS;
  steps = 0;
  violation: Violation | undefined;
  /** Every other rule is passed over. */
  only: Rule | undefined;
  /** This excuse is not accepted. */
  denied: Excuse | undefined;
  /** The excuses without which this run would have failed. */
  readonly excuses = new Set<Excuse>();
  readonly trace: string[] = [];
  /** The next event is last. */
  readonly #events: { atMs: number; run: () => void }[] = [];

  get elapsedMs(): number {
    return this.nowMs - START_MS;
  }

  /** Returns a function that cancels the event. */
  after(ms: number, run: () => void): () => void {
    const event = { atMs: this.nowMs + ms, run };
    this.#events.splice(this.#events.findLastIndex(({ atMs }) => atMs > event.atMs) + 1, 0, event);
    return () => {
      if (this.#events.includes(event)) this.#events.splice(this.#events.indexOf(event), 1);
    };
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  log(actor: string, text: string): void {
    if (!this.violation)
      this.trace.push(`${this.elapsedMs.toFixed(0).padStart(7)}  ${actor.padEnd(12)} ${text}`);
  }

  fail(rule: Rule, message: string, excuse?: Excuse): void {
    if (this.violation || (this.only ?? rule) !== rule) return;
    if (!excuse || excuse === this.denied) this.violation = new Violation(rule, message);
    else if (!this.excuses.has(excuse)) {
      this.log('excused', `${excuse}: ${message}`);
      this.excuses.add(excuse);
    }
  }

  /** Runs `work` and every event that follows from it, with `check` after each, until one finds a violation. */
  async finish(work: () => Promise<unknown>, check: () => void): Promise<void> {
    if (this.violation) return;
    let ended = false;
    work().then(
      () => (ended = true),
      (error) => this.fail('crash', error.stack),
    );
    for (;;) {
      await setImmediate();
      check();
      if (this.violation) return;
      const event = this.#events.pop();
      if (!event)
        return ended ? undefined : this.fail('hang', 'a call waits for something that will never happen');
      if (++this.steps > MOST_STEPS) return this.fail('hang', `still busy after ${MOST_STEPS} steps`);
      this.nowMs = event.atMs;
      event.run();
    }
  }
}
