import type { Registry } from 'prom-client';
import { ApiError } from '../../lib/kube/api-error.ts';
import { Api } from '../../lib/kube/api.ts';
import type { Credentials } from '../../lib/kube/credentials.ts';
import { httpsTransport } from '../../lib/kube/https.ts';
import type { KubeObject } from '../../lib/kube/resource.ts';
import type { Transport } from '../../lib/kube/transport.ts';
import { httpsWatch } from '../../lib/kube/watch.ts';
import type { Logger } from '../../lib/log.ts';
import { messageOf } from '../../lib/unknown.ts';
import type { Flags } from '../flags.ts';
import { type EventRecorder, eventRecorder } from './events.ts';
import { runtimeMetrics } from './metrics.ts';
import { type CacheHost, type CacheSpec, WatchCache } from './watch-cache.ts';
import { type Reconcile, WorkQueue } from './work-queue.ts';

/** One stretch of leadership. */
export interface Term {
  readonly signal: AbortSignal;
  /** Asks the clock, so it is right even when the process has just been thawed and no timer has fired yet. */
  holds(): boolean;
}

/** What a controller works with. Each term has its own, so controllers keep no state outside it. */
export interface OperatorContext {
  readonly flags: Flags;
  /** Sends nothing once the term is over. */
  readonly api: Api;
  /** Aborts when the term is over. Caches and queues then stop by themselves. */
  readonly signal: AbortSignal;
  /** Served while the term lasts. */
  readonly registry: Registry;
  readonly log: Logger;
  /** Starts the cache, or gives the one already started for this spec. */
  cache<T extends KubeObject, Kept>(spec: CacheSpec<T, Kept>): WatchCache<Kept>;
  /** A queue whose failures are logged, counted and retried. */
  queue(controller: string, reconcile: Reconcile, concurrency?: number): WorkQueue;
  events(component: string): EventRecorder;
}

export interface ContextParts
  extends
    Pick<OperatorContext, 'flags' | 'registry' | 'log'>,
    Pick<CacheHost, 'rolledBackAtMs' | 'onRollback'> {
  readonly credentials: Credentials;
  readonly term: Term;
}

export function createContext({
  flags,
  registry,
  log,
  credentials,
  term,
  ...rollback
}: ContextParts): OperatorContext {
  const { signal } = term;
  const api = leaderApi(credentials, term);
  const watch = httpsWatch(() => credentials.access());
  const watchSeconds = Math.min(Math.max(Math.round(flags.reconcileIntervalMs / 1000), 3), 60);
  const caches = new Map<string, { spec: object; cache: unknown }>();
  const queues = new Map<string, WorkQueue>();
  const metrics = runtimeMetrics(registry, queues);

  function cache<T extends KubeObject, Kept>(spec: CacheSpec<T, Kept>): WatchCache<Kept> {
    const resource = spec.label ?? spec.resource.plural;
    if (!caches.has(resource)) {
      const onContact = () => metrics.contact.setToCurrentTime({ resource });
      const onRestart = (reason: string) => metrics.restarts.inc({ resource, reason });
      // A watch that never gets through is then as old as the term.
      onContact();
      const host = { api, watch, watchSeconds, signal, log: log.child({ resource }), onContact, onRestart };
      caches.set(resource, { spec, cache: WatchCache.start(spec, { ...host, ...rollback }) });
    }
    const started = caches.get(resource);
    // In shared metrics, a healthy watch would hide a dead one.
    if (started?.spec !== spec)
      throw new Error(`two caches are labelled ${resource}: share the spec, or give one a label`);
    return started.cache as WatchCache<Kept>;
  }

  function queue(controller: string, reconcile: Reconcile, concurrency = 4): WorkQueue {
    if (queues.has(controller)) throw new Error(`two queues are labelled ${controller}`);
    for (const result of ['success', 'error']) metrics.reconciles.inc({ controller, result }, 0);
    const created = new WorkQueue(reconcile, {
      concurrency,
      signal,
      onDone(key, { seconds, error }) {
        metrics.reconciles.inc({ controller, result: error === undefined ? 'success' : 'error' });
        metrics.durations.observe({ controller }, seconds);
        if (error !== undefined) log.error({ controller, key }, messageOf(error));
      },
    });
    queues.set(controller, created);
    return created;
  }

  const events = (component: string) => eventRecorder(component, api, log);
  return { flags, api, signal, registry, log, cache, queue, events };
}

function leaderApi(credentials: Credentials, term: Term): Api {
  const transport = httpsTransport(async () => {
    const access = await credentials.access();
    if (term.holds()) return access;
    throw new ApiError('unavailable', 'this replica no longer leads');
  });
  const send: Transport = (request) => transport({ ...request, signal: term.signal });
  return new Api(Object.assign(send, { closedConnections: transport.closedConnections }));
}
