// The cluster under test: a control plane, a proxy that every program goes through, nodes and two operators.
import { RESERVATIONS } from '../harness/client.ts';
import { writeKubeconfig } from '../harness/cluster.ts';
import { startControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';
import { installNode, type InstalledNode } from '../harness/installed-node.ts';
import { startOperator } from '../harness/operator.ts';
import { FOREIGN_CRDS } from '../harness/paths.ts';
import { type Peer, peerKeys } from '../harness/peers.ts';
import { networkConfig } from '../harness/plugin.ts';
import { startProxy } from '../harness/proxy.ts';
import { nodeOfRelease } from '../harness/releases.ts';
import { FORK_PLUGIN_RBAC } from '../harness/stored-data.ts';
import { writeLog } from './blame.ts';
import { startCaller } from './caller.ts';
import { Gate } from './gate.ts';
import { OURS } from './ledger.ts';
import { Logs } from './logs.ts';
import { type Network, NETWORKS, POOLED } from './networks.ts';

const NODE_COUNT = 8;
const NODES_PER_PEER = 2;
const OPERATOR_FLAGS = {
  'reconcile-interval': '5s',
  'leader-elect-lease-duration': '6s',
  'leader-elect-renew-deadline': '5s',
  'leader-elect-retry-period': '500ms',
  'webhook-port': 0,
};

export type Node = {
  name: string;
  /** `OURS`, or a peer's name. */
  plugin: string;
  call: ReturnType<typeof startCaller>;
  /** What a network's config needs on this node. */
  keys?: object;
  /** Its part of the pods. Without an agent each call costs many times the CPU, so such a node gets few. */
  share: number;
  agent?: InstalledNode;
  /** It has release 0.1. */
  earlier?: boolean;
};

export type Mix = { layout: string; earlierNodes: number; pools?: boolean };

/** The operator can restore records only on the `defined` networks. */
export async function startFleet(
  peers: Peer[],
  crds: string,
  defined: Network[],
  { layout, earlierNodes, pools: hasPools }: Mix,
) {
  const peerOfAccount = new Map<string, string>();
  const log = writeLog((account) => peerOfAccount.get(account));
  const controlPlane = await startControlPlane({
    crds: [crds, FOREIGN_CRDS],
    apiServerArgs: log.apiServerArgs,
  });
  const ns = await controlPlane.cluster.createNamespace('stress');
  const proxy = await startProxy(ns.access);
  const proxied = proxy.through(ns);

  async function peerNode(name: string, peer: Peer): Promise<Node> {
    const account = await ns.createServiceAccount(FORK_PLUGIN_RBAC);
    peerOfAccount.set(account.name, peer.name);
    const kubeconfig = writeKubeconfig({ ...proxy.access, token: account.token }, { namespace: ns.name });
    return { name, plugin: peer.name, call: startCaller(peer.path), keys: peerKeys(kubeconfig), share: 2 };
  }
  const installers: InstalledNode[] = [];
  async function ourNode(name: string, hasAgent: boolean, earlier: boolean): Promise<Node> {
    const build = earlier ? nodeOfRelease('0.1') : { env: { WHEREABOUTS_LAYOUT: layout } };
    const node = await installNode(proxied, { name, agent: hasAgent, ...build });
    installers.push(node);
    return {
      name,
      plugin: OURS,
      earlier,
      call: startCaller(node.binary),
      ...(hasAgent ? { share: 10, agent: node } : { share: 1 }),
    };
  }
  const nodes = await Promise.all(
    Array.from({ length: Math.max(NODE_COUNT, peers.length * NODES_PER_PEER + 2) }, (_, index) => {
      const peer = peers[Math.floor((index - 2) / NODES_PER_PEER)];
      return peer
        ? peerNode(`node-${index}`, peer)
        : ourNode(`node-${index}`, index > 0, index >= NODE_COUNT - earlierNodes);
    }),
  );
  for (const { name } of nodes) await ns.create('nodes', { metadata: { name } });
  for (const [name, spec] of hasPools ? Object.entries(POOLED.addressPools!) : [])
    await ns.cluster.create('addresspools', { metadata: { name }, spec });

  // Readiness can take long while the API server is down, and a replica that is up is enough.
  const newOperator = () =>
    startOperator(proxied, { ...OPERATOR_FLAGS, 'default-layout': layout }, { waitFor: '/healthz' });
  const operators = await Promise.all([newOperator(), newOperator()]);
  for (const { name, ipam } of [NETWORKS.sliced, ...defined]) {
    const config = JSON.stringify(networkConfig(ipam, { name }));
    await ns.create('network-attachment-definitions', { metadata: { name }, spec: { config } });
  }
  await eventually(async () => {
    const { status } = await ns.get('nodeslicepools', 'sliced');
    return status.allocations.filter(({ nodeName }) => nodeName).length === nodes.length;
  });

  const records = async () => {
    // At one version, since a migration moves an address from one list to the other.
    const { body } = await ns.request(
      'GET',
      `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/${ns.name}/ippools`,
    );
    if (!body.items) throw new Error(`cannot list the pools: ${body.message}`);
    const { items: pools, metadata } = body;
    const reservations = await ns.list(RESERVATIONS, {
      resourceVersion: metadata.resourceVersion,
      resourceVersionMatch: 'Exact',
    });
    return { pools, reservations };
  };
  const logs = new Logs(() => [
    ...installers.map(({ daemon, name }) => ({ daemon, name })),
    ...operators.map(({ daemon }) => ({ daemon, name: 'operator' })),
  ]);
  // The API server does not start without etcd, so whatever stops either waits for its turn here.
  const servers = new Gate();
  return {
    controlPlane,
    servers,
    hasPools,
    ns,
    proxy,
    nodes,
    operators,
    newOperator,
    records,
    logs,
    writes: log.read,
  };
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>;
