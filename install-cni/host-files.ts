import { existsSync } from 'node:fs';
import { chmod, mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import {
  DIRECT_FILE,
  FLAT_FILE,
  KUBECONFIG_FILE,
  NODE_NAME_FILE,
  PLUGIN_FILE,
  POINTER_FILE,
} from '../lib/cni/node-files.ts';
import { renderKubeconfig } from '../lib/kube/installed-kubeconfig.ts';
import type { Logger } from '../lib/log.ts';
import { linkExecutable, putExecutable, putFile, removeAbandoned } from './atomic-file.ts';
import type { Credentials } from './credentials.ts';
import { putFlatFile } from './flat-file.ts';
import { hostPathOf, type Settings } from './settings.ts';

/** Without a relay nothing would call the agent, and an installer that exits cannot run one. */
export const usesAgent = (settings: Settings): boolean =>
  settings.wantsAgent && settings.staysRunning && existsSync(settings.relaySource);

/** Every file that a finished installation has, the agent's socket aside. */
export function installedFiles({ configDir, binDir, nodeName }: Settings): string[] {
  const configs = [KUBECONFIG_FILE, FLAT_FILE, ...(nodeName === undefined ? [] : [NODE_NAME_FILE])];
  return [
    ...configs.map((name) => join(configDir, name)),
    ...[DIRECT_FILE, POINTER_FILE, PLUGIN_FILE].map((name) => join(binDir, name)),
  ];
}

async function checkPlaces({ binDir, pluginSource }: Settings): Promise<void> {
  const [bin, source] = await Promise.all(
    [binDir, pluginSource].map((path) => stat(path).catch(() => undefined)),
  );
  if (!bin?.isDirectory()) {
    throw new Error(
      `CNI_BIN_DIR "${binDir}" is not a directory (mount the host's CNI binary directory there)`,
    );
  }
  if (!source?.isFile() || source.size === 0) {
    throw new Error(`CNI_BIN_SRC "${pluginSource}" is missing or empty (expected the single-file plugin)`);
  }
}

async function logged(log: Logger, path: string, put: (path: string) => Promise<boolean>): Promise<void> {
  log.info({ path }, (await put(path)) ? 'written' : 'already up to date');
}

/**
 * Everything but the file that the runtime executes. Each file comes after those it leads to, and
 * whichever plugin is installed now, a Go one included, can read the configs.
 */
export async function prepareHost(settings: Settings, credentials: Credentials, log: Logger): Promise<void> {
  const { binDir, configDir, configMode, nodeName } = settings;
  await checkPlaces(settings);
  if (await mkdir(configDir, { recursive: true, mode: 0o755 })) await chmod(configDir, 0o755);
  if (settings.stateDir !== undefined) await mkdir(settings.stateDir, { recursive: true, mode: 0o700 });
  await removeAbandoned(configDir);
  await removeAbandoned(binDir);

  const kubeconfig = renderKubeconfig(settings, credentials);
  await logged(log, join(configDir, KUBECONFIG_FILE), (path) => putFile(path, kubeconfig, configMode));
  if (nodeName === undefined)
    log.warn('NODENAME is not set; the plugin will take the host name for the node name');
  else await logged(log, join(configDir, NODE_NAME_FILE), (path) => putFile(path, nodeName, configMode));
  await logged(log, join(configDir, FLAT_FILE), () => putFlatFile(settings, log));
  await logged(log, join(binDir, POINTER_FILE), (path) => putFile(path, `${hostPathOf(configDir)}\n`, 0o644));
  await logged(log, join(binDir, DIRECT_FILE), (path) => putExecutable(settings.pluginSource, path));
}

/** The one rename that switches the node over. */
export function activatePlugin(settings: Settings, withAgent: boolean, log: Logger): Promise<void> {
  return logged(log, join(settings.binDir, PLUGIN_FILE), (path) =>
    withAgent
      ? putExecutable(settings.relaySource, path)
      : linkExecutable(join(settings.binDir, DIRECT_FILE), path),
  );
}
