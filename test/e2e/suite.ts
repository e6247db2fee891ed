// Run by run.ts, which provides the tools and, for a cluster of our own, the namespaces.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { adoptCluster, type Cluster, startCluster } from './cluster/cluster.ts';
import { eventually, step } from './commands.ts';
import { installOnHosts, onHosts, openHosts } from './hosts.ts';
import { get, kubectl, NAMESPACE, printDiagnostics } from './kubectl.ts';
import { MULTUS_CONFIG, MULTUS_ROLE, prepareMultus, useMultusDaemon, useThinMultus } from './multus.ts';
import { exampleNetwork, PRIMARY_CONFIG, primaryNetwork } from './networks.ts';
import { installChart, operatorReady, rolledOut } from './release.ts';
import { twoTeamsGrowAndRetire } from './scenarios/address-pools.ts';
import { churnLeavesNoTrace, podsPingEachOther, stickyPodMoves } from './scenarios/addresses.ts';
import { burstWithoutAgent, nodeSlices, twoAttachments } from './scenarios/attachments.ts';
import { nodeRestartsWithExpiredToken, tokenIsReplaced } from './scenarios/credentials.ts';
import { installEarlier, upgradeMigrateAndGoBack } from './scenarios/layouts.ts';
import {
  imageHasCommandLine,
  nothingWasForbidden,
  uninstallKeepsRecords,
  webhookRefuses,
} from './scenarios/release.ts';
import { nameFollowsReplica } from './scenarios/services.ts';
import { helmUpgrade, operatorStaysSpread, rollingRestart } from './scenarios/upgrades.ts';
import { clear, type Stage } from './workloads.ts';

const { dir, earlier, pluginDir, short, keep, only } = JSON.parse(process.argv[2]);
const { MULTUS_BIN, E2E_KUBECONFIG } = process.env;

const EVERY_NETWORK = [
  { title: 'pods on two nodes ping each other over IPv4 and IPv6', play: podsPingEachOther, short: true },
  {
    title: 'scaling, restarts and a forced deletion leave no duplicate or leak',
    play: churnLeavesNoTrace,
    short: true,
  },
  { title: 'a sticky pod moves to the other node with its addresses', play: stickyPodMoves, short: true },
  { title: 'pods start through a rolling restart', play: rollingRestart, short: true },
  { title: 'pods start through a helm upgrade', play: helmUpgrade },
  { title: 'pods start with a renewed token', play: tokenIsReplaced, machines: true },
  { title: 'a node restarts with an expired token', play: nodeRestartsWithExpiredToken, machines: true },
];
const PRIMARY_ONLY = [
  {
    title: 'two teams have AddressPools, which grow and retire under load',
    play: twoTeamsGrowAndRetire,
    short: true,
  },
  {
    title: 'db-0.db follows its pod on a second network',
    play: nameFollowsReplica,
    short: true,
    machines: true,
  },
];
const MULTUS_ONLY = [
  { title: 'one pod attaches twice', play: twoAttachments, short: true },
  { title: "pods get addresses from their node's slice", play: nodeSlices, short: true },
  { title: 'a burst of pods starts while the agent is down', play: burstWithoutAgent },
];
const RELEASE_CHECKS = [
  { title: "a rollout keeps the operator's replicas on different nodes", play: operatorStaysSpread },
  { title: 'the webhook refuses a bad pool', play: webhookRefuses, short: true },
  { title: 'the image runs whereaboutsctl', play: imageHasCommandLine, short: true },
  { title: 'RBAC refused nothing', play: nothingWasForbidden, short: true, machines: true },
];

async function play(label: string, stage: Stage, scenarios) {
  for (const scenario of scenarios) {
    const title = `${label}: ${scenario.title}`;
    if ((short && !scenario.short) || !new RegExp(only ?? '').test(title)) continue;
    if (scenario.machines && !stage.cluster.machines) {
      console.log(`${title} ... NOT RUN: it needs control of the cluster's machines`);
      continue;
    }
    await step(title, async () => {
      await scenario.play(stage);
      await clear(stage);
    });
  }
}

const UPGRADE = 'release: an upgrade from 0.1, a migration and the way back, under running pods';
const upgrades = earlier && new RegExp(only ?? '').test(UPGRADE);

async function install(stage: Stage) {
  const { cluster, network } = stage;
  await kubectl(['create', 'namespace', NAMESPACE]);
  await eventually(() => get('serviceaccount/default', 'configmap/kube-root-ca.crt'));
  await Promise.all([openHosts(cluster), upgrades ? installEarlier(stage, earlier) : installChart(cluster)]);
  for (const name of ['loopback', 'bridge', 'macvlan']) await installOnHosts(cluster, join(pluginDir, name));
  await rolledOut(cluster);
  await network.define();
  await operatorReady();
}

async function playAll(primary: Stage) {
  const { cluster } = primary;
  await step('install the chart', () => install(primary));
  if (upgrades)
    await step(UPGRADE, () => upgradeMigrateAndGoBack(primary, earlier).then(() => clear(primary)));
  await play('primary', primary, [...EVERY_NETWORK, ...PRIMARY_ONLY]);
  if (MULTUS_BIN) {
    await step('install Multus', () => prepareMultus(cluster, MULTUS_BIN));
    const network = exampleNetwork(cluster, 'dual-stack');
    await eventually(() => network.define());
    for (const [label, use] of Object.entries({
      'thin Multus': useThinMultus,
      'Multus daemon': useMultusDaemon,
    })) {
      await step(`switch to ${label}`, () => use(cluster));
      await play(label, { cluster, network }, [...EVERY_NETWORK, ...MULTUS_ONLY]);
    }
  }
  await play('release', primary, RELEASE_CHECKS);
  if (!keep) await step('release: uninstalling keeps the records', uninstallKeepsRecords);
}

/** Gives an adopted cluster its own pod network back. */
async function restore(cluster: Cluster) {
  await onHosts(cluster, `rm -f ${PRIMARY_CONFIG} ${MULTUS_BIN ? MULTUS_CONFIG : ''}`);
  await kubectl(['delete', 'clusterrole,clusterrolebinding', MULTUS_ROLE, '--ignore-not-found']);
  await kubectl(['delete', 'namespace', NAMESPACE]);
}

const cluster = await step('find a cluster', () =>
  E2E_KUBECONFIG ? adoptCluster() : startCluster(dir, earlier),
);
try {
  await playAll({ cluster, network: primaryNetwork(cluster) });
  if (E2E_KUBECONFIG && !keep) await step('clean up', () => restore(cluster));
} catch (error) {
  console.error('FAILED\n', error);
  await printDiagnostics();
  process.exitCode = 1;
}
if (keep && !E2E_KUBECONFIG) {
  console.log(`The cluster stays up until Ctrl-C. Its logs are in ${dir}. To use it:`);
  console.log(
    `  nsenter --net=/proc/$(cat ${dir}/pid)/ns/net kubectl --kubeconfig ${process.env.KUBECONFIG} get pods -A`,
  );
  await sleep(2 ** 31 - 1);
}
