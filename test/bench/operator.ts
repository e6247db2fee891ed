// The operator in a large cluster: its memory, its writes while nothing happens, and how fast it frees dead entries.
//
//   npm run bench:operator -- --pods 2000 --pools 20
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { formatAddress } from '../../lib/address/address.ts';
import { reservationObject } from '../../lib/store/format/reservation.ts';
import { build } from '../harness/build.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import { startControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';
import { parseMetrics } from '../harness/metrics.ts';
import { startOperator } from '../harness/operator.ts';
import { asCount } from '../harness/options.ts';
import { CRDS, dist, FOREIGN_CRDS, removeScratchDirs } from '../harness/paths.ts';
import { containerIdOf, networkConfig } from '../harness/plugin.ts';
import { killDaemons, memoryMiB, run } from '../harness/processes.ts';
import { inParallel, times } from './in-bulk.ts';

const PATIENCE = { timeoutMs: 20 * 60_000, intervalMs: 250 };

const { pods, pools, idleSeconds } = new Command('npm run bench:operator --')
  .description("Measures the operator's memory, idle writes and clean-up in a large cluster")
  .option('--pods <count>', 'how many running pods to store', asCount, 10_000)
  .option('--pools <count>', 'how many pools they are spread over', asCount, 100)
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

/** Running pods with their network status, and the records that the plugin would have written. */
async function populate(ns: Namespace) {
  const entries = upTo(pools).map(() => ({}));
  await inParallel(upTo(pods), async (index) => {
    const { pool, offset } = placeOf(index);
    const [name, node, networkName] = [`pod-${index}`, `node-${index % 100}`, `net${pool}`];
    const address = { family: 4, value: BigInt(10 * 2 ** 24 + (pool % 200) * 2 ** 16 + offset) } as const;
    const primary = formatAddress({ family: 4, value: BigInt(0x0af40000 + index) });
    const status = [
      { name: 'default', interface: 'eth0', ips: [primary], default: true },
      { name: `${ns.name}/${networkName}`, interface: 'net1', ips: [formatAddress(address)] },
    ];
    const pod = await ns.createPod(name, {
      node,
      annotations: {
        'k8s.v1.cni.cncf.io/networks': networkName,
        'k8s.v1.cni.cncf.io/network-status': JSON.stringify(status, null, 4),
      },
      status: { phase: 'Running', podIPs: [{ ip: primary }] },
    });
    const holder = { id: containerIdOf(name), podref: `${ns.name}/${name}`, ifname: 'net1' };
    entries[pool][offset] = holder;
    const place = { address, pool: poolNameOf(pool), networkName, network: networkName, node };
    const facts = { ...place, podUid: pod.metadata.uid, writtenAtMs: Date.now(), writer: name };
    const base = { metadata: { name: `${networkName}-${formatAddress(address)}` } };
    await ns.create(RESERVATIONS, reservationObject(base, { ...holder, ...facts }));
  });
  await inParallel(upTo(pools), async (pool) => {
    const [range, name] = [rangeOf(pool), `net${pool}`];
    const config = JSON.stringify(networkConfig({ range, network_name: name }, { name }));
    await ns.create('NetworkAttachmentDefinition', { metadata: { name }, spec: { config } });
    await ns.create('ippools', {
      metadata: { name: poolNameOf(pool) },
      spec: { range, allocations: entries[pool] },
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
  console.log(`${what.padEnd(46)}${text.padStart(10)}   ${target}${met ? '' : '  MISSED'}`.trimEnd());
  if (!met) process.exitCode = 1;
}

async function measure(ns: Namespace) {
  const operator = await startOperator(ns);
  const entriesAre = (count: number) =>
    eventually(async () => (await operator.metric('whereabouts_ippool_allocations')) === count, PATIENCE);
  show('First look at every pool', await secondsOf(() => entriesAre(pods)), 's');
  const isStatus = ({ resource, subresource, code }: Record<string, string>) =>
    resource === RESERVATIONS && subresource === 'status' && code === '200';
  const marked = async () => (await writesSoFar(ns, isStatus)) >= pods;
  show(
    'First status of every reservation',
    await secondsOf(() => eventually(marked, { ...PATIENCE, intervalMs: 2000 })),
    's',
  );

  const before = await writesSoFar(ns);
  await sleep(idleSeconds * 1000);
  show(`Writes in ${idleSeconds} idle seconds`, (await writesSoFar(ns)) - before, '', 0);

  const check = async () => {
    const args = ['check', '--kubeconfig', ns.kubeconfig, '--namespace', ns.name];
    const { exitCode, stdout, stderr } = await run(dist('whereaboutsctl'), args);
    if (exitCode !== 0) throw new Error(`whereaboutsctl check failed:\n${stdout}${stderr}`);
  };
  show(`whereaboutsctl check of ${pods} addresses`, await secondsOf(check), 's', 10);

  const dead = Math.ceil(pods / 10);
  const free = async () => {
    await inParallel(upTo(dead), (index) => ns.delete('pods', `pod-${index}`));
    await eventually(
      async () => (await operator.metric('whereabouts_ippool_orphans_cleaned_total')) === dead,
      PATIENCE,
    );
  };
  show(`Deleting ${dead} pods and freeing their entries`, await secondsOf(free), 's', 30);
  await entriesAre(pods - dead);
  const left = (await ns.list(RESERVATIONS)).length;
  if (left !== pods - dead) throw new Error(`${left} reservations are left, not ${pods - dead}`);
  show('Peak resident memory', memoryMiB(operator.daemon.pid, 'VmHWM'), 'MiB', 200);
}

try {
  await build();
  const { cluster } = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
  const ns = await cluster.createNamespace();
  console.log(`Storing ${pods} running pods with their records in ${pools} pools`);
  await populate(ns);
  await measure(ns);
} finally {
  await killDaemons();
  removeScratchDirs();
}
