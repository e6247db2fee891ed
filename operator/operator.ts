import { once } from 'node:events';
import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { Api } from '../lib/kube/api.ts';
import { httpsTransport } from '../lib/kube/https.ts';
import type { Logger } from '../lib/log.ts';
import { metricsPage, type Page, pageServer } from '../lib/serve/pages.ts';
import { VERSION } from '../lib/version.ts';
import { operatorCredentials } from './credentials.ts';
import { Election } from './election.ts';
import type { Flags } from './flags.ts';
import { Leadership } from './leadership.ts';
import { listen } from './listen.ts';
import type { Term } from './runtime/context.ts';
import { serveWebhooks } from './webhooks/server.ts';

const OK: Page = { body: 'ok\n' };

/** Runs one replica until `stop` aborts. It rejects when the replica cannot go on. */
export async function runOperator(flags: Flags, log: Logger, stop: AbortSignal): Promise<void> {
  const credentials = await operatorCredentials(process.env, flags.namespace);
  const api = new Api(httpsTransport(() => credentials.access()));
  const broken = Promise.withResolvers<never>();
  const leadership = new Leadership({ flags, log, credentials, onFailure: broken.reject });
  const registry = replicaRegistry(() => leadership.registry !== undefined);

  const metrics = () => metricsPage(Registry.merge([registry, leadership.registry ?? new Registry()]));
  if (flags.metricsBindAddress) {
    await listen(pageServer({ '/metrics': metrics }), flags.metricsBindAddress, '--metrics-bind-address');
  }
  const webhooks = flags.webhookBindAddress
    ? await serveWebhooks(flags.webhookBindAddress, registry, { api, flags, log, stop })
    : undefined;
  const readiness = (): Page => {
    if (stop.aborted) return { status: 503, body: 'shutting down\n' };
    return webhooks?.isReady() === false ? { status: 503, body: 'no webhook certificate yet\n' } : OK;
  };
  if (flags.healthProbeBindAddress) {
    const probes = pageServer({ '/healthz': () => OK, '/readyz': readiness });
    await listen(probes, flags.healthProbeBindAddress, '--health-probe-bind-address');
  }
  log.info({ version: VERSION, namespace: flags.namespace }, 'started');

  const { lead, onRollback } = leadership;
  const namespace = flags.leaderElectNamespace ?? credentials.namespace;
  const work = flags.leaderElect
    ? new Election({ api, namespace, flags, log, stop, lead, onRollback }).run()
    : leadAlone(lead, stop);
  await Promise.race([broken.promise, work]);
  await webhooks?.close();
}

async function leadAlone(lead: (term: Term) => void, stop: AbortSignal): Promise<void> {
  if (stop.aborted) return;
  lead({ signal: stop, holds: () => !stop.aborted });
  await once(stop, 'abort');
}

/** The metrics of every replica, leading or not. */
function replicaRegistry(leads: () => boolean): Registry {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  new Gauge({
    name: 'whereabouts_operator_build_info',
    help: 'Always 1.',
    labelNames: ['version'],
    registers,
  }).set({ version: VERSION }, 1);
  new Gauge({
    name: 'whereabouts_operator_leader',
    help: '1 while this replica leads, else 0.',
    registers,
    collect() {
      this.set(Number(leads()));
    },
  });
  return registry;
}
