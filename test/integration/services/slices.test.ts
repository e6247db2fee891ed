import { Resolver } from 'node:dns/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { inParallel, times } from '../../bench/in-bulk.ts';
import { startCoreDns } from '../../harness/coredns.ts';
import {
  type ControlPlane,
  CRDS,
  eventually,
  FOREIGN_CRDS,
  freePort,
  type Json,
  type Operator,
  readManifests,
  RESERVATIONS,
  ROOT,
  startControlPlane,
  writeKubeconfig,
} from '../../harness/index.ts';
import { tableRows } from '../../harness/manual.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { G, installChart, NETWORK, readiness, recordsIn, SELECTOR, team } from './world.ts';

const CONDITION = 'EndpointsPublished';
const MANAGED_BY = 'endpointslice.kubernetes.io/managed-by';

let plane: ControlPlane;
let start: Awaited<ReturnType<typeof installChart>>;
let operator: Operator;
beforeAll(async () => {
  const apiServerArgs = ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'];
  plane = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS], apiServerArgs });
  start = await installChart(plane.cluster, { services: { enabled: true } });
  // Clean-up would free or restore the records that these tests forge.
  operator = await start({ 'reconcile-interval': '1h', 'verify-network-status': false });
});
afterAll(() => plane.stop());

const versionsOf = (objects: Json[]) =>
  objects.map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`);
const writes = () => operator.metric('whereabouts_endpointslice_writes_total');

describe('with no other Service at work', () => {
  test("slices hold at most 100 endpoints, and one pod's change is one write", async () => {
    const { ns, pod, service, slices, endpoints, expectCondition } = await team(plane.cluster);
    await inParallel(times(105, String), (_, index) => pod(`db-${index}`, [`10.1.0.${index + 1}`]));
    await service('db', { ipFamilyPolicy: 'SingleStack' });
    await expectCondition(CONDITION, { status: 'True', reason: 'Published' });
    await eventually(async () => expect(await endpoints()).toHaveLength(105));
    expect((await slices()).map((each) => each.endpoints.length).sort((a, b) => a - b)).toEqual([5, 100]);

    const before = { writes: await writes(), service: await ns.get('services', 'db') };
    const find = async (name: string) => (await endpoints()).find(({ targetRef }) => targetRef.name === name);
    await ns.patch('pods', 'db-1', { metadata: { labels: { unrelated: 'yes' } } });
    await ns.setPodStatus('db-2', readiness(false));
    await eventually(async () => !(await find('db-2')).conditions.ready);
    await ns.patch('pods', 'db-3', { metadata: { labels: { app: 'spare' } } });
    await eventually(async () => !(await find('db-3')));
    await pod('late', ['10.1.1.1'], { app: 'spare' });
    await ns.patch('pods', 'late', { metadata: { labels: { app: 'db' } } });
    await eventually(async () => !!(await find('late')));
    expect((await writes()) - before.writes).toBe(3);
    expect(await ns.get('services', 'db')).toEqual(before.service);
    await eventually(async () =>
      expect(await operator.metric('whereabouts_service_endpoints', { state: 'ready' })).toBe(104),
    );
  });

  test('a new operator writes only what has changed while none ran', async () => {
    const { ns, attach, service, slices, expectListed, expectCondition } = await team(plane.cluster, {
      range: '10.2.0.0/24',
    });
    await attach('db-0');
    for (const name of ['db', 'gone']) await service(name);
    await expectListed(['db-0 10.2.0.1'], 'gone');
    await expectCondition(CONDITION, { reason: 'Published' });
    const before = await slices();
    await operator.kill();
    await ns.delete('services', 'gone');
    operator = await start({ 'reconcile-interval': '1h', 'verify-network-status': false });
    await eventually(async () => expect(await slices('gone')).toEqual([]));
    await eventually(async () => expect(await operator.metric('whereabouts_services')).toBe(2));
    expect(await writes()).toBe(2);
    expect(versionsOf(await slices())).toEqual(versionsOf(before));
  });

  test('doctor is content, then names a faulty Service and its fix', async () => {
    const findings = async () =>
      (await ctlFor(recordsIn(plane.cluster)).json('doctor')).findings.filter(
        ({ topic }: Json) => topic === 'services',
      );
    expect(await findings()).toMatchObject([{ level: 'ok', message: expect.stringContaining('2 Services') }]);
    const { ns, service, expectCondition } = await team(plane.cluster);
    await service('db', {}, { [NETWORK]: 'mistyped' });
    await expectCondition(CONDITION, { reason: 'UnknownNetwork' });
    expect(await findings()).toMatchObject([
      { level: 'warning', message: expect.stringMatching(`Service ${ns.name}/db: .*mistyped: create it`) },
    ]);
  });
});

describe.concurrent('a consumer', () => {
  test("sees what Kubernetes' controller would show", async () => {
    const { ns, pod, service, slices, endpoints } = await team(plane.cluster);
    await plane.cluster.create('nodes', {
      metadata: { name: 'zoned', labels: { 'topology.kubernetes.io/zone': 'a' } },
    });
    const serving = (containerPort: number) => ({
      name: 'main',
      image: 'none',
      ports: [{ name: 'web', containerPort }],
    });
    const spec = { nodeName: 'zoned', hostname: 'first', subdomain: 'db', containers: [serving(8080)] };
    const first = await pod('a', ['10.3.0.1', 'FD00:3:0::1', 'fe80::1', '127.0.0.1'], { spec });
    const sidecar = { ...serving(9090), name: 'sidecar', restartPolicy: 'Always' };
    await pod('b', ['10.3.0.2'], {
      ready: false,
      spec: { hostname: 'b', subdomain: 'other', initContainers: [sidecar] },
    });
    await pod('c', ['10.3.0.3']);
    await ns.delete('pods', 'c', { gracePeriodSeconds: 600 });
    await pod('done', ['10.3.0.4']);
    await ns.setPodStatus('done', { phase: 'Succeeded' });
    await pod('unselected', ['10.3.0.5'], { app: 'web' });
    await pod('elsewhere', ['10.3.0.6'], { network: 'other' });
    const ports = [
      { name: 'dns', port: 53, targetPort: 5353, protocol: 'UDP' },
      { name: 'http', port: 80, targetPort: 'web', appProtocol: 'http' },
    ];
    const made = await service('db', { ports }, { [NETWORK]: `${ns.name}/net` }, { team: 'red' });

    const dns = { name: 'dns', port: 5353, protocol: 'UDP' };
    const http = (port: number) => ({ name: 'http', port, protocol: 'TCP', appProtocol: 'http' });
    const targetRef = (name: string, uid = expect.any(String)) => ({
      kind: 'Pod',
      namespace: ns.name,
      name,
      uid,
    });
    const conditions = (ready: boolean, serving: boolean, terminating: boolean) => ({
      ready,
      serving,
      terminating,
    });
    const a = {
      conditions: conditions(true, true, false),
      hostname: 'first',
      nodeName: 'zoned',
      zone: 'a',
      targetRef: targetRef('a', first.metadata.uid),
    };
    const b = { conditions: conditions(false, false, false), nodeName: 'node-1', targetRef: targetRef('b') };
    const c = { conditions: conditions(false, true, true), nodeName: 'node-1', targetRef: targetRef('c') };
    await eventually(async () =>
      expect(new Set((await slices()).map((each) => [each.addressType, each.ports, each.endpoints]))).toEqual(
        new Set([
          ['IPv4', [dns, http(8080)], [{ ...a, addresses: ['10.3.0.1'] }]],
          ['IPv6', [dns, http(8080)], [{ ...a, addresses: ['fd00:3::1'] }]],
          ['IPv4', [dns, http(9090)], [{ ...b, addresses: ['10.3.0.2'] }]],
          ['IPv4', [dns], [{ ...c, addresses: ['10.3.0.3'] }]],
        ]),
      ),
    );
    expect((await slices())[0].metadata).toMatchObject({
      labels: { team: 'red', 'service.kubernetes.io/headless': '' },
      ownerReferences: [{ kind: 'Service', name: 'db', uid: made.metadata.uid, controller: true }],
    });

    await ns.patch('services', 'db', {
      spec: { publishNotReadyAddresses: true, trafficDistribution: 'PreferClose' },
    });
    await eventually(async () => (await endpoints()).every((each) => each.conditions.ready));
    await plane.cluster.patch('nodes', 'zoned', {
      metadata: { labels: { 'topology.kubernetes.io/zone': 'b' } },
    });
    const moved = { zone: 'b', hints: { forZones: [{ name: 'b' }] } };
    await eventually(async () =>
      expect((await endpoints()).filter(({ zone }) => zone)).toMatchObject([moved, moved]),
    );
  });

  test("gets only its ClusterIP's family, and an empty slice when no pod is left", async () => {
    const { ns, pod, service, slices, expectListed } = await team(plane.cluster);
    await pod('db-0', ['10.4.0.1', 'fd00:4::1']);
    await service('db', { clusterIP: undefined });
    await expectListed(['db-0 10.4.0.1']);
    await ns.patch('pods', 'db-0', { metadata: { labels: { app: 'retired' } } });
    await expectListed([]);
    const [only, ...others] = await slices();
    expect([only.addressType, only.metadata.labels['service.kubernetes.io/headless'], others]).toEqual([
      'IPv4',
      undefined,
      [],
    ]);
  });

  test('gets A, AAAA and SRV records from CoreDNS for the example', async () => {
    const { ns, attach } = await team(plane.cluster, {
      ipRanges: [{ range: '10.5.0.0/24' }, { range: 'fd00:5::/64' }],
    });
    const [, service, set] = readManifests(join(ROOT, 'manifests/examples/services.yaml'));
    service.metadata.annotations[NETWORK] = 'net';
    await ns.apply(service);
    for (const name of ['db-0', 'db-1'])
      await attach(name, {
        ready: name === 'db-0',
        spec: { ...set.spec.template.spec, hostname: name, subdomain: 'db' },
      });
    const port = await freePort();
    await using server = await startCoreDns(writeKubeconfig(plane.cluster.access), 'test', '127.0.0.1', port);
    const resolver = new Resolver();
    resolver.setServers([`127.0.0.1:${port}`]);
    const db = `db.${ns.name}.svc.cluster.local`;
    await eventually(async () => {
      expect(await resolver.resolve4(db)).toEqual(['10.5.0.1']);
      expect(await resolver.resolve6(`db-0.${db}`)).toEqual(['fd00:5::1']);
      expect(await resolver.resolveSrv(`_http._tcp.${db}`)).toMatchObject([
        { name: `db-0.${db}`, port: 8080 },
      ]);
    });
    await expect(resolver.resolve4(`db-1.${db}`)).rejects.toThrow('ENOTFOUND');
    await ns.setPodStatus('db-1', readiness(true));
    await eventually(async () => expect(await resolver.resolve4(`db-1.${db}`)).toEqual(['10.5.0.2']));
  });
});

describe.concurrent('our slices', () => {
  test("are mended, go with the annotation, and leave another controller's alone", async () => {
    const { ns, pod, service, annotate, slices, expectListed, expectCondition } = await team(plane.cluster);
    await pod('db-0', ['10.6.0.1']);
    await service('db', { ipFamilyPolicy: 'SingleStack' });
    await expectListed(['db-0 10.6.0.1']);
    const [{ metadata }] = await slices();
    await ns.patch('endpointslices', metadata.name, { endpoints: [] });
    await expectListed(['db-0 10.6.0.1']);
    await ns.delete('endpointslices', metadata.name);
    await expectListed(['db-0 10.6.0.1']);
    // It keeps the name that we would give the next one.
    const theirs = await ns.patch('endpointslices', metadata.name, {
      metadata: { labels: { [MANAGED_BY]: 'another' } },
    });
    await expectListed(['db-0 10.6.0.1']);

    await annotate({ [NETWORK]: null });
    await expectCondition(CONDITION, undefined);
    await eventually(async () =>
      expect(versionsOf(await ns.list('endpointslices'))).toEqual(versionsOf([theirs])),
    );
  });

  test('are written once a quota allows it, and the Service says why not before', async () => {
    const { ns, pod, service, expectListed, expectWarning, expectCondition } = await team(plane.cluster);
    const hard = { 'count/endpointslices.discovery.k8s.io': '0' };
    await ns.create('resourcequotas', { metadata: { name: 'none' }, spec: { hard } });
    await ns.patch('resourcequotas', 'none/status', { status: { hard, used: hard } });
    await pod('db-0', ['10.6.0.1']);
    await service();
    await expectWarning('WriteRefused', 'exceeded quota');
    await ns.delete('resourcequotas', 'none');
    await expectListed(['db-0 10.6.0.1']);
    await expectCondition(CONDITION, { reason: 'Published' });
  });

  test('belong to the new Service when one is made again', async () => {
    const { ns, pod, service, slices, expectListed } = await team(plane.cluster);
    await pod('db-0', ['10.7.0.1']);
    await service();
    await expectListed(['db-0 10.7.0.1']);
    await ns.delete('services', 'db');
    const { uid } = (await service()).metadata;
    await eventually(async () =>
      expect((await slices()).map(({ metadata }) => metadata.ownerReferences[0].uid)).toEqual([uid, uid]),
    );
  });

  test.each([
    [
      'HasSelector',
      { spec: { selector: { app: 'db' } } },
      `remove it, and set the annotation ${SELECTOR}: app=db`,
    ],
    ['UnknownNetwork', { metadata: { annotations: { [NETWORK]: 'a,b' } } }, 'NAME or NAMESPACE/NAME'],
    ['InvalidSelector', { metadata: { annotations: { [SELECTOR]: 'app: db' } } }, 'such as app=db'],
    [
      'InvalidSelector',
      { metadata: { annotations: { [SELECTOR]: null } } },
      `set the annotation ${SELECTOR}`,
    ],
  ])('go, with a warning %s that names the fix', async (reason, patch, words) => {
    const { ns, pod, service, slices, expectListed, expectCondition, expectWarning } = await team(
      plane.cluster,
    );
    await pod('db-0', ['10.8.0.1']);
    await service('db', { ipFamilyPolicy: 'SingleStack' });
    await expectListed(['db-0 10.8.0.1']);
    await ns.patch('services', 'db', patch);
    await expectWarning(reason, words);
    await expectCondition(CONDITION, { status: 'False', reason });
    expect(await slices()).toEqual([]);
  });

  test('wait for a network that is missing or wrong', async () => {
    const { define, pod, service, expectListed, expectWarning, expectCondition } = await team(plane.cluster);
    await pod('db-0', ['10.9.0.1'], { network: 'late' });
    await service('db', {}, { [NETWORK]: 'late' });
    await expectWarning('UnknownNetwork', 'create it');
    await define('late', { range: '10.900.0.0/24' });
    await expectWarning('UnusableNetwork', 'invalid range');
    await define('late', { range: '10.9.0.0/24', owner: 'container' });
    await expectWarning('UnusableNetwork', 'its records name no pods');
    await define('late');
    await expectListed(['db-0 10.9.0.1']);
    await expectCondition(CONDITION, { status: 'True' });
  });
});

describe.concurrent('on a network of ours', () => {
  test.each([
    ['the IPPool layout', {}],
    ['the address layout', { layout: 'address' }],
    ['pools without reservations', { enable_overlapping_ranges: false }],
  ])('in %s, only the records give a pod an address', async (_, keys) => {
    const world = await team(plane.cluster, { range: '10.10.0.0/24', ...keys });
    const { pod, attach, call, report, service, expectListed, expectWarning } = world;
    await service();
    const honest = await attach('honest');
    const [{ addresses }] = await eventually(async () => {
      const listed = await world.endpoints();
      expect(listed).toHaveLength(1);
      return listed;
    });
    await pod('liar', [...addresses, '192.0.2.1']);
    await expectWarning(
      'AddressWithheld',
      `${addresses} of pod liar (it is recorded for another owner), 192.0.2.1 of pod liar (it is in none`,
    );
    await expectListed([`honest ${addresses}`]);

    // The record comes after the status, and goes before it.
    const early = await pod('early', [], { ready: false });
    await report('early', ['10.10.0.200']);
    await call(early, { args: { IP: '10.10.0.200' } });
    await expectListed([`honest ${addresses}`, 'early 10.10.0.200']);
    await call(honest, { command: 'DEL' });
    await expectListed(['early 10.10.0.200']);
  });

  test("a pod cannot pass off its address on another network as this one's", async () => {
    const range = '10.11.0.0/24';
    const { pod, call, report, service, endpoints, expectWarning } = await team(plane.cluster, { range });
    await service();
    const [a, b] = [await pod('a', []), await pod('b', [])];
    await report('a', await call(a, { name: 'twin' }));
    await report(
      'b',
      await call(b, { keys: { range, range_start: '10.11.0.9', network_name: 'another-space' } }),
    );
    await expectWarning(
      'AddressWithheld',
      'pod a (it was given on the network "twin"), 10.11.0.9 of pod b (it has no record)',
    );
    expect(await endpoints()).toEqual([]);
  });

  test("a record that was restored on the pod's word counts once its node has confirmed it", async () => {
    const { ns, records, attach, service, expectListed } = await team(plane.cluster, {
      range: '10.12.0.0/24',
    });
    await attach('db-0');
    await service();
    await expectListed(['db-0 10.12.0.1']);
    const mark = (by: string) =>
      records.patch(RESERVATIONS, `${ns.name}-10.12.0.1`, {
        metadata: { annotations: { [`${G}/restored-by`]: by } },
      });
    await mark('pod');
    await expectListed([]);
    await mark('node');
    await expectListed(['db-0 10.12.0.1']);
  });

  test("an AddressPool's sticky address passes to the next pod only with its ADD", async () => {
    const name = 'sticky-pool';
    const ranges = [{ cidr: '10.13.0.0/24', start: '10.13.0.5', end: '10.13.0.5' }];
    await plane.cluster.create('addresspools', { metadata: { name }, spec: { ranges, sticky: true } });
    const { ns, pod, attach, call, service, endpoints, expectListed, expectWarning } = await team(
      plane.cluster,
      { pools: [name] },
    );
    const metadata = {
      ownerReferences: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'set' }],
    };
    await attach('db-0', { metadata });
    await service();
    await expectListed(['db-0 10.13.0.5']);
    const [, , set] = readManifests(join(ROOT, 'manifests/examples/services.yaml'));
    await ns.apply(set);
    await ns.delete('pods', 'db-0');
    const next = await pod('db-0', ['10.13.0.5'], { metadata });
    await expectWarning('AddressWithheld', '10.13.0.5 of pod db-0');
    expect(await endpoints()).toEqual([]);
    await call(next);
    await eventually(async () =>
      expect(await endpoints()).toMatchObject([{ targetRef: { uid: next.metadata.uid } }]),
    );
  });

  test("a claim's address counts for a pod that names the claim", async () => {
    const { ns, pod, attach, service, expectListed, expectWarning } = await team(plane.cluster, {
      range: '10.14.0.0/24',
    });
    await ns.create('ipamclaims', { metadata: { name: 'vm' }, spec: { network: 'net', interface: 'net1' } });
    const selection = JSON.stringify([{ name: 'net', 'ipam-claim-reference': 'vm' }]);
    await attach('launcher', { annotations: { 'k8s.v1.cni.cncf.io/networks': selection } });
    await pod('liar', ['10.14.0.1']);
    await service();
    await expectWarning('AddressWithheld', 'pod liar');
    await expectListed(['launcher 10.14.0.1']);
  });

  test("a Go plugin's entries count, also in a node's slice", async () => {
    const { ns, records, pod, service, expectListed } = await team(plane.cluster, {
      range: '10.15.0.0/16',
      node_slice_size: '/24',
    });
    await pod('db-0', ['10.15.3.7']);
    const allocations = { 7: { id: 'container', podref: `${ns.name}/db-0` } };
    await service();
    await records.create('ippools', {
      metadata: { name: `${ns.name}-node-1-10.15.3.0-24` },
      spec: { range: '10.15.3.0/24', allocations },
    });
    await expectListed(['db-0 10.15.3.7']);
  });
});

test("the chart's account was refused nothing, and the manual has the metrics", async () => {
  expect(operator.logs.filter(({ level, msg }) => level === 'error' && !msg.includes('quota'))).toEqual([]);
  const listed = tableRows('docs/reference/services.md', /^whereabouts_(?!remote)/).map(([name]) => name);
  const exported = (await operator.metricsText()).match(
    /(?<=^# TYPE )whereabouts_(service|endpointslice)\w+/gm,
  );
  expect(listed.sort()).toEqual(exported?.sort());
});
