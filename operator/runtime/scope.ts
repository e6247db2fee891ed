import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import type { Term } from './leader-election.ts';

const running = new AsyncLocalStorage<Scope>();

/** Ends the scope whose timer or promise threw this uncaught error. False if it came from none. */
export function endScopeOf(error: unknown): boolean {
  const scope = running.getStore();
  scope?.end(error);
  return scope !== undefined;
}

/** A part of a term that can end early, such as one run of a controller. `signal.reason` then says why. */
export class Scope implements Term {
  readonly #ending = new AbortController();
  readonly signal = this.#ending.signal;
  readonly #parent: Term;

  constructor(parent: Term) {
    this.#parent = parent;
    setMaxListeners(0, this.signal);
    parent.signal.addEventListener('abort', () => this.end(), { signal: this.signal });
    if (parent.signal.aborted) this.end();
  }

  holds(): boolean {
    return !this.signal.aborted && this.#parent.holds();
  }

  /** If `work` throws, or a timer or promise that it starts does, the scope ends and the process goes on. */
  run(work: () => void): void {
    try {
      if (!this.signal.aborted) running.run(this, work);
    } catch (error) {
      this.end(error);
    }
  }

  /** Runs `undo` when the scope ends, or now if it has. */
  defer(undo: () => unknown): void {
    if (this.signal.aborted) undo();
    else this.signal.addEventListener('abort', undo, { once: true });
  }

  end(error?: unknown): void {
    // Inside the scope, since a controller's own abort listener may throw too.
    running.run(this, () => this.#ending.abort(error));
  }
}
