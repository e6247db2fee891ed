import { httpsWatch } from '../../lib/kube/watch.ts';
import { leaderApi, type Runtime } from './context.ts';
import { metricsIn } from './metrics.ts';
import type { Scope } from './scope.ts';
import { type CacheOptions, type CacheSpec, WatchCache } from './watch-cache.ts';

export type Rollback = Pick<CacheOptions, 'rolledBackAtMs' | 'onRollback'>;

/** Starts each cache of one term when it is first asked for. It outlasts a controller that fails. */
export function cacheFactory(
  { flags, log, credentials, registry }: Runtime,
  term: Scope,
  rollback: Rollback,
) {
  const { gauge, counter } = metricsIn(registry, term);
  const contact = gauge(
    'whereabouts_watch_last_contact_timestamp_seconds',
    'When the watch of a resource last heard from the API server.',
    'resource',
  );
  const restarts = counter(
    'whereabouts_watch_restarts_total',
    'Watches that expired or failed, and were started again.',
    'resource',
    'reason',
  );
  const api = leaderApi(credentials, term);
  const watch = httpsWatch(() => credentials.access());
  const watchSeconds = Math.min(Math.max(Math.round(flags.reconcileIntervalMs / 1000), 3), 60);
  const shared = { ...rollback, api, watch, watchSeconds, signal: term.signal };
  const caches = new Map<string, WatchCache<unknown>>();

  return (spec: CacheSpec<unknown>): WatchCache<unknown> => {
    const resource = spec.label ?? spec.resource.plural;
    const onContact = () => contact.setToCurrentTime({ resource });
    const onRestart = (reason: string) => restarts.inc({ resource, reason });
    const cache =
      caches.get(resource) ??
      new WatchCache(spec, { ...shared, log: log.child({ resource }), onContact, onRestart });
    if (cache.spec !== spec)
      throw new Error(`two caches are labelled ${resource}: give one a label of its own`);
    caches.set(resource, cache);
    return cache;
  };
}
