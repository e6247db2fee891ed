import { existsSync } from 'node:fs';
import { delimiter } from 'node:path';
import type { Credentials } from '../lib/kube/credentials.ts';
import { readKubeconfig } from '../lib/kube/kubeconfig.ts';
import { serviceAccountCredentials } from '../lib/kube/service-account.ts';
import { messageOf } from '../lib/unknown.ts';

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
  const own = serviceAccountCredentials(env);
  if (own) return own;
  throw new Error(
    'no credentials: set KUBECONFIG, or run in a pod, which has KUBERNETES_SERVICE_HOST and _PORT',
  );
}
