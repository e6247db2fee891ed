// Runs without the CRDs of NetworkAttachmentDefinition and IPAMClaim.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  containerIdOf,
  eventually,
  startControlPlane,
  startOperator,
  startProxy,
  writeKubeconfig,
} from '../harness/index.ts';
import {
  afterSweep,
  EMPTY,
  expectHeld,
  Hooks,
  POOL,
  RESERVATIONS,
  STATUS,
  sweptNetwork,
} from './swept-network.ts';

const ONE = [['1'], ['10.20.0.1']];
const EVICTED = { type: 'DisruptionTarget', status: 'True', reason: 'DeletionByTaintManager' };

let plane, proxy, operator;
const hooks = new Hooks();
const network = (ipam = {}) => sweptNetwork(plane.cluster, ipam);
const start = (flags) => startOperator(plane.cluster, flags, { kubeconfig: writeKubeconfig(proxy.access) });

beforeAll(async () => {
  plane = await startControlPlane();
  proxy = await startProxy(plane.cluster.access, { hook: hooks.hook });
});
afterAll(() => proxy.stop());

/** A dead entry beside the others: once it has gone, the operator has judged them all. */
async function expectKept(net, held = ONE, pool = { name: POOL, range: '10.20.0.0/24' }) {
  await net.seed({ 200: 'dead' }, pool);
  await eventually(async () => expect((await net.held())[0]).not.toContain('200'));
  await afterSweep(operator);
  expect(await net.held()).toEqual(held);
}

async function evict({ ns }, name) {
  await ns.setPodStatus(name, { conditions: [EVICTED] });
  await ns.delete('pods', name, { gracePeriodSeconds: 30 });
}

describe('while sweeping', { concurrent: true }, () => {
  beforeAll(async () => void (operator = await start({ 'reconcile-interval': '500ms' })));
  afterAll(() => operator.stop());

  test('pods whose network status is missing, unreadable or old keep their addresses', async () => {
    const net = await network();
    const statuses = [undefined, undefined, '', '[]', '{not json', '[{"interface":"net1","ips":[]}]'];
    // An interface that was hot-plugged, and a sandbox that was made again.
    statuses.push(
      '[{"interface":"eth0","ips":["10.244.0.9"]}]',
      '[{"interface":"net1","ips":["10.20.0.99"]}]',
    );
    for (const [index, status] of statuses.entries()) {
      const annotations = status === undefined ? {} : { [STATUS]: status };
      const pod = await net.ns.createPod(`p${index}`, {
        annotations,
        status: index > 0 && { phase: 'Running' },
      });
      await net.attach(pod);
    }
    const offsets = statuses.map((_, index) => String(index + 1));
    await expectKept(net, [offsets, offsets.map((offset) => `10.20.0.${offset}`)]);
  });

  test('an interface named data0 whose status is marked default keeps its address', async () => {
    const net = await network();
    const ips = await net.attach(await net.ns.createPod('p'), { ifName: 'data0' });
    await net.report('p', ips, { interface: 'data0', default: true });
    await expectKept(net);
  });

  test('a pod evicted from an unreachable node keeps its address until it is gone', async () => {
    const net = await network();
    await net.run('p');
    await evict(net, 'p');
    await expectKept(net);
    await net.ns.delete('pods', 'p');
    await expectHeld(net, EMPTY);
  });

  test('reservations with a network_name, and under both IPv6 spellings, stay with their pods and go with them', async () => {
    const net = await network({ range: 'fd00:20::/64', network_name: 'blue-net' });
    const pool = { name: 'blue-net-fd00-20---64', range: 'fd00:20::/64' };
    const forks = 'blue-net-fd00-0020-0000-0000-0000-0000-0000-0002';
    await net.run('ours');
    await net.ns.createPod('theirs');
    await net.seed({ 2: 'theirs' }, pool);
    await net.reserve(forks, 'theirs');
    await net.report('theirs', ['FD00:20:0::2']);
    await expectKept(net, [['1', '2'], [forks, 'blue-net-fd00-20--1'].sort()], pool);
    await Promise.all(['ours', 'theirs'].map((name) => net.ns.delete('pods', name)));
    await expectHeld(net, EMPTY);
  });

  test('a static pod keeps its address, also while its mirror is away', async () => {
    const net = await network();
    const uid = 'a1b2c3d4e5f60718293a4b5c6d7e8f90';
    await net.ns.createPod('dns', { node: 'node-1', annotations: { 'kubernetes.io/config.mirror': uid } });
    await net.attach({ namespace: net.ns.name, name: 'dns', uid });
    await expectKept(net);
    await net.ns.delete('pods', 'dns');
    await expectKept(net);
  });

  test('an address without a pod name is left to its DEL', async () => {
    const net = await network();
    await net.attach(undefined, { containerId: 'c1' });
    await expectKept(net);
  });

  test('a pod that was made and given the address after the operator last heard of its name keeps it', async () => {
    const net = await network();
    const gate = hooks.hold(net, ({ resource }) => resource === 'pods');
    await net.add('late');
    await gate.reached;
    await net.ns.createPod('late');
    gate.open();
    await expectKept(net);
  });

  test.each([
    ['deletes the reservation', ({ method }) => method === 'DELETE'],
    ['removes the entry', ({ method, url }) => method === 'PATCH' && url.endsWith(`/ippools/${POOL}`)],
  ])('a late write that %s does not touch the next owner', async (_, matches) => {
    const net = await network();
    const dead = await net.run('dead');
    const gate = hooks.hold(net, matches);
    await net.ns.delete('pods', 'dead');
    await gate.reached;
    await net.detach(dead);
    expect((await net.run('next')).ips).toEqual(['10.20.0.1']);
    gate.open();
    await expectKept(net);
    expect(await net.entries()).toMatchObject([{ podref: `${net.ns.name}/next` }]);
  });

  test("the delete event and the DEL of a StatefulSet's old pod change nothing for the new one", async () => {
    const net = await network();
    const old = await net.run('db-0');
    const gate = hooks.hold(net, ({ method }) => method === 'DELETE');
    await net.ns.delete('pods', 'db-0');
    await gate.reached;
    const pod = await net.ns.createPod('db-0');
    expect(await net.attach(pod, { containerId: 'c2' })).toEqual(old.ips);
    gate.open();
    await net.detach(old);
    await expectKept(net);
    expect(await net.entries()).toMatchObject([{ id: 'c2' }]);
  });

  test('the address of a pod whose name another pod has taken is freed', async () => {
    const net = await network();
    await net.ns.createPod('p');
    await net.attach({ namespace: net.ns.name, name: 'p', uid: '11111111-2222-3333-4444-555555555555' });
    await expectHeld(net, EMPTY);
  });

  test('an address stays while its pod cannot be read', async () => {
    const net = await network();
    hooks.set(net.ns.name, ({ resource }) =>
      resource === 'pods' ? { kind: 'status', status: 403 } : undefined,
    );
    await net.add('p');
    await eventually(async () => (await net.events('OverlappingReservationCleanupFailed')).length > 0);
    expect(await net.held()).toEqual(ONE);
    hooks.delete(net.ns.name);
    await expectHeld(net, EMPTY);
  });
});

describe('without a sweep', () => {
  test('what died while the operator was down goes at its start, and the rest on its event', async () => {
    const net = await network();
    for (const name of ['before', 'forced', 'succeeded', 'failed', 'alive']) await net.run(name);
    await net.ns.delete('pods', 'before');
    await using operator = await start({ 'reconcile-interval': '1h' });
    await eventually(async () => expect(await net.entries()).toHaveLength(4));
    await eventually(async () => expect((await net.ns.get('ippools', POOL)).status.usedIPs).toBe(4));

    await net.ns.delete('pods', 'forced');
    await net.ns.setPodStatus('succeeded', { phase: 'Succeeded' });
    await net.ns.setPodStatus('failed', { phase: 'Failed', reason: 'Terminated' });
    await expectHeld(net, [['5'], ['10.20.0.5']]);
    await eventually(async () => {
      for (const name of ['orphans', 'allocations'])
        expect(await operator.metric(`whereabouts_ippool_${name}_cleaned_total`, { pool: POOL })).toBe(4);
    });
    const [event] = await net.events('OrphanedAllocationsCleaned');
    expect(event).toMatchObject({
      involvedObject: { name: POOL },
      source: { component: 'ippool-controller' },
    });
  });

  test('the eviction flags free the addresses of pods that may still run, for good', async () => {
    const net = await network();
    for (const name of ['evicted', 'terminating']) await net.run(name);
    await evict(net, 'evicted');
    await net.ns.delete('pods', 'terminating', { gracePeriodSeconds: 30 });
    const first = await start({ 'cleanup-disrupted-pods': true });
    await expectHeld(net, [['2'], ['10.20.0.2']]);
    await first.stop();
    await using second = await start({ 'cleanup-terminating-pods': true, 'reconcile-interval': '200ms' });
    await expectHeld(net, EMPTY);
    await afterSweep(second);
    expect(await net.held()).toEqual(EMPTY);
  });

  test('500 dead entries behind a slow API all go, and one that fails does not stop the rest', async () => {
    const net = await network();
    const allocations = Object.fromEntries(
      Array.from({ length: 500 }, (_, index) => [
        index + 1,
        { id: containerIdOf(`${index}`), podref: `${net.ns.name}/p${index + 1}`, ifname: 'net1' },
      ]),
    );
    await net.ns.create('ippools', {
      metadata: { name: '10.20.0.0-16' },
      spec: { range: '10.20.0.0/16', allocations },
    });
    for (const offset of [6, 7, 8]) await net.reserve(`10.20.0.${offset}`, `p${offset}`);
    hooks.set(net.ns.name, ({ method, resource, name }) =>
      method === 'DELETE' && resource === RESERVATIONS && name === '10.20.0.7'
        ? { kind: 'status', status: 500 }
        : undefined,
    );
    await using operator = await start({ 'reconcile-interval': '1h', 'leader-elect': false });
    proxy.delayMs = 200;
    await expectHeld(net, [['7'], ['10.20.0.7']]);
    await eventually(async () => (await operator.metric('whereabouts_ippool_reconcile_errors_total')) > 0);
    hooks.delete(net.ns.name);
    await expectHeld(net, EMPTY);
  });
});
