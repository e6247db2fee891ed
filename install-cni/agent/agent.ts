import { keepMemorySmall, neverOptimise } from '../../lib/heap.ts';
import type { Logger } from '../../lib/log.ts';
import type { Connections } from '../../lib/plugin/connections.ts';
import type { Plugin } from '../../lib/plugin/plugin.ts';
import type { Health } from '../health.ts';
import type { Recovery } from '../recovery.ts';
import type { Settings } from '../settings.ts';
import { logCall } from './call-log.ts';
import { createCallDesk } from './calls.ts';
import type { AgentMetrics } from './metrics.ts';
import type { NodePods } from './node-pods.ts';
import { listen } from './socket.ts';

export interface Agent {
  /** False while a newer installer serves the node. */
  inCharge(): boolean;
  /** Resolves once the calls in hand are answered. */
  stop(): Promise<void>;
}

export interface AgentParts {
  readonly plugin: Plugin;
  readonly connections: Connections;
  readonly health: Health;
  readonly recovery: Recovery;
  readonly pods: NodePods;
  readonly log: Logger;
}

export async function startAgent(settings: Settings, parts: AgentParts): Promise<Agent> {
  const { plugin, connections, health, recovery, pods, log } = parts;
  let metrics: AgentMetrics | undefined;
  const desk = createCallDesk({
    handle: (call, signal) => plugin.handle(call, signal),
    answerPing: (fields) => health.answer(fields),
    report(served) {
      logCall(log, served);
      metrics?.served(served);
      if (served.result === 'error') health.callFailed();
    },
  });
  if (settings.metrics) {
    const { serveMetrics } = await import('./metrics.ts');
    metrics = await serveMetrics(settings.metrics, { desk, disk: health.disk, recovery, pods }, log);
  }
  connections.observer = metrics;
  keepMemorySmall();
  neverOptimise();
  const socket = await listen(settings.configDir, desk.accept, log);

  return {
    inCharge: () => socket.isOurs(),
    async stop() {
      log.info({ callsInHand: desk.inHand() }, 'stopping');
      const closed = socket.close();
      desk.drain();
      await closed;
      metrics?.close();
    },
  };
}
