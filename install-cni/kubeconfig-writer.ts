import { join } from 'node:path';
import { KUBECONFIG_FILE } from '../lib/cni/node-files.ts';
import { type Credentials as ApiCredentials, DEFAULT_NAMESPACE } from '../lib/kube/credentials.ts';
import { renderKubeconfig } from '../lib/kube/installed-kubeconfig.ts';
import type { Logger } from '../lib/log.ts';
import type { Connections } from '../lib/plugin/connections.ts';
import { putFile } from './atomic-file.ts';
import type { Credentials } from './credentials.ts';
import type { DiskHealth } from './disk-health.ts';
import type { Settings } from './settings.ts';

function inMemory(
  { server, namespace = DEFAULT_NAMESPACE }: Settings,
  { token, ca }: Credentials,
): ApiCredentials {
  const access = {
    server,
    headers: { authorization: `Bearer ${token}` },
    tls: { ca, rejectUnauthorized: ca !== undefined },
  };
  return { namespace, access: () => Promise.resolve(access) };
}

/** Gives a function that puts credentials in the kubeconfig. While that fails, the agent gets them from memory. */
export function kubeconfigWriter(
  settings: Settings,
  connections: Connections,
  disk: DiskHealth,
  log: Logger,
) {
  const path = join(settings.configDir, KUBECONFIG_FILE);
  return async (credentials: Credentials): Promise<void> => {
    try {
      // Compared with the file, not with our last write: another installer may have come and gone since.
      const changed = await putFile(path, renderKubeconfig(settings, credentials), settings.configMode);
      if (changed) log.info({ path }, 'kubeconfig updated');
      connections.override(path, undefined);
      disk.wrote('kubeconfig', path);
    } catch (error) {
      connections.override(path, inMemory(settings, credentials));
      disk.wrote('kubeconfig', path, error);
    }
  };
}
