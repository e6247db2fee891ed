// The address layout in large and in full ranges.
import { RESERVATIONS } from '../../harness/client.ts';
import type { Namespace } from '../../harness/cluster.ts';
import type { ControlPlane } from '../../harness/control-plane.ts';
import { memoryMiB } from '../../harness/processes.ts';
import { startProxy } from '../../harness/proxy.ts';
import { times } from '../in-bulk.ts';
import { preload } from '../preload.ts';
import { ADDRESS, enter, type Entrant } from './entrants.ts';
import { runLanes } from './lanes.ts';
import { newScore, type Score, takeTurn } from './race.ts';
import { createPods, soleRecordOf } from './records.ts';
import { duration, medianMs, printTable } from './report.ts';

const TURNS = 101;
const RESTARTS = 5;
const NODES = 20;
const REFUSALS = 100;

const row = (measure: string, figure: string | number) => ({ measure, figure });

async function holdLowest(plane: ControlPlane, namespace: Namespace, range: string, count: number) {
  const make = (index: number) => soleRecordOf(range, index, { namespace: 'a', name: `pod-${index}` });
  const model = await namespace.create(RESERVATIONS, make(0));
  await preload(plane, namespace, model, count - 1, (index) => make(index + 1));
}

export async function measureLarge(plane: ControlPlane, pods: Namespace, held: number): Promise<Score[]> {
  const crowded = await lastPercent(plane, pods);
  const large = await withManyHeld(plane, pods, held);
  printTable('The address layout in large and full ranges', [...crowded.rows, ...large.rows]);
  return [crowded.score, ...large.scores];
}

async function withManyHeld(plane: ControlPlane, pods: Namespace, held: number) {
  // The smallest range that holds them.
  const range = `10.0.0.0/${32 - Math.ceil(Math.log2(held + 3))}`;
  await using empty = await enter(ADDRESS, plane.cluster);
  await using full = await enter(ADDRESS, plane.cluster);
  await holdLowest(plane, full.namespace, range, held);
  const pod = await createPods(pods, 'large', 1);
  const runnerOf = async (entrant: Entrant) => ({
    node: () => entrant.installed[0],
    lanes: await entrant.lanes(pod, [{ range }]),
    first: newScore(entrant),
    score: newScore(entrant),
  });
  const [none, many] = [await runnerOf(empty), await runnerOf(full)];
  for (const { node, first, lanes } of times(RESTARTS, () => [none, many]).flat()) {
    await node().restart();
    await takeTurn(first, lanes);
  }
  for (const { score, lanes } of times(TURNS, () => [none, many]).flat()) await takeTurn(score, lanes);
  const memory = (runner: typeof none) => `${memoryMiB(runner.node().daemon.pid, 'VmHWM').toFixed(0)} MiB`;
  const [small, large] = [none, many].map(({ score }) => medianMs(score.adds));
  const rows = [
    row('One ADD, empty range', duration(small)),
    row(`One ADD, ${held} held in ${range}`, `${duration(large)} (${(large / small).toFixed(2)}x)`),
    row(
      `The first after a restart, slowest of ${RESTARTS}`,
      duration(Math.max(...many.first.adds.map(({ wallMs }) => wallMs))),
    ),
    row("The agent's peak memory, empty range", memory(none)),
    row(`The agent's peak memory, ${held} held`, memory(many)),
  ];
  return { rows, scores: [none, many].flatMap(({ first, score }) => [first, score]) };
}

/** The free addresses are side by side, which makes them hardest to find, and no agent has seen the range before. */
async function lastPercent(plane: ControlPlane, pods: Namespace) {
  const [range, size] = ['10.0.0.0/20', 4094];
  const free = Math.ceil(size / 100);
  await using proxy = await startProxy(plane.cluster.access);
  await using entrant = await enter(ADDRESS, plane.cluster, proxy);
  await holdLowest(plane, entrant.namespace, range, size - free);
  const all = await createPods(pods, 'last', free + 1, NODES);
  for (const lane of await entrant.lanes(all.slice(0, NODES), [{ range: '10.1.0.0/16' }], NODES))
    await takeTurn(newScore(entrant), [lane]);
  const lanes = await entrant.lanes(all, [{ range }], NODES);

  const score = newScore(entrant);
  proxy.reset();
  score.adds.push(await runLanes(lanes.slice(0, free), 'ADD', 'last'));
  const { requests } = proxy.reset();
  const refuse = () => runLanes(lanes.slice(free), 'ADD', 'refused');
  await refuse();
  proxy.reset();
  let refused = 0;
  for (let attempt = 0; attempt < REFUSALS; attempt++) refused += (await refuse()).failures.length;
  const { byMethod } = proxy.reset();
  const writes = Object.entries(byMethod).reduce(
    (sum, [method, count]) => sum + (method === 'GET' ? 0 : count),
    0,
  );
  const rows = [
    row(`The last ${free} of a /20 from ${NODES} nodes: given`, new Set(score.adds[0].addresses).size),
    row('Requests for each of them', (requests / free).toFixed(1)),
    row(`${refused} refused ADDs: reads and lists`, byMethod.GET ?? 0),
    row(`${refused} refused ADDs: writes`, writes),
  ];
  return { rows, score };
}
