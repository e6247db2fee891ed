// The built operator, with the chart's arguments and permissions.
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  eventually,
  installNode,
  readManifests,
  RESERVATIONS,
  ROOT,
  startControlPlane,
  startOperator,
  writeKubeconfig,
} from '../../harness/index.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { flagsOf, render } from '../manifests/helm.ts';
import { addressesOf, namedPools, one } from '../named-pools.ts';
import { ALL_CRDS } from '../swept-network.ts';

const G = 'whereabouts.cni.cncf.io';
const METALLB = 'metallb.io/loadBalancerIPs';
const OWN_CLASS = { loadBalancerClass: `${G}/pool` };

let cluster, system, operator, ctl, start;
beforeAll(async () => {
  const plane = await startControlPlane({
    crds: ALL_CRDS,
    apiServerArgs: ['--service-cluster-ip-range=10.96.0.0/16,fd96::/112'],
  });
  ({ cluster } = plane);
  system = await cluster.createNamespace('kube-system');
  const { objects, operatorPod } = await render({ integrations: { loadBalancers: { enabled: true } } });
  await cluster.apply(objects.filter(({ kind }) => /Role|ServiceAccount|Deployment/.test(kind)));
  const token = await system.createToken(operatorPod.serviceAccountName);
  const kubeconfig = writeKubeconfig({ ...cluster.access, token });
  start = (more = {}) =>
    startOperator(
      cluster,
      { ...flagsOf(operatorPod), 'reconcile-interval': '1s', 'webhook-port': 0, ...more },
      { kubeconfig },
    );
  operator = await start();
  ctl = ctlFor(system);
  return async () => {
    await operator.stop();
    await plane.stop();
  };
});

async function site() {
  const [ns, pools] = [await cluster.createNamespace(), namedPools(cluster)];
  const get = (name) => ns.get('services', name);
  const condition = async (name) =>
    (await get(name)).status.conditions?.find(({ type }) => type === `${G}/AddressAssigned`);
  const shown = async (name) => ((await get(name)).status.loadBalancer.ingress ?? []).map(({ ip }) => ip);
  const records = async () =>
    (await system.list(RESERVATIONS))
      .filter(({ spec }) => spec.podref.startsWith(`${ns.name}/service:`))
      .map(({ metadata }) => metadata.annotations[`${G}/address`])
      .sort();
  return {
    ...pools,
    ns,
    get,
    condition,
    shown,
    records,
    expose: (name, annotations = {}, spec: object = OWN_CLASS, labels = {}) =>
      ns.create('services', {
        metadata: { name, labels, annotations: { [`${G}/pool`]: pools.nameOf('a'), ...annotations } },
        spec: { type: 'LoadBalancer', ports: [{ port: 80 }], ...spec },
      }),
    annotate: (name, annotations) => ns.patch('services', name, { metadata: { annotations } }),
    assigned: (name) =>
      eventually(async () => {
        expect(await condition(name)).toMatchObject({ status: 'True' });
        return shown(name);
      }),
    refused: (name, reason, cause) =>
      eventually(async () =>
        expect(await condition(name)).toMatchObject({
          status: 'False',
          reason,
          message: expect.stringMatching(cause),
        }),
      ),
    expectRecords: (addresses) => eventually(async () => expect(await records()).toEqual(addresses)),
  };
}

describe.concurrent('a load balancer', () => {
  test('shares a pool with pods, and shows in who, history and the status', async () => {
    const s = await site();
    await s.create('a', {
      ranges: [{ cidr: '10.1.0.0/24', start: '10.1.0.10', end: '10.1.0.11' }, { cidr: 'fd01::/64' }],
    });
    await s.expose(
      'web',
      {},
      { ...OWN_CLASS, ipFamilyPolicy: 'RequireDualStack', ipFamilies: ['IPv6', 'IPv4'] },
    );
    const [v6, v4] = await s.assigned('web');
    expect([v6, v4]).toEqual([expect.stringMatching(/^fd01:/), expect.stringMatching(/^10\.1\.0\.1[01]$/)]);
    const node = await installNode(system, { agent: false });
    const call = async (name) =>
      node.call({ pod: await s.ns.createPod(name, { node: node.name }), config: s.config(['a']) });
    expect(addressesOf(await call('first'))).not.toContain(v4);
    expect((await call('second')).stdout).toContain('has no free address');
    await s.expectStatus('a', { used: 4, free: 0 });

    const owner = `${s.ns.name}/service:web`;
    expect((await ctl.json('who', v4)).addresses).toMatchObject([
      { owner, state: 'in-use', addressPool: s.nameOf('a') },
    ]);
    expect((await ctl.json('who', `${s.ns.name}/web`)).addresses).toHaveLength(2);
    expect((await ctl.text('release', v4)).stderr).toContain('is a load balancer still');
    await s.ns.delete('services', 'web');
    await s.expectRecords([]);
    await eventually(async () =>
      expect((await ctl.text('history', `${s.ns.name}/web`)).stdout).toContain(v4),
    );
  });

  test('is refused with the cause, and gets its address once that is mended', async () => {
    const s = await site();
    await s.expose('web');
    await s.refused('web', 'NoAddress', /does not exist/);
    const selectors = {
      namespaceSelector: { matchLabels: { team: 'red' } },
      podSelector: { matchLabels: { tier: 'edge' } },
    };
    await s.create('a', {
      ranges: [{ cidr: '10.2.0.0/24' }],
      reserved: [{ address: '10.2.0.5', description: 'filer' }],
      ...selectors,
    });
    await s.refused('web', 'NoAddress', /does not admit namespace/);
    await cluster.patch('namespaces', s.ns.name, { metadata: { labels: { team: 'red' } } });
    await s.refused('web', 'NoAddress', /does not admit Service "web"/);
    await s.ns.patch('services', 'web', {
      metadata: { labels: { tier: 'edge' }, annotations: { [`${G}/addresses`]: '10.2.0.5' } },
    });
    await s.refused('web', 'NoAddress', /reserved \("filer"\)/);
    await s.annotate('web', { [`${G}/addresses`]: '10.2.0.6, 10.2.0.7' });
    await s.refused('web', 'InvalidRequest', /at most one address for each/);
    expect(await s.records()).toEqual([]);
    expect((await s.ns.list('events')).map(({ type, reason }) => `${type} ${reason}`)).toContain(
      'Warning NoAddress',
    );

    await s.annotate('web', { [`${G}/addresses`]: '10.2.0.6' });
    expect(await s.assigned('web')).toEqual(['10.2.0.6']);
    await s.expose('rival', {}, { ...OWN_CLASS, loadBalancerIP: '10.2.0.6' }, { tier: 'edge' });
    await s.refused('rival', 'NoAddress', /belongs to Service .*\/web/);
    await s.annotate('web', { [`${G}/addresses`]: '10.2.0.5' });
    await s.refused('web', 'NoAddress', /reserved/);
    expect(await s.shown('web')).toEqual(['10.2.0.6']);
    await s.annotate('web', { [`${G}/addresses`]: '10.2.0.7' });
    expect(await s.assigned('rival')).toEqual(['10.2.0.6']);
    expect(await s.shown('web')).toEqual(['10.2.0.7']);
    await s.expectRecords(['10.2.0.6', '10.2.0.7']);
  });

  test('counts against the quota, which a burst fills exactly', async () => {
    const s = await site();
    await s.create('a', { ranges: [{ cidr: '10.3.0.0/24' }], quota: { perNamespace: 3 } });
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    await Promise.all(names.map((name) => s.expose(name)));
    await eventually(async () => {
      const reasons = await Promise.all(names.map(async (name) => (await s.condition(name))?.reason));
      expect(reasons.sort()).toEqual([...Array(3).fill('AddressAssigned'), ...Array(3).fill('NoAddress')]);
      expect((await Promise.all(names.map(s.shown))).flat().sort()).toEqual(await s.records());
    });
  });

  test('needs each family only if it requires two', async () => {
    const s = await site();
    await s.create('a', { ranges: [one('10.4.0.1')] });
    await s.expose('strict', {}, { ...OWN_CLASS, ipFamilyPolicy: 'RequireDualStack' });
    await s.refused('strict', 'NoAddress', /has no IPv6 range/);
    await s.expose('easy', {}, { ...OWN_CLASS, ipFamilyPolicy: 'PreferDualStack' });
    expect(await s.assigned('easy')).toEqual(['10.4.0.1']);
  });

  test('with Retain has the same address when it is made again', async () => {
    const s = await site();
    await s.create('a', { ranges: [{ cidr: '10.5.0.0/24' }] });
    await s.expose('web', { [`${G}/reclaim-policy`]: 'Retain' });
    const [address] = await s.assigned('web');
    const expectState = (state) =>
      eventually(async () => expect((await ctl.json('who', address)).addresses).toMatchObject([{ state }]));
    await s.ns.delete('services', 'web');
    await expectState('retained');
    await s.expose('web');
    expect(await s.assigned('web')).toEqual([address]);
    await expectState('in-use');
    await s.ns.delete('services', 'web');
    await s.expectRecords([]);
  });

  test('hands its address to the announcer, and keeps it recorded while that still uses it', async () => {
    const s = await site();
    await s.create('a', { ranges: [{ cidr: '10.6.0.0/24' }] });
    await s.expose('web', { [METALLB]: '10.6.0.77' }, {});
    expect(await s.assigned('web')).toEqual([]);
    expect((await s.get('web')).metadata.annotations).toMatchObject({
      [METALLB]: '10.6.0.77',
      [`${G}/handed-to`]: 'metallb',
    });
    const announce = (ingress) =>
      s.ns.patch('services', 'web/status', { status: { loadBalancer: { ingress } } });
    await announce([{ ip: '10.6.0.77' }]);
    await s.annotate('web', { [`${G}/pool`]: null });
    await s.refused('web', 'StillAnnounced', /10.6.0.77/);
    expect((await s.get('web')).metadata.annotations).toBeUndefined();
    expect(await s.records()).toEqual(['10.6.0.77']);
    await announce([]);
    await s.expectRecords([]);
    await eventually(async () => expect(await s.condition('web')).toBeUndefined());
  });
});

test('what happened while the operator was down is put right, and then nothing is written', async () => {
  const s = await site();
  await s.create('a', { ranges: [{ cidr: '10.7.0.0/24' }] });
  const names = ['deleted', 'retyped', 'lost', 'robbed', 'handed'];
  for (const [index, name] of names.entries())
    await s.expose(name, index < 4 ? {} : { [METALLB]: '10.7.0.200' }, index < 4 ? OWN_CLASS : {});
  const [, , [lost], [robbed]] = await Promise.all(names.map(s.assigned));
  await operator.stop();
  await s.ns.delete('services', 'deleted');
  await s.ns.patch('services', 'retyped', { spec: { type: 'ClusterIP', loadBalancerClass: null } });
  for (const { metadata, spec } of await system.list(RESERVATIONS))
    if (/:(lost|robbed)$/.test(spec.podref)) await system.delete(RESERVATIONS, metadata.name);
  const node = await installNode(system, { agent: false });
  const pod = await s.ns.createPod('thief', { node: node.name });
  addressesOf(await node.call({ pod, config: s.config(['a']), args: { IP: robbed } }));

  operator = await start({ 'load-balancer-announcer': 'cilium' });
  await eventually(async () => {
    const [moved] = await s.shown('robbed');
    expect(moved).not.toBe(robbed);
    expect(await s.records()).toEqual([lost, moved, '10.7.0.200'].sort());
    expect(await s.shown('lost')).toEqual([lost]);
    expect(await s.condition('retyped')).toBeUndefined();
    const { annotations } = (await s.get('handed')).metadata;
    expect([annotations[METALLB], annotations['lbipam.cilium.io/ips']]).toEqual([undefined, '10.7.0.200']);
  });

  // Those that wait are tried at each interval.
  const versions = async () =>
    (await cluster.request('GET', '/api/v1/services')).body.items.map(
      ({ metadata }) => metadata.resourceVersion,
    );
  const looks = () => operator.metric('whereabouts_reconcile_total', { controller: 'load-balancers' });
  const [before, looked] = [await versions(), await looks()];
  await eventually(async () => expect(await looks()).toBeGreaterThan(looked + 12));
  expect(await versions()).toEqual(before);
  expect(await operator.metric('whereabouts_load_balancer_services', { state: 'waiting' })).toBe(4);
});

test("the manual's example works, and doctor says what is amiss", async () => {
  for (const object of readManifests(join(ROOT, 'manifests/examples/load-balancers.yaml')))
    await (object.kind === 'Service' ? await cluster.createNamespace('default') : cluster).create(
      object.kind,
      object,
    );
  const findings = async () =>
    (await ctl.json('doctor')).findings
      .filter(({ topic }) => topic === 'load-balancers')
      .map(({ message }) => message);
  await eventually(async () =>
    expect(await findings()).toContain('Service default/web has an address that no announcer has taken up'),
  );
  expect((await findings()).join()).toMatch(/strict: AddressPool .* has no IPv6 range/);
  expect((await findings()).join()).not.toContain('may not');
  for (const { metadata } of await system.list('deployments'))
    await system.delete('deployments', metadata.name);
  expect(await findings()).toEqual([
    expect.stringMatching(/^It is off, but is wanted by Service default\/web/),
  ]);
});
