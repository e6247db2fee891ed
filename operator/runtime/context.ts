import type { Registry } from 'prom-client';
import { ApiError } from '../../lib/kube/api-error.ts';
import { Api } from '../../lib/kube/api.ts';
import type { Credentials } from '../../lib/kube/credentials.ts';
import { httpsTransport } from '../../lib/kube/https.ts';
import type { Transport } from '../../lib/kube/transport.ts';
import type { Logger } from '../../lib/log.ts';
import { messageOf } from '../../lib/unknown.ts';
import type { Flags } from '../flags.ts';
import { type EventRecorder, eventRecorder } from './events.ts';
import type { Term } from './leader-election.ts';
import { type Metrics, metricsIn } from './metrics.ts';
import type { Scope } from './scope.ts';
import { type Reconcile, WorkQueue } from './work-queue.ts';

/** What one run of a controller works with. It keeps no state outside this, so that the next run starts afresh. */
export interface OperatorContext {
  readonly flags: Flags;
  /** Aborts when the run is over. Its requests, queues, cache handlers and metrics then go by themselves. */
  readonly signal: AbortSignal;
  /** False once the run is over, or the Lease may have passed on. Ask before a request that is not `api`'s. */
  readonly holds: () => boolean;
  readonly api: Api;
  readonly metrics: Metrics;
  readonly log: Logger;
  /** Undefined without an election. The annotations go out with its renewals, until the term ends. */
  readonly lease?: { readonly namespace: string; readonly annotations: Map<string, string> };
  /** A queue whose failures are logged, counted and retried. */
  queue(label: string, reconcile: Reconcile, concurrency?: number): WorkQueue;
  events(component: string): EventRecorder;
}

/** What lasts as long as the process. */
export interface Runtime extends Pick<OperatorContext, 'flags' | 'log'> {
  readonly credentials: Credentials;
  readonly registry: Registry;
  readonly leaseNamespace: string;
  readonly leaseAnnotations: Map<string, string>;
}

/** Makes the contexts of one term, which share the metrics of their queues. */
export function contextFactory(runtime: Runtime, term: Scope) {
  const { flags, log, credentials, registry, leaseNamespace, leaseAnnotations } = runtime;
  const lease = flags.leaderElect ? { namespace: leaseNamespace, annotations: leaseAnnotations } : undefined;
  term.defer(() => leaseAnnotations.clear());
  const queues = new Map<string, WorkQueue>();
  const { counter, histogram, collected } = metricsIn(registry, term);
  const queueGauge = (name: string, help: string, read: (queue: WorkQueue) => number) =>
    collected(name, help, 'controller', () => queues.entries().map(([label, each]) => [label, read(each)]));
  queueGauge('whereabouts_workqueue_depth', 'Keys that are due and wait for a worker.', ({ depth }) => depth);
  queueGauge(
    'whereabouts_workqueue_oldest_seconds',
    'For how long the oldest unfinished key has been due.',
    ({ oldestMs }) => oldestMs / 1000,
  );
  const reconciles = counter(
    'whereabouts_reconcile_total',
    'Finished runs of a controller for one key.',
    'controller',
    'result',
  );
  const durations = histogram(
    'whereabouts_reconcile_duration_seconds',
    'The time that a controller took for one key.',
    'controller',
  );

  return (scope: Scope): OperatorContext => {
    const { signal } = scope;
    const api = leaderApi(credentials, scope);

    function queue(controller: string, reconcile: Reconcile, concurrency = 4): WorkQueue {
      if (queues.has(controller)) throw new Error(`two queues are labelled ${controller}`);
      for (const result of ['success', 'error']) reconciles.inc({ controller, result }, 0);
      const created = new WorkQueue(reconcile, {
        concurrency,
        signal,
        onDone(key, { seconds, error }) {
          reconciles.inc({ controller, result: error === undefined ? 'success' : 'error' });
          durations.observe({ controller }, seconds);
          if (error !== undefined) log.error({ controller, key }, messageOf(error));
        },
      });
      queues.set(controller, created);
      scope.defer(() => queues.delete(controller));
      return created;
    }

    const events = (component: string) => eventRecorder(component, api, log);
    const holds = () => scope.holds();
    return { flags, api, signal, holds, metrics: metricsIn(registry, scope), log, lease, queue, events };
  };
}

/** A client with connections of its own, which sends nothing once the scope is over. */
export function leaderApi(credentials: Credentials, scope: Term): Api {
  const transport = httpsTransport(async () => {
    const access = await credentials.access();
    if (scope.holds()) return access;
    throw new ApiError('unavailable', 'this replica no longer leads, or the controller has stopped');
  });
  const send: Transport = (request) => transport({ ...request, signal: scope.signal });
  return new Api(Object.assign(send, { closedConnections: transport.closedConnections }));
}
