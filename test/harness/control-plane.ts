import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Cluster } from './cluster.ts';
import { CRDS, scratchDir } from './paths.ts';
import { Daemon, freePort, output } from './processes.ts';
import { findTool } from './tools.ts';

const flags = (values: Record<string, string | number>) =>
  Object.entries(values).map(([name, value]) => `--${name}=${value}`);

/** Collecting garbage less often trades some memory for CPU, which tests are short of. */
const GO_ENV = { GOGC: '300' };

/** A server that comes back on the same port with the same data. */
function restartable(command: string, args: string[], ready: () => Promise<boolean>) {
  const server = {
    daemon: undefined as Daemon | undefined,
    async start() {
      server.daemon = new Daemon(command, args, GO_ENV);
      await server.daemon.until(ready);
    },
    async stop() {
      await server.daemon?.stop('SIGKILL');
    },
    async restart() {
      await server.stop();
      await server.start();
    },
  };
  return server;
}

type Options = {
  /** Objects, files or folders to apply: our CRDs unless given. */
  crds?: (string | object)[];
  apiServerArgs?: string[];
  /** The cluster's authority is an intermediate. `access.ca` holds it, and then its root. */
  intermediate?: boolean;
};

/** A real etcd and kube-apiserver on loopback, with RBAC. No controllers run. */
export async function startControlPlane({ crds = [CRDS], apiServerArgs = [], intermediate }: Options = {}) {
  const etcdPath = await findTool('etcd');
  const apiServerPath = await findTool('kube-apiserver');
  const dir = scratchDir();
  const file = (name: string, text: string) => {
    writeFileSync(join(dir, name), text, { mode: 0o600 });
    return join(dir, name);
  };

  // Slow to load, and most test files use the shared control plane.
  const { createAuthority } = await import('./certificates.ts');
  const root = await createAuthority();
  const { issue, ...authority } = intermediate ? await createAuthority(root.signer) : root;
  const ca = authority.ca + (intermediate ? root.ca : '');
  const serving = await issue('CN=kube-apiserver', ['127.0.0.1', '::1']);
  const admin = await issue('CN=admin, O=system:masters');
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const accountKey = file('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }) as string);

  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const member = (dataDir: string) => ({
    'data-dir': dataDir,
    'initial-advertise-peer-urls': peerUrl,
    'initial-cluster': `default=${peerUrl}`,
  });
  const dataDir = join(dir, 'etcd');
  const etcdFlags = flags({
    ...member(dataDir),
    'listen-client-urls': etcdUrl,
    'advertise-client-urls': etcdUrl,
    'listen-peer-urls': peerUrl,
  });
  const etcd = restartable(etcdPath, etcdFlags, async () => (await fetch(`${etcdUrl}/health`)).ok);

  const port = await freePort();
  const server = `https://127.0.0.1:${port}`;
  const cluster = new Cluster({ server, ca, token, clientCert: admin.cert, clientKey: admin.key });
  const apiServerFlags = flags({
    'etcd-servers': etcdUrl,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'secure-port': port,
    // The default reconciler refuses a loopback address.
    'endpoint-reconciler-type': 'none',
    'tls-cert-file': file('server.crt', serving.cert),
    'tls-private-key-file': file('server.key', serving.key),
    'client-ca-file': file('ca.crt', ca),
    'token-auth-file': file('tokens.csv', `${token},admin,admin,system:masters\n`),
    'authorization-mode': 'RBAC',
    'service-account-issuer': server,
    'service-account-key-file': accountKey,
    'service-account-signing-key-file': accountKey,
    'service-cluster-ip-range': '10.96.0.0/16',
    // It would hold pods back until a controller had made their namespace's default account.
    'disable-admission-plugins': 'ServiceAccount',
    'allow-privileged': 'true',
  });
  const apiServerReady = async () => (await cluster.request('GET', '/readyz')).status === 200;
  const apiServer = restartable(apiServerPath, [...apiServerFlags, ...apiServerArgs], apiServerReady);

  const etcdctl = async (...args: string[]) => output(await findTool('etcdctl'), args);

  /** Saves a snapshot of etcd, and gives its path. */
  async function snapshot() {
    const path = join(dir, `${randomUUID()}.snapshot`);
    await etcdctl('snapshot', 'save', path, `--endpoints=${etcdUrl}`);
    return path;
  }

  /** Takes etcd back to a snapshot. Kubernetes' procedure stops the API server meanwhile; not everyone follows it. */
  async function restore(snapshotPath: string, { keepApiServer = false } = {}) {
    const restored = join(dir, 'etcd-restored');
    await etcdctl('snapshot', 'restore', snapshotPath, ...flags(member(restored)));
    await Promise.all([keepApiServer || apiServer.stop(), etcd.stop()]);
    rmSync(dataDir, { recursive: true });
    renameSync(restored, dataDir);
    await etcd.start();
    await (keepApiServer ? apiServer.daemon!.until(apiServerReady) : apiServer.start());
  }

  async function stop() {
    await Promise.all([apiServer.stop(), etcd.stop()]);
    rmSync(dir, { recursive: true, force: true });
  }

  try {
    await etcd.start();
    await apiServer.start();
    await cluster.apply(crds);
  } catch (error) {
    await stop();
    throw error;
  }
  return { cluster, etcd, etcdUrl, apiServer, snapshot, restore, stop, [Symbol.asyncDispose]: stop };
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;
