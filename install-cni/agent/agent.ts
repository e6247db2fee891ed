import { keepMemorySmall, neverOptimise } from '../../lib/heap.ts';
import type { Logger } from '../../lib/log.ts';
import { Connections } from '../../lib/plugin/connections.ts';
import { createPlugin } from '../../lib/plugin/plugin.ts';
import type { Settings } from '../settings.ts';
import { createCallDesk, type Served } from './calls.ts';
import { hostView } from './host-view.ts';
import type { AgentMetrics } from './metrics.ts';
import { listen } from './socket.ts';

const MAX_REASON_LENGTH = 1000;

export interface Agent {
  /** False while a newer installer serves the node. */
  inCharge(): boolean;
  /** Resolves once the calls in hand are answered. */
  stop(): Promise<void>;
}

function logCall(log: Logger, { call, result, reason }: Served): void {
  if (result === 'ok') return;
  const short = (text: string | undefined) => text?.slice(0, MAX_REASON_LENGTH);
  const fields = {
    verb: short(call?.env.CNI_COMMAND),
    containerId: short(call?.env.CNI_CONTAINERID),
    result,
    reason: short(reason),
  };
  if (result === 'declined') log.info(fields, 'call left to the single-file plugin');
  else log.warn(fields, 'call failed');
}

export async function startAgent(settings: Settings, log: Logger): Promise<Agent> {
  let metrics: AgentMetrics | undefined;
  const desk = createCallDesk(
    (call, signal) => plugin.handle(call, signal),
    (served) => {
      logCall(log, served);
      metrics?.served(served);
    },
  );
  if (settings.metrics) {
    const { serveMetrics } = await import('./metrics.ts');
    metrics = await serveMetrics(settings.metrics, () => desk.inHand(), log);
  }
  const plugin = createPlugin(hostView(settings), new Connections(metrics));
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
