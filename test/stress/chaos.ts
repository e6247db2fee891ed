import { setTimeout as sleep } from 'node:timers/promises';
import { dist } from '../harness/paths.ts';
import { run } from '../harness/processes.ts';
import type { Fault, Hook } from '../harness/proxy.ts';
import type { Random } from '../simulation/random.ts';
import type { Fleet } from './fleet.ts';
import type { Runtime } from './runtime.ts';
import type { Tally } from './tally.ts';

const FAULT_RATE = 1 / 7;

/** Breaks one request in seven. */
export function faultyApi(random: Random): Hook {
  const faults: Record<string, () => Fault> = {
    error: () => ({ kind: 'status', status: random.pick([500, 503]) }),
    throttle: () => ({ kind: 'status', status: 429, retryAfterS: 1 }),
    reset: () => ({ kind: 'reset' }),
    stall: () => ({ kind: 'stall', ms: random.chance(0.02) ? undefined : random.between(0, 1000) }),
    lost: () => ({ kind: 'lost', status: random.pick([undefined, 504]) }),
    late: () => ({ kind: 'late', until: sleep(random.between(0, 2000)) }),
  };
  const weights = { error: 5, throttle: 1, reset: 2, stall: 1, lost: 5, late: 2 };
  return () => (random.chance(FAULT_RATE) ? faults[random.weighted(weights)]() : undefined);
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

/** Kills and restarts programs at seeded points of the run. */
export async function wreakHavoc(runtime: Runtime, random: Random, tally: Tally, calls: number) {
  const { fleet, ledger } = runtime;
  const progress = () => runtime.calls / calls;
  const { controlPlane, operators } = fleet;
  const agents = fleet.nodes.flatMap(({ agent }) => agent ?? []);

  /** Once in each equal part of the run. */
  async function repeat(what: string, everyCalls: number, act: () => Promise<void>) {
    const times = Math.ceil(calls / everyCalls);
    const points = Array.from({ length: times }, (_, part) => (part + random.between(10, 80) / 100) / times);
    for (const point of points) {
      while (progress() < point) await sleep(20);
      if (progress() >= 1) return;
      tally.count(what);
      fleet.logs.blow(what);
      await act();
    }
  }
  // While etcd is away a request waits rather than fails, so the audit's own reads do not show that outage.
  const restart = (server: { restart(): Promise<void> }) => () =>
    fleet.servers.close(async () => {
      ledger.windows.outage();
      await server.restart();
      ledger.windows.outage();
    });

  await Promise.all([
    repeat('agents killed', 400, async () => {
      const agent = random.pick(agents);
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

/** Runs `whereaboutsctl migrate` in either direction until the signal, and kills one run in three. */
export async function keepMigrating({ proxy, ns }: Fleet, random: Random, tally: Tally, signal: AbortSignal) {
  const { kubeconfig } = proxy.through(ns);
  while (!signal.aborted) {
    const to = random.pick(['address', 'ippool']);
    const args = ['migrate', '--to', to, '--yes', '--kubeconfig', kubeconfig, '-o', 'json'];
    const limit = AbortSignal.timeout(random.chance(1 / 3) ? random.between(500, 5000) : 20_000);
    const { stdout } = await run(dist('whereaboutsctl'), args, { signal: AbortSignal.any([signal, limit]) });
    tally.count(stdout ? `migrations to ${to} that ended` : 'migrations killed or failed');
  }
}
