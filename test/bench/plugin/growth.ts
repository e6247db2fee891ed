// What one call through the agent costs as its surroundings grow.
import type { Json } from '../../harness/client.ts';
import type { Cluster, Namespace } from '../../harness/cluster.ts';
import { inParallel, times } from '../in-bulk.ts';
import { AGENT, enter } from './entrants.ts';
import { hold } from './records.ts';
import { newScore, takeTurn, type Score } from './race.ts';
import { duration, medianMs, printTable } from './report.ts';

const TURNS = 25;
const RANGE = '10.0.0.0/16';

/** Stores what a size calls for, and gives the network's `ipam` keys. */
type Prepare = (namespace: Namespace, size: number) => Json | Promise<Json>;

const owners = (count: number) =>
  times(count, (index) => ({ metadata: { namespace: 'a', name: `pod-${index}` } }));

/** A network of /24 slices, whose first `nodes` nodes hold `each` addresses. */
async function sliced(namespace: Namespace, nodes: number, each: number) {
  const allocations = times(nodes, (index) => ({
    nodeName: `node-${index}`,
    sliceRange: `10.0.${index}.0/24`,
  }));
  const spec = { range: RANGE, sliceSize: '/24' };
  await namespace.create('nodeslicepools', { metadata: { name: '10.0.0.0-16' }, spec });
  await namespace.patch('nodeslicepools', '10.0.0.0-16/status', { status: { allocations } });
  for (const { nodeName, sliceRange } of allocations)
    await hold(namespace, sliceRange, owners(each), nodeName);
  return { range: RANGE, node_slice_size: '/24' };
}

const DIMENSIONS: [title: string, sizes: [number, number], Prepare][] = [
  [
    'Ranges, an address from each',
    [2, 20],
    (_, size) => ({ ipRanges: times(size, (index) => ({ range: `10.${index}.0.0/16` })) }),
  ],
  [
    'Exclusions',
    [100, 1000],
    (_, size) => ({
      range: RANGE,
      exclude: times(size, (index) => `10.0.${index >> 4}.${(index & 15) * 16}/29`),
    }),
  ],
  [
    'Other pools',
    [100, 1000],
    async (namespace, size) => {
      const ranges = times(size, (index) => `10.${1 + (index >> 8)}.${index & 255}.0/24`);
      await inParallel(ranges, (range) => hold(namespace, range, owners(1)));
      return { range: RANGE };
    },
  ],
  [
    'Addresses held in the pool',
    [250, 2500],
    (namespace, size) => hold(namespace, RANGE, owners(size)).then(() => ({ range: RANGE })),
  ],
  ['Addresses in slices, 100 a node', [100, 10_000], (namespace, size) => sliced(namespace, size / 100, 100)],
  ['Addresses in slices, 100 nodes', [100, 10_000], (namespace, size) => sliced(namespace, 100, size / 100)],
];

export async function measureGrowth(cluster: Cluster, pod: Json) {
  const rows = [];
  const all: Score[] = [];
  for (const [title, sizes, prepare] of DIMENSIONS) {
    await using stack = new AsyncDisposableStack();
    const runners = [];
    for (const size of sizes) {
      const entrant = stack.use(await enter(AGENT, cluster));
      const lanes = await entrant.lanes([pod], [await prepare(entrant.namespace, size)]);
      await takeTurn(newScore(entrant), lanes);
      runners.push({ score: newScore(entrant), lanes });
    }
    for (const { score, lanes } of times(TURNS, () => runners).flat()) await takeTurn(score, lanes);
    all.push(...runners.map(({ score }) => score));
    const [small, large] = runners.map(({ score }) => medianMs(score.adds));
    rows.push({
      growing: title,
      from: sizes[0],
      to: sizes[1],
      'ADD before': duration(small),
      'ADD after': duration(large),
      cost: `${(large / small).toFixed(2)}x`,
    });
  }
  printTable('One ADD through the agent, as one thing grows', rows);
  return all;
}
