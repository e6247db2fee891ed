// The operator in a large cluster: its memory, its writes while nothing happens, and how fast it frees dead entries.
//
//   npm run bench:operator -- --pods 100000 --layout address
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { formatAddress } from '../../lib/address/address.ts';
import { parseCidr } from '../../lib/address/cidr.ts';
import { reservationObject } from '../../lib/store/format/reservation.ts';
import { poolRef } from '../../lib/store/pool.ts';
import { build } from '../harness/build.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import { type ControlPlane, startControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';
import { parseMetrics } from '../harness/metrics.ts';
import { startOperator } from '../harness/operator.ts';
import { asCount } from '../harness/options.ts';
import { CRDS, dist, FOREIGN_CRDS, removeScratchDirs } from '../harness/paths.ts';
import { containerIdOf, networkConfig } from '../harness/plugin.ts';
import { killDaemons, memoryMiB } from '../harness/processes.ts';
import { inParallel, times } from './in-bulk.ts';
import { preload } from './preload.ts';

const PATIENCE = { timeoutMs: 20 * 60_000, intervalMs: 250 };
const SINGLES = 5;

const { pods, pools, unrelated, layout, idleSeconds } = new Command('npm run bench:operator --')
  .description("Measures the operator's memory, idle writes and clean-up in a large cluster")
  .option('--pods <count>', 'how many running pods to store', asCount, 10_000)
  .option('--pools <count>', 'how many pools they are spread over', asCount, 100)
  .option('--unrelated <count>', 'how many more pods, with no address of ours', asCount, 0)
  .addOption(new Option('--layout <name>', 'of the records').choices(['ippool', 'address']).default('ippool'))
  .option('--idle-seconds <count>', 'how long to count writes while nothing happens', asCount, 65)
  .parse()
  .opts();

const upTo = (count: number) => times(count, (index) => index);
const rangeOf = (pool: number) => `10.${pool % 200}.0.0/16`;
const poolNameOf = (pool: number) => `net${pool}-${rangeOf(pool).replace('/', '-')}`;
const placeOf = (index: number) => ({ pool: index % pools, offset: Math.floor(index / pools) + 1 });

async function secondsOf(work: () => Promise<unknown>) {
  const startedMs = performance.now();
  await work();
  return (performance.now() - startedMs) / 1000;
}

const uids = times(pods + unrelated, () => randomUUID());

function addressOf(index: number) {
  const { pool, offset } = placeOf(index);
  return { family: 4, value: BigInt(10 * 2 ** 24 + (pool % 200) * 2 ** 16 + offset) } as const;
}

function podOf(ns: Namespace, index: number) {
  const network = `net${placeOf(index).pool}`;
  const primary = formatAddress({ family: 4, value: BigInt(0x0af00000 + index) });
  const status = [
    { name: 'default', interface: 'eth0', ips: [primary], default: true },
    { name: `${ns.name}/${network}`, interface: 'net1', ips: [formatAddress(addressOf(index))] },
  ];
  const isOurs = index < pods;
  const annotations = {
    ...(isOurs && { 'k8s.v1.cni.cncf.io/networks': network }),
    'k8s.v1.cni.cncf.io/network-status': JSON.stringify(status.slice(0, isOurs ? 2 : 1), null, 4),
  };
  return {
    metadata: { name: `pod-${index}`, uid: uids[index], annotations },
    spec: { nodeName: `node-${index % 100}` },
    status: { phase: 'Running', podIP: primary, podIPs: [{ ip: primary }] },
  };
}

const entryOf = (ns: Namespace, index: number) => ({
  id: containerIdOf(`pod-${index}`),
  podref: `${ns.name}/pod-${index}`,
  ifname: 'net1',
});

function reservationOf(ns: Namespace, index: number) {
  const [{ pool }, address] = [placeOf(index), addressOf(index)];
  const networkName = `net${pool}`;
  const home = poolRef({ networkName, subnet: parseCidr(rangeOf(pool))!, reservations: true });
  const place = { address, networkName, ...(layout === 'address' ? { home } : { pool: home.name }) };
  const details = { network: networkName, node: `node-${index % 100}`, podUid: uids[index] };
  const content = { ...entryOf(ns, index), ...place, ...details, writtenAtMs: Date.now(), writer: 'bench' };
  return reservationObject({ metadata: { name: `${networkName}-${formatAddress(address)}` } }, content);
}

/** Running pods with their network status, and the records that the plugin would have written. */
async function populate(plane: ControlPlane, ns: Namespace) {
  const { metadata, status } = podOf(ns, 0);
  const pod = await ns.createPod(metadata.name, {
    node: 'node-0',
    annotations: metadata.annotations,
    status,
  });
  uids[0] = pod.metadata.uid;
  await preload(plane, ns, pod, pods + unrelated - 1, (index) => podOf(ns, index + 1));
  const reservation = await ns.create(RESERVATIONS, reservationOf(ns, 0));
  await preload(plane, ns, reservation, pods - 1, (index) => reservationOf(ns, index + 1));
  await inParallel(upTo(pools), async (pool) => {
    const [range, name] = [rangeOf(pool), `net${pool}`];
    const config = JSON.stringify(networkConfig({ range, network_name: name }, { name }));
    await ns.create('NetworkAttachmentDefinition', { metadata: { name }, spec: { config } });
    if (layout === 'address') return;
    const own = upTo(pods).filter((index) => placeOf(index).pool === pool);
    const entries = own.map((index) => [placeOf(index).offset, entryOf(ns, index)]);
    await ns.create('ippools', {
      metadata: { name: poolNameOf(pool) },
      spec: { range, allocations: Object.fromEntries(entries) },
    });
  });
}

/** By the API server's own count. The Lease is left out: renewing it is the price of leading. */
async function writesSoFar(ns: Namespace, matches?: (labels: Record<string, string>) => boolean) {
  const writes = parseMetrics((await ns.request('GET', '/metrics')).body).filter(
    ({ name, labels }) =>
      name === 'apiserver_request_total' &&
      /^(POST|PUT|PATCH|APPLY|DELETE)$/.test(labels.verb) &&
      (labels.group === 'whereabouts.cni.cncf.io' || /^(events|secrets)$/.test(labels.resource)) &&
      (matches?.(labels) ?? true),
  );
  return writes.reduce((sum, { value }) => sum + value, 0);
}

function show(what: string, figure: number, unit: string, limit?: number) {
  const met = limit === undefined || figure < limit || figure === 0;
  const target = limit === undefined ? '' : `target: ${limit === 0 ? 'none' : `under ${limit}`}`;
  const text = `${unit === 's' ? figure.toFixed(1) : Math.round(figure)} ${unit}`;
  console.log(`${what.padEnd(52)}${text.padStart(10)}   ${target}${met ? '' : '  MISSED'}`.trimEnd());
  if (!met) process.exitCode = 1;
}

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
  const isStatus = ({ resource, subresource, code }: Record<string, string>) =>
    resource === RESERVATIONS && subresource === 'status' && code === '200';
  const marked = async () => (await writesSoFar(ns, isStatus)) >= pods;
  if (layout === 'ippool') {
    const seconds = await secondsOf(() => eventually(marked, { ...PATIENCE, intervalMs: 2000 }));
    show('First status of every reservation', seconds, 's');
  }

  const before = await writesSoFar(ns);
  await sleep(idleSeconds * 1000);
  show(`Writes in ${idleSeconds} idle seconds`, (await writesSoFar(ns)) - before, '', 0);

  const free = (from: number, to: number) =>
    secondsOf(async () => {
      await inParallel(upTo(to).slice(from), (index) => ns.delete('pods', `pod-${index}`));
      const cleaned = () => operator.metric('whereabouts_ippool_orphans_cleaned_total');
      await eventually(async () => (await cleaned()) === to, PATIENCE);
    });
  const singles = [];
  for (const index of upTo(SINGLES)) singles.push(await free(index, index + 1));
  show(`Freeing a deleted pod's address, slowest of ${SINGLES}`, Math.max(...singles), 's', 5);
  const dead = Math.min(1000, pods - SINGLES);
  show(`Deleting ${dead} pods and freeing their addresses`, await free(SINGLES, SINGLES + dead), 's', 30);
  const living = pods - SINGLES - dead;
  await entriesAre(living);
  const path = `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/${ns.name}/${RESERVATIONS}?limit=1`;
  const left = 1 + (await ns.request('GET', path)).body.metadata.remainingItemCount;
  if (left !== living) throw new Error(`${left} reservations are left, not ${living}`);
  show(
    "The operator's peak resident memory",
    memoryMiB(operator.daemon.pid, 'VmHWM'),
    'MiB',
    pods + unrelated > 10_000 ? 400 : 200,
  );
  await measureCheck(ns);
}

try {
  await build();
  const plane = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
  const ns = await plane.cluster.createNamespace();
  console.log(`Storing ${pods} running pods with their records in ${pools} pools`);
  await populate(plane, ns);
  await measure(ns);
} finally {
  await killDaemons();
  removeScratchDirs();
}
