import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Json } from '../../harness/client.ts';
import { type Cluster, type Namespace, writeKubeconfig } from '../../harness/cluster.ts';
import { type InstalledNode, installNode } from '../../harness/installed-node.ts';
import { type Peer, peerKeys } from '../../harness/peers.ts';
import { networkConfig } from '../../harness/plugin.ts';
import { Daemon } from '../../harness/processes.ts';
import type { ApiProxy } from '../../harness/proxy.ts';
import { nodeOfRelease } from '../../harness/releases.ts';
import type { Lane } from './lanes.ts';

export type Contender = {
  name: string;
  kind: 'agent' | 'direct' | 'peer' | 'limit';
  path?: string;
  ipam?: Json;
  /** Each range becomes an AddressPool with all three selectors. */
  named?: boolean;
};

export const AGENT: Contender = { name: 'agent', kind: 'agent' };
export const ADDRESS: Contender = { name: 'agent+address', kind: 'agent', ipam: { layout: 'address' } };
const NAMED: Contender = { ...ADDRESS, name: 'agent+pools', named: true };
const EARLIER: Contender = { name: 'agent-0.1', kind: 'agent' };
const LIMIT: Contender = { name: 'limit', kind: 'limit' };
const DIRECT: Contender = { name: 'direct', kind: 'direct' };
const DIRECT_ADDRESS: Contender = { ...ADDRESS, name: 'direct+address', kind: 'direct' };

/** A peer that knows `optimistic_ipam` enters twice. Those go first, since they set the limit for the others. */
export function contendersOf(peers: Peer[]): Contender[] {
  const optimistic = peers
    .filter(({ path }) => readFileSync(path).includes('optimistic_ipam'))
    .map(({ name, path }) => ({ name: `${name}+optimistic`, path, ipam: { optimistic_ipam: true } }));
  const others = [...optimistic, ...peers].map((peer) => ({ ...peer, kind: 'peer' as const }));
  return [ADDRESS, NAMED, LIMIT, AGENT, EARLIER, ...others, DIRECT_ADDRESS, DIRECT];
}

const PERMISSIONS = {
  rules: [{ apiGroups: ['whereabouts.cni.cncf.io', 'coordination.k8s.io'], resources: ['*'], verbs: ['*'] }],
  clusterRules: [
    {
      apiGroups: ['', 'whereabouts.cni.cncf.io'],
      resources: ['pods', 'nodes', 'namespaces', 'addresspools'],
      verbs: ['get', 'list', 'watch'],
    },
  ],
};

/** Gives a contender a namespace of its own, and a service account, so that the server treats all alike. */
export async function enter(contender: Contender, cluster: Cluster, proxy?: ApiProxy) {
  const namespace: Namespace = await cluster.createNamespace();
  const account = await namespace.createServiceAccount(PERMISSIONS);
  const route = proxy?.through(namespace) ?? namespace;
  const kubeconfig = writeKubeconfig(
    { ...route.access, token: account.token },
    { namespace: namespace.name },
  );
  const { kind, path } = contender;
  const keys = { ...(kind === 'peer' && peerKeys(kubeconfig)), ...contender.ipam };
  const build = contender === EARLIER && nodeOfRelease('0.1');
  const installed: InstalledNode[] = [];

  /** Only agents differ from node to node. */
  async function install(nodes: number) {
    const wanted = { agent: nodes, limit: nodes, direct: 1, peer: 0 }[kind];
    while (installed.length > wanted) await installed.pop()![Symbol.asyncDispose]();
    while (installed.length < wanted) {
      const name = `node-${installed.length}`;
      const node = await installNode(route, { name, account, agent: kind !== 'direct', ...build });
      if (kind === 'limit') await replaceAgent(node, installed.length);
      installed.push(node);
    }
  }

  return {
    ...contender,
    namespace,
    installed,
    /** Lanes for pods that are dealt out over `nodes` nodes, each pod on all of `networks`. */
    async lanes(pods: Json[], networks: Json[], nodes = 1): Promise<Lane[]> {
      await install(nodes);
      const blocks = contender.named ? await asAddressPools(cluster, networks, nodes) : networks;
      const configs = blocks.map((ipam, index) =>
        networkConfig({ ...ipam, ...keys }, { name: `net${index}` }),
      );
      return pods.map((pod, index) => ({
        binary: kind === 'peer' ? path! : installed[(index % nodes) % installed.length].binary,
        node: `node-${index % nodes}`,
        pod,
        configs,
      }));
    },
    [Symbol.asyncDispose]: () => install(0).then(() => installed.pop()?.[Symbol.asyncDispose]()),
  };
}

async function asAddressPools(cluster: Cluster, networks: Json[], nodes: number) {
  const selector = { matchExpressions: [{ key: 'retired', operator: 'DoesNotExist' }] };
  const selectors = { nodeSelector: selector, namespaceSelector: selector, podSelector: selector };
  for (let index = 0; index < nodes; index++)
    await cluster.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: `node-${index}` } });
  return Promise.all(
    networks.map(async ({ range }) => {
      const name = range.replace('/', '-');
      await cluster.create('addresspools', {
        metadata: { name },
        spec: { ranges: [{ cidr: range }], ...selectors },
      });
      return { pools: [name] };
    }),
  );
}

async function replaceAgent(node: InstalledNode, index: number) {
  await node.stop();
  node.daemon = new Daemon(
    process.execPath,
    [join(import.meta.dirname, 'limit-agent.ts'), node.kubeconfig, `${index}`],
    {},
  );
  await node.daemon.until(() => node.logs.some(({ msg }) => msg === 'ready'));
}

export type Entrant = Awaited<ReturnType<typeof enter>>;
