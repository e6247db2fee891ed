import type { Clock, HttpResponse, Transport } from '../../lib/kube/transport.ts';
import { type ApiServer, type Change, keyOf, parseRequest, refusal, type Request } from './api-server.ts';
import type { Delay, Fate } from './plan.ts';
import { Random } from './random.ts';
import type { Scheduler } from './scheduler.ts';

/** What lies between the processes and the API server. */
export interface Wire {
  readonly scheduler: Scheduler;
  readonly server: ApiServer;
  readonly salt?: number;
  /** A process does not learn that an idle connection has closed. */
  readonly hidesClosings?: boolean;
  fateOf(key: string, request: Request): Fate;
  serve(sender: Process, request: Request, fate: Fate): HttpResponse;
}

/** A program that can be killed. Its timers and replies then never come, but what it has sent still arrives. */
export class Process {
  readonly name: string;
  /** A node's name, or `operator`. */
  readonly host: string;
  readonly clock: Clock;
  readonly died: Promise<void>;
  alive = true;
  readonly #wire: Wire;
  readonly #counts = new Map<string, number>();
  readonly #die: () => void;

  constructor(wire: Wire, host: string, name: string) {
    this.#wire = wire;
    this.host = host;
    this.name = name;
    const { scheduler } = wire;
    const random = new Random(`${name} ${wire.salt}`);
    this.clock = {
      now: () => Math.floor(scheduler.nowMs),
      sleep: (ms) => new Promise((resolve) => scheduler.after(ms, () => this.alive && resolve())),
      random: () => random.next(),
    };
    ({ promise: this.died, resolve: this.#die } = Promise.withResolvers<void>());
    Object.assign(this.transport, {
      closedConnections: () => (wire.hidesClosings ? 0 : wire.server.rollBacks),
    });
  }

  kill(quietly = false): void {
    if (this.alive && !quietly) this.#wire.scheduler.log(this.name, 'is killed');
    this.alive = false;
    this.#die();
  }

  readonly transport: Transport = (sent) =>
    new Promise((resolve, reject) => {
      if (!this.alive) return;
      const { scheduler, server, fateOf, serve } = this.#wire;
      const { rollBacks } = server;
      const isCut = () => server.rollBacks > rollBacks;
      const request = parseRequest(sent);
      const label = `${request.method} ${shortName(request)}`;
      const count = (this.#counts.get(label) ?? 0) + 1;
      this.#counts.set(label, count);
      const fate = fateOf(`${this.name} ${label} #${count}`, request);
      const { fault, there, back } = fate;
      const reset = () => this.alive && reject(new Error('connection reset'));

      if (fault === 'killed' || fault === 'killed-sending') this.kill();
      if (fault === 'killed') return;
      if (fault === 'late') scheduler.after(1, reset);
      this.#delay(request, there, () => {
        if (isCut()) return reset();
        const response =
          fault === 'error'
            ? refusal(500, 'InternalError')
            : fault === 'busy'
              ? { ...refusal(429, 'TooManyRequests'), retryAfterMs: 1000 }
              : serve(this, request, fate);
        const remark =
          !this.alive || fault === 'late' ? ' (lands late)' : fault === 'lost' ? ' (reply lost)' : '';
        if (request.name || request.plural in SHORT || request.plural === 'pods')
          scheduler.log(this.name, `${label}${summary(request)} -> ${response.status}${remark}`);
        this.#delay(request, back, () =>
          fault === 'lost' || isCut() ? reset() : this.alive && resolve(response),
        );
      });
    });

  #delay(request: Request, { ms, writes, thenMs = 1 }: Delay = { ms: 1 }, then: () => void): void {
    const { scheduler, server } = this.#wire;
    let left = writes ?? 0;
    const watch = (change: Change) => {
      if (keyOf(change) !== keyOf(request) || --left > 0) return;
      cancel();
      server.watchers.delete(watch);
      scheduler.after(thenMs, then);
    };
    const cancel = scheduler.after(ms, () => (server.watchers.delete(watch), then()));
    if (writes) server.watchers.add(watch);
  }
}

const SHORT: Record<string, string> = { ippools: 'pool', overlappingrangeipreservations: 'reservation' };

const shortName = ({ plural, name = '*' }: Request) => `${SHORT[plural] ?? plural.replace(/s$/, '')} ${name}`;

function summary({ method, body, query }: Request): string {
  if (method === 'GET') return query?.has('resourceVersion') ? ' (cached)' : '';
  const entries = Object.entries<{ id: string } | null>(body.spec?.allocations ?? {});
  const content =
    body.spec?.containerid ?? entries.map(([key, entry]) => `${key}=${entry?.id ?? 'free'}`).join(' ');
  return ` {${content}}`;
}
