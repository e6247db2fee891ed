import { spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually, run } from '../commands.ts';
import { kubeconfigText } from '../kubeconfig.ts';
import { API_ADDRESS, HUB_ADDRESS } from './lan.ts';

/** Starts a process that lives as long as the cluster's PID namespace, logging to `dir`. */
export function daemon(dir: string, name: string, command: string, args: string[]) {
  const log = openSync(join(dir, `${name}.log`), 'a');
  const child = spawn(command, args, { stdio: ['ignore', log, log] });
  child.unref();
  return child;
}

/** etcd, the API server, the controllers and the scheduler. Writes `<user>.kubeconfig` for admin and each node. */
export async function startControlPlane(dir: string, nodeNames: string[]) {
  const write = (name: string, content: string | Buffer) => {
    writeFileSync(join(dir, name), content, { mode: 0o600 });
    return join(dir, name);
  };
  const start = (name: string, flags: object) =>
    daemon(
      dir,
      name,
      name,
      Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
    );

  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const signingKey = write('accounts.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const users = [
    { file: 'admin', name: 'admin', group: 'system:masters' },
    ...nodeNames.map((node) => ({ file: node, name: `system:node:${node}`, group: 'system:nodes' })),
  ].map((user) => ({ ...user, token: randomUUID() }));
  const auditPolicy = {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [{ level: 'Metadata', userGroups: ['system:serviceaccounts'] }],
  };

  start('etcd', { 'data-dir': join(dir, 'etcd'), 'unsafe-no-fsync': true });
  start('kube-apiserver', {
    'etcd-servers': 'http://127.0.0.1:2379',
    'advertise-address': HUB_ADDRESS,
    'secure-port': 443,
    // The certificate that it makes for itself here also names the first Service address.
    'cert-dir': dir,
    'service-cluster-ip-range': `${API_ADDRESS}/24`,
    'token-auth-file': write(
      'users.csv',
      users.map((u) => `${u.token},${u.name},${u.name},${u.group}\n`).join(''),
    ),
    'authorization-mode': 'Node,RBAC',
    'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
    'allow-privileged': true,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-account-key-file': signingKey,
    'service-account-signing-key-file': signingKey,
    'kubelet-preferred-address-types': 'InternalIP',
    // With no kube-proxy, webhooks must be called at their pods' addresses.
    'enable-aggregator-routing': true,
    'audit-policy-file': write('audit-policy.json', JSON.stringify(auditPolicy)),
    'audit-log-path': join(dir, 'audit.log'),
  });

  const caFile = join(dir, 'apiserver.crt');
  const kubeconfig = join(dir, 'admin.kubeconfig');
  await eventually(async () => {
    const ca = readFileSync(caFile, 'utf8');
    for (const { file, token } of users) write(`${file}.kubeconfig`, kubeconfigText(API_ADDRESS, ca, token));
    await run('kubectl', ['--kubeconfig', kubeconfig, 'get', '--raw', '/readyz']);
  });
  const common = { kubeconfig, 'leader-elect': false, 'secure-port': 0 };
  start('kube-scheduler', common);
  start('kube-controller-manager', {
    ...common,
    'root-ca-file': caFile,
    'flex-volume-plugin-dir': join(dir, 'volume-plugins'),
  });

  return {
    kubeconfig,
    /** The same token as the API server would have issued it a day earlier, for an hour. */
    expire(token: string) {
      const [header, payload] = token.split('.');
      const claims = JSON.parse(Buffer.from(payload, 'base64url').toString());
      const iat = claims.iat - 86_400;
      const aged = Buffer.from(JSON.stringify({ ...claims, iat, nbf: iat, exp: iat + 3600 }));
      const signed = `${header}.${aged.toString('base64url')}`;
      return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
    },
    /** Every request that a service account has made. */
    auditEvents: () =>
      readFileSync(join(dir, 'audit.log'), 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}
