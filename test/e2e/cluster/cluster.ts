import assert from 'node:assert/strict';
import { networkInterfaces } from 'node:os';
import { eventually, run } from '../commands.ts';
import { list } from '../kubectl.ts';
import { startControlPlane } from './control-plane.ts';
import { buildImages, BUSYBOX_IMAGE, IMAGE } from './images.ts';
import { API_ADDRESS, BRIDGE, createLan, HUB_ADDRESS } from './lan.ts';
import { NODE_NAMES, startNode } from './node.ts';

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** Call it only in fresh network, mount and PID namespaces: their end is the cluster's. */
export async function startCluster(dir: string, earlier?: string) {
  assert.deepEqual(networkInterfaces(), {}, 'not in namespaces of its own: start it with "npm run e2e"');
  await run('mount', ['--no-mtab', '-t', 'tmpfs', 'tmpfs', '/run']);
  await createLan();
  const [images, controlPlane] = await Promise.all([
    buildImages(dir, earlier),
    startControlPlane(dir, NODE_NAMES),
  ]);
  process.env.KUBECONFIG = controlPlane.kubeconfig;
  const nodes = new Map<string, Awaited<ReturnType<typeof startNode>>>();
  for (const name of NODE_NAMES) nodes.set(name, await startNode(dir, name, images));
  await eventually(async () => assert.equal((await list('nodes')).length, NODE_NAMES.length));
  return {
    nodeNames: NODE_NAMES,
    image: IMAGE,
    busyboxImage: BUSYBOX_IMAGE,
    uplink: BRIDGE,
    podLink: { type: 'bridge', bridge: BRIDGE },
    podRoutes: [{ dst: `${API_ADDRESS}/32`, gw: HUB_ADDRESS }],
    values: {},
    /** What only the owner of the machines can do. */
    machines: { controlPlane, nodes },
  };
}

/** The cluster of E2E_KUBECONFIG. Its nodes must share an Ethernet segment. */
export async function adoptCluster() {
  const {
    E2E_KUBECONFIG,
    E2E_IMAGE,
    E2E_BUSYBOX_IMAGE = 'busybox:1.37',
    E2E_INTERFACE = 'eth0',
  } = process.env;
  process.env.KUBECONFIG = E2E_KUBECONFIG;
  const nodeNames = (await list('nodes')).map((node) => node.metadata.name);
  assert.ok(
    nodeNames.length >= 2,
    `E2E_KUBECONFIG names a cluster of ${nodeNames.length} node(s): it needs two`,
  );
  return {
    nodeNames,
    image: E2E_IMAGE,
    busyboxImage: E2E_BUSYBOX_IMAGE,
    uplink: E2E_INTERFACE,
    podLink: { type: 'macvlan', master: E2E_INTERFACE },
    podRoutes: [],
    // A macvlan pod can reach neither its node nor, here, the API server.
    values: { operator: { hostNetwork: true } },
    machines: undefined,
  };
}
