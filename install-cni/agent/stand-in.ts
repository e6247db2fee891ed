import type { Logger } from '../../lib/log.ts';
import { Declined } from '../../lib/plugin/host.ts';
import { messageOf } from '../../lib/unknown.ts';
import type { Health } from '../health.ts';
import type { Agent } from './agent.ts';
import { createCallDesk } from './calls.ts';
import { listen } from './socket.ts';

/**
 * Holds the socket for an installer that runs no agent, and declines every call. The socket is how two installers on
 * one node tell which of them writes the kubeconfig.
 */
export async function startStandIn(configDir: string, health: Health, log: Logger): Promise<Agent> {
  const desk = createCallDesk({
    handle: () => Promise.reject(new Declined('this installer runs no node agent')),
    answerPing: (fields) => health.answer(fields),
  });
  const socket = await listen(configDir, desk.accept, log).catch((error: unknown) => {
    log.warn(
      { problem: messageOf(error) },
      'cannot listen; a second installer on this node will go unnoticed',
    );
  });
  return {
    inCharge: () => socket?.isOurs() ?? true,
    async stop() {
      const closed = socket?.close();
      desk.drain();
      await closed;
    },
  };
}
