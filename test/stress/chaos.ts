import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault, Hook } from '../harness/proxy.ts';
import type { Fleet } from './fleet.ts';
import type { Random } from './random.ts';
import type { Tally } from './tally.ts';

const FAULT_RATE = 1 / 7;

/** Breaks one request in seven. */
export function faultyApi(random: Random): Hook {
  const faults: [number, () => Fault][] = [
    [10, () => ({ kind: 'status', status: 500 })],
    [10, () => ({ kind: 'status', status: 503 })],
    [4, () => ({ kind: 'status', status: 429, retryAfterS: 1 })],
    [10, () => ({ kind: 'reset' })],
    [4, () => ({ kind: 'stall', ms: random.below(1000) })],
    [0.1, () => ({ kind: 'stall' })],
    [10, () => ({ kind: 'lost' })],
    [10, () => ({ kind: 'lost', status: 504 })],
    [10, () => ({ kind: 'late', until: sleep(random.below(2000)) })],
  ];
  return () => (random.chance(FAULT_RATE) ? random.weighted(faults)() : undefined);
}

/** Makes every pool write unconditional, which the audit has to notice. */
export function sabotaged(hook: Hook): Hook {
  return (request) => {
    if (request.method === 'PATCH' && request.resource === 'ippools') {
      request.body = Buffer.from(request.body.toString().replace(/,"resourceVersion":"\d+"/, ''));
    }
    return hook(request);
  };
}

/** Kills and restarts programs at seeded points of the run. `progress` goes from 0 to 1. */
export async function wreakHavoc(
  fleet: Fleet,
  random: Random,
  tally: Tally,
  calls: number,
  progress: () => number,
) {
  const { controlPlane, operators } = fleet;
  const agents = fleet.nodes.flatMap(({ agent }) => agent ?? []);

  /** Once in each equal part of the run. */
  async function repeat(what: string, everyCalls: number, act: () => Promise<void>) {
    const times = Math.ceil(calls / everyCalls);
    const points = Array.from({ length: times }, (_, part) => (part + 0.1 + random.below(70) / 100) / times);
    for (const point of points) {
      while (progress() < point) await sleep(20);
      if (progress() >= 1) return;
      tally.count(what);
      await act();
    }
  }
  // The API server does not start without etcd, so the two take turns.
  let serverTurn = Promise.resolve();
  const restart = (server: { restart(): Promise<void> }) => () =>
    (serverTurn = serverTurn.then(server.restart));

  await Promise.all([
    repeat('agents killed', 400, async () => {
      const agent = agents[random.below(agents.length)];
      await agent.killAgent();
      await agent.start();
    }),
    repeat('operators killed', 1000, async () => {
      const leads = await Promise.all(operators.map((each) => each.leads().catch(() => false)));
      await operators[Math.max(0, leads.indexOf(true))].kill();
    }),
    repeat('API server restarts', 5000, restart(controlPlane.apiServer)),
    repeat('etcd restarts', 5000, restart(controlPlane.etcd)),
  ]);
}

/** Restarts operators that have ended, as their Deployment would, until the signal. */
export async function superviseOperators({ operators, newOperator }: Fleet, signal: AbortSignal) {
  while (!signal.aborted) {
    for (const [index, operator] of operators.entries()) {
      if (!operator.daemon.running) operators[index] = await newOperator().catch(() => operator);
    }
    await sleep(200);
  }
}
