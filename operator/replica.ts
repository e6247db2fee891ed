import { once, setMaxListeners } from 'node:events';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { keepMemorySmall } from '../lib/heap.ts';
import { Api } from '../lib/kube/api.ts';
import { httpsTransport } from '../lib/kube/https.ts';
import { createLogger, type Logger } from '../lib/log.ts';
import { metricsPage, type Page, pageServer } from '../lib/serve/pages.ts';
import { messageOf } from '../lib/unknown.ts';
import { VERSION } from '../lib/version.ts';
import { operatorCredentials } from './credentials.ts';
import type { Flags } from './flags.ts';
import { listen } from './listen.ts';
import type { Controller } from './runtime/controller.ts';
import { LeaderElector } from './runtime/leader-election.ts';
import { controllerManager } from './runtime/manager.ts';
import { metricsIn } from './runtime/metrics.ts';
import { endScopeOf } from './runtime/scope.ts';
import { serveWebhooks } from './webhooks/server.ts';

const OK: Page = { body: 'ok\n' };

/** Runs this process as one replica, and ends it on a signal or on a failure that is no controller's. */
export async function runReplica(flags: Flags, controllers: readonly Controller[]): Promise<void> {
  keepMemorySmall();
  const log = createLogger('whereabouts-operator', flags.logLevel);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  const exit = (error: unknown, stack?: string): never => {
    log.error({ stack }, messageOf(error));
    process.exit(1);
  };
  process.on('uncaughtException', (error) => endScopeOf(error) || exit(error, error.stack));
  await serve(flags, controllers, log, stop.signal).catch(exit);
  log.info('stopped');
  process.exit(0);
}

async function serve(flags: Flags, controllers: readonly Controller[], log: Logger, stop: AbortSignal) {
  const credentials = await operatorCredentials(process.env, flags.namespace);
  const api = new Api(httpsTransport(() => credentials.access()));
  const registry = new Registry();
  const namespace = flags.leaderElectNamespace || credentials.namespace;
  const annotations = new Map<string, string>();
  const runtime = {
    flags,
    log,
    credentials,
    registry,
    leaseNamespace: namespace,
    leaseAnnotations: annotations,
  };
  const { lead, leads, onRollback } = controllerManager(runtime, controllers);

  const metrics = metricsIn(registry);
  collectDefaultMetrics({ register: registry });
  metrics.gauge('whereabouts_operator_build_info', 'Always 1.', 'version').set({ version: VERSION }, 1);
  const leader = metrics.gauge('whereabouts_operator_leader', '1 while this replica leads, else 0.');
  const scrape = () => {
    leader.set(Number(leads()));
    return metricsPage(registry);
  };
  if (flags.metricsBindAddress)
    await listen(pageServer({ '/metrics': scrape }), flags.metricsBindAddress, '--metrics-bind-address');
  const webhooks = flags.webhookPort ? await serveWebhooks(metrics, { api, flags, log, stop }) : undefined;
  const readiness = (): Page => {
    if (stop.aborted) return { status: 503, body: 'shutting down\n' };
    return webhooks?.isReady() === false ? { status: 503, body: 'no webhook certificate yet\n' } : OK;
  };
  if (flags.healthProbeBindAddress) {
    const probes = pageServer({ '/healthz': () => OK, '/readyz': readiness });
    await listen(probes, flags.healthProbeBindAddress, '--health-probe-bind-address');
  }
  log.info({ version: VERSION, namespace: flags.namespace }, 'started');

  if (flags.leaderElect) {
    await new LeaderElector({ api, namespace, annotations, flags, log, stop, lead, onRollback }).run();
  } else if (!stop.aborted) {
    lead({ signal: stop, holds: () => !stop.aborted });
    await once(stop, 'abort');
  }
  await webhooks?.close();
}
