import { setMaxListeners } from 'node:events';
import { Registry } from 'prom-client';
import { CONTROLLERS } from './controllers.ts';
import { type ContextParts, createContext, type Term } from './runtime/context.ts';

interface Parts extends Pick<ContextParts, 'flags' | 'log' | 'credentials'> {
  /** A controller could not start. */
  readonly onFailure: (error: unknown) => void;
}

/** Runs the controllers while this replica leads. */
export class Leadership {
  readonly #parts: Parts;
  #running: { term: Term; registry: Registry; ending: AbortController } | undefined;
  #rolledBackAtMs: number | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** The controllers' metrics. Undefined unless this replica leads. */
  get registry(): Registry | undefined {
    return this.#running?.term.holds() ? this.#running.registry : undefined;
  }

  readonly lead = (term: Term): void => {
    // The term's gauges would keep its caches in memory.
    term.signal.addEventListener('abort', () => (this.#running = undefined));
    this.#start(term);
  };

  /** Nothing that a controller remembers can be trusted after a restore, so all start again with nothing. */
  readonly onRollback = (evidence: string): void => {
    this.#parts.log.warn(
      { evidence },
      'resource versions went back, as after an etcd restore: listing again',
    );
    this.#rolledBackAtMs = Date.now();
    if (!this.#running) return;
    this.#running.ending.abort();
    this.#start(this.#running.term);
  };

  #start(term: Term): void {
    const { onFailure, ...parts } = this.#parts;
    const [registry, ending] = [new Registry(), new AbortController()];
    this.#running = { term, registry, ending };
    const signal = AbortSignal.any([term.signal, ending.signal]);
    setMaxListeners(0, signal);
    const holds = () => !signal.aborted && term.holds();
    const context = createContext({
      ...parts,
      registry,
      term: { signal, holds },
      rolledBackAtMs: this.#rolledBackAtMs,
      onRollback: this.onRollback,
    });
    Promise.all(CONTROLLERS.map(async (start) => start(context))).catch((error: unknown) => {
      if (holds()) onFailure(error);
    });
  }
}
