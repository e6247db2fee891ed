import type { Logger } from '../lib/log.ts';
import { VERSION } from '../lib/version.ts';
import { startAgent } from './agent/agent.ts';
import { startStandIn } from './agent/stand-in.ts';
import { watchCredentials } from './credential-watch.ts';
import { readCa, readToken } from './credentials.ts';
import { activatePlugin, prepareHost, usesAgent } from './host-files.ts';
import type { Settings } from './settings.ts';

/** Installs the plugin and serves the node until `stopped`. Nothing is removed afterwards. */
export async function install(settings: Settings, stopped: Promise<unknown>, log: Logger): Promise<void> {
  const credentials = { token: await readToken(settings.tokenFile), ca: await readCa(settings.caFile) };
  await prepareHost(settings, credentials, log);

  // The agent listens before the relay is in place, so that the first calls already take the fast path.
  const agent = usesAgent(settings) ? await startAgent(settings, log) : undefined;
  if (!agent && settings.wantsAgent && settings.staysRunning) {
    log.warn({ path: settings.relaySource }, 'no relay found; every call will run the single-file plugin');
  }
  await activatePlugin(settings, agent !== undefined, log);
  const ready = { version: VERSION, node: settings.nodeName, agent: agent !== undefined };
  if (!settings.staysRunning) {
    log.info(ready, 'ready');
    return;
  }

  const holder = agent ?? (await startStandIn(settings.configDir, log));
  const watch = await watchCredentials(settings, credentials, () => holder.inCharge(), log);
  log.info(ready, 'ready');
  await stopped;
  await Promise.all([watch.close(), holder.stop()]);
  log.info('stopped');
}
