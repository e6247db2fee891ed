// The operator in a large cluster: its memory, its writes while nothing happens, and how fast it frees dead entries.
// Then, in a cluster of its own, how fast it keeps the EndpointSlices of Services on a secondary network.
//
//   npm run bench:operator -- --pods 100000 --layout address
//   npm run bench:operator -- --part services
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Command, Option } from 'commander';
import { build } from '../harness/build.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import { type ControlPlane, startControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';
import { startOperator } from '../harness/operator.ts';
import { asCount } from '../harness/options.ts';
import { CRDS, dist, FOREIGN_CRDS, removeScratchDirs } from '../harness/paths.ts';
import { killDaemons, memoryMiB } from '../harness/processes.ts';
import { allHaveStatus, historyIsStored, PATIENCE, secondsOf, show, showIdleWrites } from './figures.ts';
import { inParallel } from './in-bulk.ts';
import { populate, upTo } from './populate.ts';
import { measureServices } from './services.ts';

const SINGLES = 5;

const { part, pods, pools, unrelated, layout, idleSeconds, services, servicePods, changes } = new Command(
  'npm run bench:operator --',
)
  .description("Measures the operator's memory, idle writes and clean-up in a large cluster")
  .addOption(new Option('--part <name>', 'measure only this').choices(['cleanup', 'services']))
  .option('--pods <count>', 'how many running pods to store', asCount, 10_000)
  .option('--pools <count>', 'how many pools they are spread over', asCount, 100)
  .option('--unrelated <count>', 'how many more pods, with no address of ours', asCount, 0)
  .addOption(new Option('--layout <name>', 'of the records').choices(['ippool', 'address']).default('ippool'))
  .option('--idle-seconds <count>', 'how long to count writes while nothing happens', asCount, 65)
  .option('--services <count>', 'how many Services name a network', asCount, 200)
  .option('--service-pods <count>', 'how many pods are behind them', asCount, 5000)
  .option('--changes <count>', 'how many changes of readiness to time', asCount, 1000)
  .parse()
  .opts();

async function measureCheck(ns: Namespace) {
  const args = ['check', '--kubeconfig', ns.kubeconfig, '--namespace', ns.name];
  const child = spawn(dist('whereaboutsctl'), args, { stdio: ['ignore', 'ignore', 'inherit'] });
  let peakMiB = 0;
  const sampler = setInterval(() => {
    try {
      peakMiB = memoryMiB(child.pid!, 'VmHWM');
    } catch {
      // It has just ended.
    }
  }, 100);
  const seconds = await secondsOf(() => once(child, 'exit'));
  clearInterval(sampler);
  if (child.exitCode !== 0) throw new Error('whereaboutsctl check failed');
  show('whereaboutsctl check', seconds, 's', Math.max(10, pods / 1000));
  show('Its peak resident memory', peakMiB, 'MiB');
}

async function measure(ns: Namespace) {
  const operator = await startOperator(ns);
  const entriesAre = (count: number) =>
    eventually(async () => (await operator.metric('whereabouts_ippool_allocations')) === count, PATIENCE);
  show('First look at every pool', await secondsOf(() => entriesAre(pods)), 's');
  if (layout === 'ippool') {
    const seconds = await secondsOf(() => allHaveStatus(ns, pods));
    show('First status of every reservation', seconds, 's');
  }

  await historyIsStored(operator);
  await showIdleWrites(ns, idleSeconds);

  const free = (from: number, to: number) =>
    secondsOf(async () => {
      await inParallel(upTo(to).slice(from), (index) => ns.delete('pods', `pod-${index}`));
      const cleaned = () => operator.metric('whereabouts_ippool_orphans_cleaned_total');
      await eventually(async () => (await cleaned()) === to, PATIENCE);
    });
  const singles = [];
  for (const index of upTo(SINGLES)) singles.push(await free(index, index + 1));
  show(`Freeing a deleted pod's address, slowest of ${SINGLES}`, Math.max(...singles), 's', 5);
  const dead = Math.min(1000, Math.floor((pods - SINGLES) / 2));
  show(`Deleting ${dead} pods and freeing their addresses`, await free(SINGLES, SINGLES + dead), 's', 30);
  const living = pods - SINGLES - dead;
  await entriesAre(living);
  const path = `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/${ns.name}/${RESERVATIONS}?limit=1`;
  const { items, metadata } = (await ns.request('GET', path)).body;
  const left = items.length + (metadata.remainingItemCount ?? 0);
  if (left !== living) throw new Error(`${left} reservations are left, not ${living}`);
  show(
    "The operator's peak resident memory",
    memoryMiB(operator.daemon.pid, 'VmHWM'),
    'MiB',
    pods + unrelated > 10_000 ? 400 : 200,
  );
  await measureCheck(ns);
}

async function inNewCluster(work: (plane: ControlPlane, ns: Namespace) => Promise<void>) {
  try {
    const plane = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
    await work(plane, await plane.cluster.createNamespace());
  } finally {
    await killDaemons();
    removeScratchDirs();
  }
}

await build();
if (part !== 'services')
  await inNewCluster(async (plane, ns) => {
    console.log(`Storing ${pods} running pods with their records in ${pools} pools`);
    await populate(plane, ns, { pods, pools, unrelated, layout });
    await measure(ns);
  });
if (part !== 'cleanup')
  await inNewCluster((plane, ns) =>
    measureServices(plane, ns, { pods: servicePods, services, layout, changes, idleSeconds }),
  );
