import type { Reply } from '../../lib/cni/call.ts';
import { askAgent, socketPathIn, type Outcome } from './agent.ts';
import { openSlots, runDirect, slotCount, takeSlot } from './direct.ts';
import { close, sleep } from './libc.ts';

export interface Route {
  /** The host's whereabouts.d; undefined for a relay that no installer put in place. */
  readonly installedDir: string | undefined;
  readonly directPath: string;
  /** How long to wait for the agent's answer, or for a turn to run the single file. */
  readonly timeoutMs: number;
}

const AGENT_RETURN_MS = 5000;

/** An answer, or why the caller should try later. */
export function deliver(route: Route, request: Buffer, stdin: Buffer): Reply | string {
  const startMs = performance.now();
  const deadlineMs = startMs + route.timeoutMs;
  const dir = route.installedDir;
  const socketPath = dir === undefined ? undefined : socketPathIn(dir);
  const ask = (untilMs: number): Outcome =>
    socketPath === undefined ? { kind: 'declined' } : askAgent(socketPath, request, untilMs);

  let outcome = ask(deadlineMs);
  if (outcome.kind === 'answered') return outcome.reply;
  if (outcome.kind === 'later') return outcome.reason;

  const slots = dir === undefined ? -1 : openSlots(dir);
  const count = slotCount();
  while (!takeSlot(slots, count)) {
    // Those that have waited long look less often, so that a crowd does not starve the plugins it waits for.
    sleep(Math.min(250, 5 + (performance.now() - startMs) / 50));
    if (performance.now() >= deadlineMs) {
      return `the node agent is not serving this call, and ${count === 1 ? 'another call is' : `${count} other calls are`} running without it; check the whereabouts pod on this node`;
    }
    if (outcome.kind === 'gone') outcome = ask(deadlineMs);
    if (outcome.kind === 'answered') return outcome.reply;
    if (outcome.kind === 'later') return outcome.reason;
  }
  const direct = runDirect(route.directPath, stdin);
  if (direct.exitCode === 0 || direct.stdout !== '') return direct;
  close(slots);

  const returnByMs = performance.now() + Math.min(AGENT_RETURN_MS, route.timeoutMs);
  while (outcome.kind === 'gone' && performance.now() < returnByMs) {
    sleep(100);
    outcome = ask(performance.now() + route.timeoutMs);
  }
  if (outcome.kind === 'answered') return outcome.reply;
  if (outcome.kind === 'later') return outcome.reason;
  return `the node agent is not serving this call, and ${route.directPath} cannot run (status ${direct.exitCode}; it needs glibc and libstdc++); check the whereabouts pod on this node`;
}
