// A control plane with the chart's roles and policy, and two nodes whose tokens are bound to their installers' pods.
import { expect } from 'vitest';
import {
  callPlugin,
  eventually,
  installNode,
  type Json,
  Namespace,
  networkConfig,
  RESERVATIONS,
  startControlPlane,
  startProxy,
  uniqueName,
} from '../harness/index.ts';
import { render } from './manifests/helm.ts';
import { addressesOf, SET } from './named-pools.ts';
import { ALL_CRDS } from './swept-network.ts';

export const G = 'whereabouts.cni.cncf.io/';
export const ACCOUNT = 'whereabouts';
export const POLICY = 'whereabouts-node-restriction';
/** The second is too long for a label. */
const NODE_NAMES = ['node-a', `node-b.${'rack'.repeat(15)}.test`];

export async function restrictedCluster() {
  const [plane, chart] = await Promise.all([
    startControlPlane({ crds: ALL_CRDS }),
    render({ fullnameOverride: ACCOUNT, nodeRestriction: { enabled: true } }),
  ]);
  const { cluster } = plane;
  await cluster.apply(chart.objects.filter(({ kind }) => /Account|Role|Policy|DaemonSet/.test(kind)));
  const system = new Namespace(cluster.access, 'kube-system');
  const apps = await cluster.createNamespace('apps');
  const as = (token: string) => new Namespace({ ...cluster.access, token }, system.name);
  const proxy = await startProxy(cluster.access);

  const nameless = as(await system.createToken(ACCOUNT));
  const dryRun = `/apis/${G}v1alpha1/namespaces/${system.name}/${RESERVATIONS}?dryRun=All`;
  const empty = { apiVersion: `${G}v1alpha1`, kind: 'OverlappingRangeIPReservation', spec: {} };
  // The server takes a moment to load a policy.
  await eventually(async () => {
    const { body } = await nameless.request('POST', dryRun, { ...empty, metadata: { name: 'probe' } });
    expect(body.message).toContain(POLICY);
  });

  /** As kubelet asks for it. */
  async function tokenOn(nodeName: string): Promise<string> {
    const spec = { ...chart.nodePod, nodeName };
    const { name, uid } = (await system.create('pods', { metadata: { name: uniqueName('installer') }, spec }))
      .metadata;
    const path = `/api/v1/namespaces/${system.name}/serviceaccounts/${ACCOUNT}/token`;
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid };
    return (await system.request('POST', path, { spec: { boundObjectRef } })).body.status.token;
  }

  async function startNode(name: string) {
    await cluster.create('nodes', { metadata: { name } });
    const token = await tokenOn(name);
    const node = await installNode(proxy.through(system), { name, account: { name: ACCOUNT, token } });
    return Object.assign(node, { api: as(token) });
  }
  const [a, b] = await Promise.all(NODE_NAMES.map(startNode));

  /** A network in an address space of its own, whose calls go through `binary`. */
  function network(ipam: Json = {}, binary = 'binary') {
    const space = uniqueName('net');
    const keys = ipam.pools
      ? ipam
      : { network_name: space, range: '10.7.0.0/24', layout: 'address', ...ipam };
    const config = networkConfig(keys, { name: 'blue', cniVersion: '1.1.0' });
    const call = (node, command: string, pod?: Json, more: Json = {}) =>
      callPlugin(node[binary], { command, pod, config, ...more });
    return {
      config,
      call,
      add: async (node, pod: Json, more?: Json) => addressesOf(await call(node, 'ADD', pod, more)),
      async del(node, pod: Json) {
        const { exitCode, stdout } = await call(node, 'DEL', pod);
        expect(exitCode, stdout).toBe(0);
      },
      records: async () =>
        (await system.list(RESERVATIONS)).filter(({ metadata }) => metadata.name.startsWith(space)),
    };
  }

  const podOn = ({ name: node }, annotations?: Json) =>
    apps.createPod(uniqueName('web'), { node, annotations });

  /** The StatefulSet's pod of that name, in place of any before it. */
  async function memberOn({ name: node }, name: string) {
    if (await apps.find('pods', name)) await apps.delete('pods', name);
    return apps.createPod(name, { node, metadata: { ownerReferences: [{ ...SET, controller: true }] } });
  }

  async function stop() {
    await Promise.all([a.stop(), b.stop()]);
    await proxy.stop();
    await plane.stop();
  }
  return { cluster, chart, system, apps, proxy, a, b, nameless, tokenOn, network, podOn, memberOn, stop };
}
