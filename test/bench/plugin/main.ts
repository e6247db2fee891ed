// `npm run bench`: whole CNI calls against a real API server, beside the plugins of PEERS.
import { writeFileSync } from 'node:fs';
import { Command, Option } from 'commander';
import { build } from '../../harness/build.ts';
import { startControlPlane } from '../../harness/control-plane.ts';
import { startOperator } from '../../harness/operator.ts';
import { readPeers } from '../../harness/peers.ts';
import { startProxy } from '../../harness/proxy.ts';
import { drawChart } from './chart.ts';
import { contendersOf, enter } from './entrants.ts';
import { measureGrowth } from './growth.ts';
import { measureLarge } from './large.ts';
import { measureMemory } from './memory.ts';
import { race, WORKLOADS, type Score } from './race.ts';
import { faultsOf, printRace } from './report.ts';

const CONDITIONS = {
  plain: 'Straight to the API server',
  operator: 'With the operator running',
  delay: 'Through a proxy that counts requests and adds 5 ms to each',
};

const contenders = contendersOf(readPeers());
const someOf = (flag: string, choices: string[]) =>
  new Option(`--${flag} <names...>`, `only these`).choices(choices).default(choices, 'all');
const options = new Command('npm run bench --')
  .description('Time whole CNI calls against a real API server. PEERS=name=path,... enters other plugins.')
  .addOption(someOf('part', ['race', 'growth', 'memory', 'large']))
  .addOption(someOf('condition', Object.keys(CONDITIONS)))
  .addOption(
    someOf(
      'workload',
      WORKLOADS.map(({ key }) => key),
    ),
  )
  .addOption(
    someOf(
      'entrant',
      contenders.map(({ name }) => name),
    ),
  )
  .option('--no-peer-del', "leave out the peers' bursts of DELs, which take as long as their ADDs")
  .option(
    '--peer-limit <seconds>',
    "stop a peer's burst after this long, which makes the ratio a lower bound",
    Number,
    600,
  )
  .option('--calls <count>', 'the calls of the memory part', Number, 100_000)
  .option('--held <count>', 'the addresses of the large part', Number, 100_000)
  .option('--chart <file>', 'draw the first condition as SVG')
  .parse()
  .opts();

async function raceUnder(condition: keyof typeof CONDITIONS) {
  console.log(`\n== ${CONDITIONS[condition]}`);
  await using stack = new AsyncDisposableStack();
  const { cluster } = stack.use(await startControlPlane());
  const proxy =
    condition === 'delay' ? stack.use(await startProxy(cluster.access, { delayMs: 5 })) : undefined;
  if (condition === 'operator') stack.use(await startOperator(cluster));
  const track = {
    pods: await cluster.createNamespace('workloads'),
    proxy,
    peerDel: options.peerDel,
    peerLimitMs: options.peerLimit * 1000,
  };
  const entrants = [];
  for (const contender of contenders.filter(({ name }) => options.entrant.includes(name))) {
    entrants.push(stack.use(await enter(contender, cluster, proxy)));
  }
  const races = [];
  for (const workload of WORKLOADS.filter(({ key }) => options.workload.includes(key))) {
    const scores = await race(workload, entrants, track);
    printRace(workload, scores);
    races.push({ workload, scores });
  }
  return races;
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
await build();
const scores: Score[] = [];
for (const condition of options.part.includes('race') ? options.condition : []) {
  const races = await raceUnder(condition);
  if (options.chart && condition === options.condition[0]) writeFileSync(options.chart, drawChart(races));
  scores.push(...races.flatMap((each) => each.scores));
}
if (options.part.some((part: string) => part !== 'race')) {
  await using plane = await startControlPlane();
  const pods = await plane.cluster.createNamespace('workloads');
  if (options.part.includes('growth'))
    scores.push(...(await measureGrowth(plane.cluster, await pods.createPod('pod'))));
  if (options.part.includes('memory'))
    scores.push(...(await measureMemory(plane.cluster, pods, options.calls)));
  if (options.part.includes('large')) scores.push(...(await measureLarge(plane, pods, options.held)));
}
for (const fault of new Set(faultsOf(scores))) {
  console.error(fault);
  process.exitCode = 1;
}
