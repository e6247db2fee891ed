// npm start: two installed nodes give pods addresses from one AddressPool, on a real API server.
import { writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { build } from '../harness/build.ts';
import type { Json } from '../harness/client.ts';
import { startControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';
import { installNode, type InstalledNode } from '../harness/installed-node.ts';
import { startOperator } from '../harness/operator.ts';
import { dist, scratchDir } from '../harness/paths.ts';
import { networkConfig } from '../harness/plugin.ts';
import { killDaemons, output } from '../harness/processes.ts';
import { findTool } from '../harness/tools.ts';
import { Segment } from './segment.ts';

const POOL = {
  metadata: { name: 'demo' },
  spec: { ranges: [{ cidr: '192.0.2.0/24', start: '192.0.2.10', end: '192.0.2.19' }] },
};
const CONFIG = networkConfig({ pools: ['demo'] }, { name: 'demo', type: 'bridge', bridge: 'demo0' });

const { keep } = new Command('npm start --')
  .description('Gives pods on two nodes addresses from one AddressPool, on a real API server on loopback.')
  .option('--keep', 'stay up until Ctrl-C, and print a kubeconfig to play with')
  .parse()
  .opts();

let steps = 0;
const step = (text: string) => console.log(`\n${++steps}. ${text}`);
const say = (text: string) => console.log(text.trimEnd().replace(/^/gm, '   '));

/** The bridge plugin's result where there is a segment, and otherwise our plugin's own. */
async function attach(verb: 'add' | 'del', node: InstalledNode, pod: Json, segment?: Segment) {
  if (segment) return segment.call(verb, node, pod, CONFIG);
  const { exitCode, stdout, stderr } = await node.call({ command: verb.toUpperCase(), pod, config: CONFIG });
  if (exitCode !== 0) throw new Error(`${verb.toUpperCase()} failed: ${stdout}${stderr}`);
  return stdout;
}

function invite(kubeconfig: string, kubectl: string, node: InstalledNode) {
  const config = join(scratchDir(), 'demo.json');
  writeFileSync(config, JSON.stringify(CONFIG));
  step('Staying up until Ctrl-C. In another terminal:');
  say(`export KUBECONFIG=${kubeconfig}
${kubectl} get addresspools,orip
${dist('whereaboutsctl')} --help
CNI_COMMAND=ADD CNI_CONTAINERID=mine CNI_IFNAME=net1 CNI_NETNS=/none CNI_PATH=${node.binDir} \\
  ${node.binary} < ${config}`);
}

async function demonstrate() {
  step('Building the executables');
  await build();

  step('Starting etcd and kube-apiserver');
  const { cluster } = await startControlPlane();
  const ns = await cluster.createNamespace('kube-system');
  const kubectl = await findTool('kubectl');
  say(`${cluster.access.server} is ready, with the CRDs`);

  step('Installing two nodes, and starting the operator');
  await startOperator(ns, { 'webhook-port': 0 });
  const nodes = await Promise.all(['node-a', 'node-b'].map((name) => installNode(ns, { name })));
  for (const node of nodes) say(`${node.name}: ${node.binary}`);

  step('Giving four pods addresses from an AddressPool');
  await cluster.create('addresspools', POOL);
  say(JSON.stringify(POOL));
  say(JSON.stringify(CONFIG));
  const segment = await Segment.create(cluster.access.server).catch((error) => {
    say(`${error.message}\nCalling the plugin directly instead: pods get addresses, but no interfaces.`);
    return undefined;
  });
  if (segment) say('Through cnitool and the bridge plugin, each pod in a network namespace of its own:');
  const workloads = await cluster.createNamespace('demo');
  const pods = [];
  for (const [index, node] of [...nodes, ...nodes].entries()) {
    const name = `pod-${index + 1}`;
    const pod = await workloads.createPod(name, { node: node.name });
    const { address } = JSON.parse(await attach('add', node, pod, segment)).ips[0];
    say(`${name} on ${node.name}: ${address}`);
    pods.push({ name, node, pod, address: address.split('/')[0] });
  }
  if (new Set(pods.map(({ address }) => address)).size < pods.length)
    throw new Error('two pods share an address');

  if (segment) {
    const [from, to] = pods;
    step(`Pinging ${to.name} on ${to.node.name} from ${from.name} on ${from.node.name}`);
    say(await segment.ping(from.name, to.address));
  }

  step('Reading the stored records');
  await eventually(async () => (await cluster.get('addresspools', 'demo')).status?.used === pods.length);
  for (const kind of ['addresspools', 'orip']) {
    say(`$ kubectl get ${kind}`);
    say(await output(kubectl, ['--kubeconfig', ns.kubeconfig, '--cache-dir', scratchDir(), 'get', kind]));
  }

  if (keep) {
    invite(ns.kubeconfig, kubectl, nodes[0]);
    return;
  }

  step('Deleting the pods');
  for (const { node, pod } of pods) await attach('del', node, pod, segment);
  const reservations = await ns.list('overlappingrangeipreservations');
  say(`${reservations.length} reservations are left`);
  if (reservations.length > 0) throw new Error('addresses were not freed');
}

let leaving = false;
let staying = false;

async function leave(exitCode: number, error?: Error) {
  // Stopping the servers fails whichever step was using them.
  if (leaving) return;
  leaving = true;
  if (error) console.error(`\nThe demo failed: ${error.message}`);
  step('Cleaning up');
  await killDaemons();
  process.exit(exitCode);
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => leave(staying ? 0 : 128 + constants.signals[signal]));
}

demonstrate().then(
  () => (keep ? (staying = true) : leave(0)),
  (error) => leave(1, error),
);
