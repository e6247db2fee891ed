import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../unknown.ts';
import type { Credentials } from './credentials.ts';

const ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The pod's own account and namespace. Undefined outside a pod. */
export function serviceAccountCredentials(env: NodeJS.ProcessEnv): Credentials | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) return undefined;
  const server = `https://${/^[^[].*:|^:/.test(host) ? `[${host}]` : host}:${port}`;
  const read = (name: string): string => {
    try {
      return readFileSync(join(env.SERVICE_ACCOUNT_PATH || ACCOUNT_DIR, name), 'utf8').trim();
    } catch (error) {
      throw new Error(
        `cannot read the service account: ${messageOf(error)}; mount its token or set KUBECONFIG`,
        { cause: error },
      );
    }
  };
  return {
    namespace: read('namespace'),
    // Kubelet replaces both files while we run.
    access: () =>
      Promise.resolve({
        server,
        headers: { authorization: `Bearer ${read('token')}` },
        tls: { ca: read('ca.crt'), rejectUnauthorized: true },
      }),
  };
}
