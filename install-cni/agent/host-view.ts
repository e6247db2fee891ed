import { hostname } from 'node:os';
import { join } from 'node:path';
import { Declined, type Host } from '../../lib/plugin/host.ts';
import { hostPathOf, type Settings } from '../settings.ts';

/** The host as the agent's container sees it: the installer's own directories, and nothing else. */
export function hostView({ configDir, stateDir }: Pick<Settings, 'configDir' | 'stateDir'>): Host {
  const mounts = [configDir, ...(stateDir === undefined ? [] : [stateDir])].map((mount) => ({
    mount,
    prefix: join(hostPathOf(mount), '/'),
  }));
  return {
    installedDir: hostPathOf(configDir),
    hostname,
    localPath(hostPath) {
      // On the host, ".." after a symlink could lead anywhere.
      if (hostPath.startsWith('/') && !hostPath.split('/').includes('..')) {
        const path = join(hostPath, '/');
        for (const { mount, prefix } of mounts) {
          if (path.startsWith(prefix)) return join(mount, path.slice(prefix.length, -1));
        }
      }
      throw new Declined(`${JSON.stringify(hostPath)} is not one of the installer's files`);
    },
  };
}
