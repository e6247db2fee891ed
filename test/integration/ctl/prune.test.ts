import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  callPlugin,
  type Cluster,
  CRDS,
  dist,
  FOREIGN_CRDS,
  type Json,
  type Namespace,
  networkConfig,
  RESERVATIONS,
  scratchDir,
  startControlPlane,
  startProxy,
} from '../../harness/index.ts';
import { G } from './backup-site.ts';
import { ctlFor, defineNetwork, ownersIn, runningPod, storePool } from './ctl.ts';

let plane: Awaited<ReturnType<typeof startControlPlane>>, cluster: Cluster;
beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
  ({ cluster } = plane);
});
afterAll(() => plane.stop());

const poolsIn = async (ns: Namespace) => (await ns.list('ippools')).map(({ metadata }) => metadata.name);
const linesOf = ({ pools }: Json) =>
  pools.map(({ name, result, reason }) => `${name} ${reason ?? result}`).sort();
const define = (ns: Namespace, name: string, ipam: Json) =>
  ns.create('NetworkAttachmentDefinition', {
    metadata: { name },
    spec: { config: JSON.stringify(networkConfig(ipam)) },
  });
const emptyPool = (ns: Namespace, range: string, metadata: Json = {}, front = '') =>
  ns.create('ippools', {
    metadata: { name: front + range.replace('/', '-'), ...metadata },
    spec: { range, allocations: {} },
  });

/** An ADD on a network that no definition shows. */
async function addFromFile(ns: Namespace, kubeconfig: string, range: string) {
  const config = networkConfig({ range, kubernetes: { kubeconfig }, state_dir: scratchDir() });
  return (await callPlugin(dist('whereabouts'), { pod: await ns.createPod('web'), config })).json;
}

describe.concurrent('prune', () => {
  test('removes the empty pools of deleted networks, and no other', async () => {
    const ns = await cluster.createNamespace();
    const use = async (name: string, ipam: Json, { ends = true, deleted = true } = {}) => {
      const network = await defineNetwork(ns, name, ipam);
      const { pod } = await network.start(name);
      if (ends) await Promise.all([network.call('DEL', pod), ns.delete('pods', name)]);
      if (deleted) await ns.delete('NetworkAttachmentDefinition', name);
    };
    await Promise.all([
      use('deleted', { range: '10.1.0.0/24' }),
      use('rested', { range: '10.1.1.0/24', reuse_delay: '1ms' }),
      use('resting', { range: '10.1.2.0/24', reuse_delay: '1h' }),
      use('busy', { range: '10.1.3.0/24' }, { ends: false }),
      use('idle', { range: '10.1.4.0/24' }, { deleted: false }),
      use('sole', { range: '10.1.5.0/24', layout: 'address' }, { ends: false }),
      emptyPool(ns, '10.1.5.0/24'),
      storePool(ns, '10.1.6.0-24', '10.1.6.0/24', { x: { id: 'c' } }),
      emptyPool(ns, '10.1.7.0/24'),
      cluster.create('addresspools', {
        metadata: { name: 'named' },
        spec: { ranges: [{ cidr: '10.1.7.0/24' }] },
      }),
      emptyPool(ns, '10.1.8.0/25', {}, 'go-net-node-1-'),
      define(ns, 'sliced', { range: '10.1.8.0/24', node_slice_size: '/25', network_name: 'go-net' }),
      emptyPool(ns, '10.1.4.0/24', {}, 'old-name-'),
    ]);
    const [ctl, all] = [ctlFor(ns), await poolsIn(ns)];
    const unused = ['10.1.0.0-24', '10.1.1.0-24', 'old-name-10.1.4.0-24'];
    expect(linesOf(await ctl.json('prune', '--dry-run'))).toEqual(unused.map((name) => `${name} unused`));
    expect(await ctl.text('prune')).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('add --yes'),
    });
    expect(await poolsIn(ns)).toEqual(all);

    const report = await ctl.json('prune', '--yes');
    expect([report.exitCode, linesOf(report)]).toEqual([0, unused.map((name) => `${name} removed`)]);
    expect(await poolsIn(ns)).toEqual(all.filter((name) => !unused.includes(name)));
    expect(await ns.find(RESERVATIONS, '10.1.1.1')).toBeUndefined();
    expect(await ctl.text('prune')).toMatchObject({ exitCode: 0, stdout: 'No pool can be removed.\n' });
    for (const [name, cause] of [
      ['10.1.3.0/24', 'it is not empty'],
      ['10.1.4.0-24', `network ${ns.name}/idle uses it`],
    ])
      expect(await ctl.text('prune', name, '--yes')).toMatchObject({
        exitCode: 1,
        stderr: expect.stringContaining(cause),
      });
  });

  test('keeps a pool that may still mean something, unless it is named', async () => {
    const ns = await cluster.createNamespace();
    const slice = { annotations: { [`${G}/network-name`]: '', [`${G}/node`]: 'a' } };
    await Promise.all([
      emptyPool(ns, '10.2.0.0/24', { annotations: { [`${G}/unreserved`]: 'true' } }),
      emptyPool(ns, '10.2.1.0/24', { annotations: { [`${G}/released`]: '10.2.1.1@c' } }),
      emptyPool(ns, '10.2.2.0/24'),
      runningPod(ns, 'web', 'file', ['10.2.2.1']),
      emptyPool(ns, '10.2.3.0/24', { finalizers: [`${G}/ippool-cleanup`] }),
      emptyPool(ns, '10.2.4.0/24'),
      ns.create(RESERVATIONS, {
        metadata: { name: '10.2.4.1', annotations: { [`${G}/pool`]: '10.2.4.0-24' } },
        spec: { podref: `${ns.name}/db` },
      }),
      emptyPool(ns, '10.2.5.0/25', slice, 'a-'),
      ns.create('nodeslicepools', {
        metadata: { name: 'cut' },
        spec: { range: '10.2.5.0/24', sliceSize: '/25' },
      }),
      emptyPool(ns, '10.2.6.0/24', {}, 'flat-'),
      define(ns, 'flat', { network_name: 'flat' }),
    ]);
    await ns.patch('nodeslicepools', 'cut/status', {
      status: { allocations: [{ nodeName: 'a', sliceRange: '10.2.5.0/25' }] },
    });
    const [ctl, all] = [ctlFor(ns), await poolsIn(ns)];
    const reasons = [
      'without reservations',
      'released',
      'web reports',
      'finalizer',
      'names it',
      'cut lists',
      'in a file',
    ];
    expect(linesOf(await ctl.json('prune', '--yes'))).toEqual(
      reasons.map((words) => expect.stringContaining(words)),
    );
    expect(await poolsIn(ns)).toEqual(all);
    await Promise.all(all.map((name) => ctl.text('prune', name, '--yes')));
    expect(await poolsIn(ns)).toEqual(['10.2.3.0-24', '10.2.4.0-24']);
    expect(await ns.list('nodeslicepools')).toHaveLength(1);
  });

  test('takes no network for deleted when definitions may not be read', async () => {
    const ns = await cluster.createNamespace();
    await emptyPool(ns, '10.3.0.0/24');
    const rules = [
      { apiGroups: [G], resources: ['ippools', RESERVATIONS], verbs: ['get', 'list', 'delete'] },
    ];
    const pods = { apiGroups: [''], resources: ['pods'], verbs: ['get', 'list'] };
    const definitions = {
      apiGroups: ['k8s.cni.cncf.io'],
      resources: ['network-attachment-definitions'],
      verbs: ['list'],
    };
    const pruneWith = async (...clusterRules: Json[]) =>
      linesOf(await ctlFor(await ns.createServiceAccount({ rules, clusterRules })).json('prune', '--yes'));
    expect(await pruneWith(pods)).toEqual([expect.stringContaining('cannot be read')]);
    expect(await pruneWith(definitions, pods)).toEqual(['10.3.0.0-24 removed']);
  });

  test('loses to an ADD that writes first', async () => {
    const ns = await cluster.createNamespace();
    await emptyPool(ns, '10.4.0.0/24');
    let added: Promise<Json> | undefined;
    await using proxy = await startProxy(ns.access, {
      hook: async ({ method }) =>
        void (method === 'DELETE' && (await (added ??= addFromFile(ns, ns.kubeconfig, '10.4.0.0/24')))),
    });
    const report = await ctlFor(proxy.through(ns)).json('prune', '--yes');
    expect([report.exitCode, linesOf(report)]).toEqual([1, ['10.4.0.0-24 it has been used meanwhile']]);
    expect(await ownersIn(ns, '10.4.0.0-24')).toEqual({ 1: 'web' });
  });

  test('does not fail an ADD whose write is on its way, on a network that is only a file', async () => {
    const ns = await cluster.createNamespace();
    await emptyPool(ns, '10.5.0.0/24');
    let pruned: Promise<Json> | undefined;
    await using proxy = await startProxy(ns.access, {
      hook: async ({ method }) =>
        void (method === 'PATCH' && (await (pruned ??= ctlFor(ns).json('prune', '--yes')))),
    });
    const result = await addFromFile(ns, proxy.through(ns).kubeconfig, '10.5.0.0/24');
    expect([linesOf(await pruned), result.ips]).toMatchObject([
      ['10.5.0.0-24 removed'],
      [{ address: '10.5.0.1/24' }],
    ]);
    expect(await ownersIn(ns, '10.5.0.0-24')).toEqual({ 1: 'web' });
  });
});
