import { beforeAll, describe, expect, test } from 'vitest';
import {
  CRDS,
  eventually,
  goCrds,
  startControlPlane,
  startOperator,
  startProxy,
  writeKubeconfig,
} from '../harness/index.ts';
import {
  afterSweep,
  ALL_CRDS,
  EMPTY,
  expectHeld,
  POOL,
  RESERVATIONS,
  sweptNetwork,
} from './swept-network.ts';

const FINALIZER = 'whereabouts.cni.cncf.io/ippool-cleanup';

let plane, proxy, operator;
const writes: string[] = [];
const writesIn = ({ ns }) => writes.filter((write) => write.includes(`/${ns.name}/`));
/** Metrics know a pool by its name alone, so a case that reads them has a range of its own. */
const network = (ipam = {}) => sweptNetwork(plane.cluster, ipam);
const conditionsOf = ({ status }) =>
  Object.fromEntries(status.conditions.map(({ type, status, reason }) => [type, `${status} ${reason}`]));
const expectConditions = (net, pool, conditions) =>
  eventually(async () => expect(conditionsOf(await net.ns.get('ippools', pool))).toMatchObject(conditions));
const expectEvent = (net, reason) => eventually(async () => (await net.events(reason))[0] ?? false);
const dropEntry = ({ ns }, key) => ns.patch('ippools', POOL, { spec: { allocations: { [key]: null } } });

beforeAll(async () => {
  plane = await startControlPlane({ crds: ALL_CRDS });
  proxy = await startProxy(plane.cluster.access, {
    hook: ({ method, url, body }) => void (method !== 'GET' && writes.push(`${method} ${url} ${body}`)),
  });
  const flags = { 'reconcile-interval': '500ms', 'service-cidr': '10.96.0.0/12' };
  operator = await startOperator(plane.cluster, flags, { kubeconfig: writeKubeconfig(proxy.access) });
  return () => proxy.stop();
});

describe('records that have drifted apart', { concurrent: true }, () => {
  test("a running pod's lost reservation is made again, and its DEL removes it", async () => {
    const net = await network();
    await net.define();
    const pod = await net.run('p');
    await net.ns.delete(RESERVATIONS, '10.20.0.1');
    await expectHeld(net, [['1'], ['10.20.0.1']]);
    const [{ id }] = await net.entries();
    const { spec } = await net.ns.get(RESERVATIONS, '10.20.0.1');
    expect(spec).toEqual({
      podref: `${net.ns.name}/p`,
      ifname: 'net1',
      containerid: id,
      poduid: pod.metadata.uid,
    });
    await expectEvent(net, 'RecordRestored');
    await net.ns.delete('pods', 'p', { gracePeriodSeconds: 30 });
    await net.detach(pod);
    await expectHeld(net, EMPTY);
  });

  test("a running pod's lost entry is made again from its reservation", async () => {
    const net = await network();
    await net.run('p');
    const before = await net.entries();
    await dropEntry(net, 1);
    await eventually(async () => expect(await net.entries()).toEqual(before));
  });

  test('an entry is neither removed nor given a reservation while its pod says nothing, or its network has none', async () => {
    const [silent, bare] = [await network(), await network({ enable_overlapping_ranges: false })];
    await Promise.all([silent.define(), bare.define()]);
    await silent.ns.createPod('p', { status: { phase: 'Running' } });
    await silent.seed({ 1: 'p' });
    await bare.run('p');
    await afterSweep(operator);
    for (const net of [silent, bare]) expect(await net.held()).toEqual([['1'], []]);
  });

  test('a reservation without an entry goes, unless the address may be in use', async () => {
    const net = await network();
    await net.run('moved');
    await net.ns.createPod('silent', { status: { phase: 'Running' } });
    await net.reserve('10.20.0.7', 'silent');
    await net.reserve('10.20.0.8', 'moved');
    await net.reserve('blue-fd00--9', 'gone');
    await expectHeld(net, [['1'], ['10.20.0.1', '10.20.0.7']]);
    await expectEvent(net, 'OrphanedReservationDeleted');
    expect((await expectEvent(net, 'ReservationWithoutEntry')).message).toContain('10.20.0.7');
    await eventually(async () =>
      expect(
        await operator.metric('whereabouts_overlappingrange_reservations_cleaned_total'),
      ).toBeGreaterThan(1),
    );
  });

  test('two live pods on one address are reported, and neither loses it', async () => {
    const [net, pool] = [await network({ range: '10.21.0.0/24' }), '10.21.0.0-24'];
    const { ips } = await net.run('first');
    await net.ns.createPod('second');
    await net.report('second', ips);
    await expectConditions(net, pool, { Ready: 'False DuplicateAddress', Stalled: 'True DuplicateAddress' });
    expect((await expectEvent(net, 'DuplicateAddress')).message).toMatch(/10\.21\.0\.1 .*first.*second/);
    expect(await operator.metric('whereabouts_ippool_duplicate_addresses', { pool })).toBe(1);
    expect(await net.held()).toEqual([['1'], ['10.21.0.1']]);
    await net.ns.delete('pods', 'second');
    await expectConditions(net, pool, { Ready: 'True Reconciled' });
  });

  test('what cannot be read is reported and kept, while the rest of its pool is cleaned', async () => {
    const net = await network();
    const odd = {
      x: { id: 'a', podref: 'a/b' },
      5: { id: 'b', podref: 'no-slash' },
      6: { id: 'hold:new', podref: 'a/b' },
    };
    await net.ns.create('ippools', {
      metadata: { name: POOL },
      spec: { range: '10.20.0.0/24', allocations: odd },
    });
    await net.ns.create('ippools', {
      metadata: { name: 'broken' },
      spec: { range: 'nonsense', allocations: {} },
    });
    await net.seed({ 1: 'dead' });
    await eventually(async () => expect((await net.ns.get('ippools', POOL)).spec.allocations).toEqual(odd));
    await expectEvent(net, 'MalformedEntry');
    await expectConditions(net, 'broken', { Stalled: 'True InvalidRange' });
  });

  test("the fork's finalizer holds up no deletion, and a deleted pool comes back for its live pods", async () => {
    const [net, pool] = [await network({ range: '10.23.0.0/24' }), '10.23.0.0-24'];
    await net.run('alive');
    await net.ns.patch('ippools', pool, { metadata: { finalizers: ['example.com/other', FINALIZER] } });
    await net.ns.delete('ippools', pool);
    await eventually(async () =>
      expect((await net.ns.get('ippools', pool)).metadata.finalizers).toEqual(['example.com/other']),
    );
    await net.ns.patch('ippools', pool, { metadata: { finalizers: null } });
    await expectEvent(net, 'RecordRestored');
    expect(await net.stored()).toEqual({ pools: { [pool]: ['1'] }, reservations: ['10.23.0.1'] });
    await net.ns.delete('pods', 'alive');
    await expectHeld(net, EMPTY);
  });
});

describe('status', { concurrent: true }, () => {
  test('describes the pool and its reservations, and is then left alone', async () => {
    const net = await network({ range: '10.22.0.0/24', range_start: '10.22.0.10', range_end: '10.22.0.19' });
    const pool = '10.22.0.0-24';
    await net.define();
    await net.run('a');
    await net.attach(await net.ns.createPod('b'));
    await expectConditions(net, pool, { Ready: 'Unknown Reconciling', Reconciling: 'True Reconciling' });
    await eventually(async () =>
      expect((await net.ns.get('ippools', pool)).status).toMatchObject({
        ...{ firstIP: '10.22.0.1', lastIP: '10.22.0.254', totalIPs: 10, usedIPs: 2, freeIPs: 8 },
        ...{ orphanedIPs: 0, pendingPods: 1, overlappingReservations: 2 },
        allocatedIPs: ['a', 'b'].map((name, index) => ({
          ip: `10.22.0.1${index}`,
          podRef: `${net.ns.name}/${name}`,
          ifName: 'net1',
        })),
      }),
    );
    await net.report('b', ['10.22.0.11']);
    await expectConditions(net, pool, {
      Ready: 'True Reconciled',
      Stalled: 'False Reconciled',
      Stale: 'False NoOrphans',
    });
    await eventually(async () => {
      for (const each of await net.ns.list(RESERVATIONS))
        expect(conditionsOf(each).Ready).toBe('True Validated');
    });
    const figure = (name) => operator.metric(`whereabouts_ippool_${name}`, { pool });
    expect(await Promise.all(['allocations', 'capacity', 'size', 'free'].map(figure))).toEqual([
      2, 10, 10, 8,
    ]);
    expect(await figure('bytes')).toBeGreaterThan(200);

    const before = writesIn(net);
    await afterSweep(operator);
    expect(writesIn(net)).toEqual(before);
    await net.ns.delete('ippools', pool);
    await eventually(async () => (await figure('allocations')) === undefined);
  });

  test("counts an overlapping pool's addresses as not free", async () => {
    const net = await network({ range: '10.24.0.0/24' });
    await net.run('wide');
    await net.run('narrow', {}, { config: net.configWith({ range: '10.24.0.0/25' }) });
    const free = (pool) => operator.metric('whereabouts_ippool_free', { pool });
    await eventually(async () =>
      expect([await free('10.24.0.0-24'), await free('10.24.0.0-25')]).toEqual([252, 124]),
    );
  });

  test('is Stale while orphans are removed, and says so afterwards', async () => {
    const net = await network();
    await net.ns.createPod('p', { status: { phase: 'Running' } });
    await net.seed({ 1: 'p' });
    await expectConditions(net, POOL, { Stale: 'False NoOrphans' });
    await net.ns.delete('pods', 'p');
    await expectConditions(net, POOL, { Ready: 'True OrphansCleaned', Stale: 'False NoOrphans' });
    expect(writesIn(net).filter((write) => write.includes('"type":"Stale","status":"True"'))).toHaveLength(1);
  });

  test('keeps out of the way of a pool that is never quiet, but is still written', async () => {
    const net = await network();
    await net.ns.createPod('p');
    await net.seed({ 1: 'p' });
    let changes = 0;
    const change = async () =>
      (await net.ns.patch('ippools', POOL, { spec: { allocations: { 1: { id: `c${changes++}` } } } }))
        .status ?? false;
    await eventually(change, { timeoutMs: 120_000 });
    const statusWrites = writesIn(net).filter((write) => write.includes('/status '));
    expect(statusWrites.length).toBeLessThan(changes / 2);
  });

  test('caps its counts and its list', async () => {
    const net = await network();
    await net.ns.createPod('p');
    const owners = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [100 - index, 'p']));
    await net.seed(owners, { name: 'fd00---48', range: 'fd00::/48' });
    const status = await eventually(async () => (await net.ns.get('ippools', 'fd00---48')).status ?? false);
    expect(status).toMatchObject({ totalIPs: 2 ** 31 - 1, usedIPs: 100 });
    expect(status.allocatedIPs).toHaveLength(64);
    expect(status.allocatedIPs[0].ip).toBe('fd00::1');
  });

  test('a range that overlaps the service CIDR is warned of once', async () => {
    const net = await network();
    await net.seed({}, { name: '10.100.0.0-24', range: '10.100.0.0/24' });
    await expectEvent(net, 'ServiceCIDROverlap');
    await afterSweep(operator);
    const { annotations } = (await net.ns.get('ippools', '10.100.0.0-24')).metadata;
    expect(annotations['whereabouts.cni.cncf.io/service-cidr-overlap']).toBe('10.100.0.0/24|10.96.0.0/12');
    expect(await net.events('ServiceCIDROverlap')).toHaveLength(1);
  });
});

test("under upstream's CRDs orphans are freed without a status, which comes once the CRDs are ours", async () => {
  await plane.cluster.apply(goCrds('upstream'));
  const net = await network();
  await net.run('alive');
  await net.seed({ 2: 'dead' });
  await expectHeld(net, [['1'], ['10.20.0.1']]);
  await eventually(() => operator.daemon.output.includes('the CRD of ippools has no status subresource'));
  expect(await operator.metric('whereabouts_ippool_reconcile_errors_total')).toBe(0);
  await plane.cluster.apply(CRDS);
  await expectConditions(net, POOL, { Stale: 'False NoOrphans' });
});
