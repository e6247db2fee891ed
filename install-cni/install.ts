import { hostname } from 'node:os';
import { join } from 'node:path';
import { KUBECONFIG_FILE } from '../lib/cni/node-files.ts';
import type { Logger } from '../lib/log.ts';
import { Connections } from '../lib/plugin/connections.ts';
import { createPlugin } from '../lib/plugin/plugin.ts';
import { VERSION } from '../lib/version.ts';
import { startAgent } from './agent/agent.ts';
import { hostView } from './agent/host-view.ts';
import { NodePods } from './agent/node-pods.ts';
import { PoolWatches } from './agent/pool-watches.ts';
import { startStandIn } from './agent/stand-in.ts';
import { watchCredentials } from './credential-watch.ts';
import { type Credentials, readCa, readToken } from './credentials.ts';
import { Health } from './health.ts';
import { activatePlugin, prepareHost, usesAgent } from './host-files.ts';
import { kubeconfigWriter } from './kubeconfig-writer.ts';
import { Recovery } from './recovery.ts';
import { hostPathOf, type Settings } from './settings.ts';

/** Installs the plugin and serves the node until `stopped`. Nothing is removed afterwards. */
export async function install(settings: Settings, stopped: Promise<unknown>, log: Logger): Promise<void> {
  const credentials = { token: await readToken(settings.tokenFile), ca: await readCa(settings.caFile) };
  await prepareHost(settings, credentials, log);
  const connections = new Connections();
  const health = new Health(settings, connections, log);
  const wroteJournal = (directory: string, failure?: unknown) => health.disk.wroteJournal(directory, failure);
  const kubeconfig = join(settings.configDir, KUBECONFIG_FILE);
  const connect = () => connections.open(kubeconfig);
  const ending = new AbortController();
  const watching = {
    node: settings.nodeName ?? hostname().toLowerCase(),
    connect,
    log,
    signal: ending.signal,
  };
  const [pods, watchedPools] = [new NodePods(watching), new PoolWatches(watching)];
  const watches = (hostPath: string) =>
    hostPath === hostPathOf(kubeconfig) ? { watchedPods: pods, watchedPools } : undefined;
  const plugin = createPlugin({ ...hostView(settings), wroteJournal, watches }, connections);
  const recovery = new Recovery({ plugin, kubeconfig: hostPathOf(kubeconfig), connect, log });

  // The agent listens before the relay is in place, so that the first calls already take the fast path.
  const agent = usesAgent(settings)
    ? await startAgent(settings, { plugin, connections, health, recovery, pods, log })
    : undefined;
  if (!agent && settings.wantsAgent && settings.staysRunning) {
    log.warn({ path: settings.relaySource }, 'no relay found; every call will run the single-file plugin');
  }
  await activatePlugin(settings, agent !== undefined, log);
  const ready = { version: VERSION, node: settings.nodeName, agent: agent !== undefined };
  if (!settings.staysRunning) {
    log.info(ready, 'ready');
    return;
  }

  const holder = agent ?? (await startStandIn(settings.configDir, health, log));
  const write = kubeconfigWriter(settings, connections, health.disk, log);
  // While a newer installer has the node, our token, which dies with our pod, must not replace its own.
  const publish = (latest: Credentials) => (holder.inCharge() ? write(latest) : Promise.resolve());
  const watch = await watchCredentials(settings, credentials, publish, log);
  recovery.start(() => holder.inCharge());
  log.info(ready, 'ready');
  await stopped;
  recovery.stop();
  await Promise.all([watch.close(), holder.stop()]);
  ending.abort();
  log.info('stopped');
}
