// The operator watches all namespaces, so a test that runs one needs a control plane of its own.
import { writeKubeconfig, type Cluster, type Namespace } from './cluster.ts';
import { parseMetrics, sumOf } from './metrics.ts';
import { dist } from './paths.ts';
import { Daemon, freePort, type Env } from './processes.ts';

export type OperatorFlags = Record<string, string | number | boolean>;

/**
 * Runs the built operator on loopback ports, and waits until it is ready (which does not mean that it leads).
 * Flags have no dashes in front: `{ 'reconcile-interval': '1s' }`. `--namespace` is `where`, or kube-system.
 */
export async function startOperator(
  where: Cluster | Namespace,
  flags: OperatorFlags = {},
  {
    kubeconfig = writeKubeconfig(where.access),
    env = {} as Env,
    waitFor = '/readyz',
    command = [dist('whereabouts-operator')],
  } = {},
) {
  const all = {
    namespace: where.name ?? 'kube-system',
    'metrics-bind-address': `127.0.0.1:${await freePort()}`,
    'health-probe-bind-address': `127.0.0.1:${await freePort()}`,
    'webhook-host': '127.0.0.1',
    'webhook-port': await freePort(),
    ...flags,
  };
  const args = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
  const daemon = new Daemon(command[0], [...command.slice(1), 'controller', ...args], {
    KUBECONFIG: kubeconfig,
    ...env,
  });

  /** The HTTP status of /healthz or /readyz. */
  const probe = async (path: string) =>
    (await fetch(`http://${all['health-probe-bind-address']}${path}`)).status;
  const metricsText = async () => (await fetch(`http://${all['metrics-bind-address']}/metrics`)).text();
  const metrics = async () => parseMetrics(await metricsText());
  const metric = async (name: string, labels?: Record<string, string>) =>
    sumOf(await metrics(), name, labels);

  await daemon.until(async () => (await probe(waitFor)) === 200);
  return {
    daemon,
    webhookPort: Number(all['webhook-port']),
    get logs() {
      return daemon.logs;
    },
    probe,
    metricsText,
    metrics,
    metric,
    leads: async () => (await metric('whereabouts_operator_leader')) === 1,
    /** SIGTERM, which hands the Lease over. Gives the exit code. */
    stop: () => daemon.stop(),
    kill: () => daemon.stop('SIGKILL'),
    [Symbol.asyncDispose]: async () => void (await daemon.stop()),
  };
}

export type Operator = Awaited<ReturnType<typeof startOperator>>;
