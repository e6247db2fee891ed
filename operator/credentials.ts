import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Credentials } from '../lib/kube/credentials.ts';
import { readKubeconfig } from '../lib/kube/kubeconfig.ts';
import { messageOf } from '../lib/unknown.ts';

const ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

/** `KUBECONFIG`, else the pod's service account. Their namespace is the pod's own, or else `fallbackNamespace`. */
export async function operatorCredentials(
  env: NodeJS.ProcessEnv,
  fallbackNamespace: string,
): Promise<Credentials> {
  if (env.KUBECONFIG) {
    const path = env.KUBECONFIG.split(delimiter).find(existsSync) ?? env.KUBECONFIG;
    const credentials = await readKubeconfig(path).catch((error: unknown) => {
      throw new Error(`cannot use KUBECONFIG ${path}: ${messageOf(error)}`, { cause: error });
    });
    return { ...credentials, namespace: fallbackNamespace };
  }
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) {
    throw new Error(
      'no credentials: set KUBECONFIG, or run in a pod, which has KUBERNETES_SERVICE_HOST and _PORT',
    );
  }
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
