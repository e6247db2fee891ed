import { once } from 'node:events';
import { backoffMs } from '../../lib/kube/budget.ts';
import { CONTROLLER_FAILED, LEASE_NAME, LEASES } from '../../lib/records/lease.ts';
import { messageOf } from '../../lib/unknown.ts';
import { CACHES } from '../caches.ts';
import { cacheFactory, type Rollback } from './cache-factory.ts';
import { contextFactory, leaderApi, type Runtime } from './context.ts';
import type { Controller } from './controller.ts';
import { eventRecorder } from './events.ts';
import { metricsIn } from './metrics.ts';
import { repeat } from './repeat.ts';
import { Scope } from './scope.ts';

const START_LIMIT_MS = 30_000;
/** With the limit above, less than the five minutes for which the alert and doctor remember a failure. */
const LONGEST_BACKOFF_MS = 120_000;
const FORGIVE_AFTER_MS = 600_000;

/** Gives the function that keeps one controller running for the term, whatever becomes of the others. */
export function supervisor(runtime: Runtime, term: Scope, rollback: Rollback) {
  const { log, credentials, registry } = runtime;
  const cacheFor = cacheFactory(runtime, term, rollback);
  const contextFor = contextFactory(runtime, term);
  const api = leaderApi(credentials, term);
  const lease = { namespace: runtime.leaseNamespace, name: LEASE_NAME };
  const { gauge, counter } = metricsIn(registry, term);
  const up = gauge('whereabouts_controller_up', '1 while the controller runs, else 0.', 'controller');
  const failed = counter('whereabouts_controller_failures_total', 'Times that it failed.', 'controller');

  /** Resolves with what ended the run. */
  async function run({ name, caches, moreCaches, startsWithout, start }: Controller): Promise<unknown> {
    const specs = [
      ...caches.map((each) => [each, CACHES[each]] as const),
      ...Object.entries(moreCaches ?? {}),
    ];
    const watched = specs.map(([key, spec]) => ({ key, cache: cacheFor(spec) }));
    const awaited = watched.filter(({ key }) => !startsWithout?.some((each) => each === key));
    await Promise.all(awaited.map(({ cache }) => cache.synced));
    const scope = new Scope(term);
    const readers = Object.fromEntries(watched.map(({ key, cache }) => [key, cache.readerFor(scope)]));
    const limit = setTimeout(() => scope.end(`it did not start within ${START_LIMIT_MS} ms`), START_LIMIT_MS);
    const begin = async (): Promise<void> => {
      await start(contextFor(scope), readers as Parameters<Controller['start']>[1]);
      clearTimeout(limit);
      if (scope.holds()) up.set({ controller: name }, 1);
    };
    scope.run(() => void begin().catch((error: unknown) => scope.end(error)));
    if (!scope.signal.aborted) await once(scope.signal, 'abort');
    clearTimeout(limit);
    return scope.signal.reason;
  }

  function report(controller: string, error: unknown): void {
    const message = `controller ${controller} failed: ${messageOf(error)}`;
    log.error({ controller, stack: error instanceof Error ? error.stack : undefined }, message);
    up.set({ controller }, 0);
    failed.inc({ controller });
    // A new recorder drops no repeat: doctor tells from the newest event whether the failure lasts.
    const events = eventRecorder('whereabouts-operator', api, log);
    events.record(LEASES, lease, { type: 'Warning', reason: CONTROLLER_FAILED, message });
  }

  return (controller: Controller): void => {
    for (const metric of [up, failed]) metric.inc({ controller: controller.name }, 0);
    let failures = 0;
    void repeat(term.signal, async () => {
      const startedMs = performance.now();
      const error = await run(controller).catch((cause: unknown) => cause);
      if (term.holds()) report(controller.name, error);
      if (performance.now() - startedMs > FORGIVE_AFTER_MS) failures = 0;
      return backoffMs(api.clock, ++failures, 1000, LONGEST_BACKOFF_MS);
    });
  };
}
