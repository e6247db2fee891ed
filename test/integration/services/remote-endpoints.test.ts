import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  type ControlPlane,
  CRDS,
  eventually,
  FOREIGN_CRDS,
  type Json,
  type Namespace,
  type Operator,
  readManifests,
  ROOT,
  scratchDir,
  startControlPlane,
  startProxy,
  writeKubeconfig,
} from '../../harness/index.ts';
import { tableRows } from '../../harness/manual.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { G, installChart, NETWORK, readiness, recordsIn, team } from './world.ts';

const CONDITION = 'RemoteEndpointsPublished';
const SECRET = 'gateway';
const QUICK = { 'reconcile-interval': '1s' };
const CRD = join(CRDS, 'integrations/remoteendpoints.yaml');

let home: ControlPlane;
let far: ControlPlane;
beforeAll(async () => {
  [home, far] = await Promise.all([
    startControlPlane({ crds: [CRDS, FOREIGN_CRDS] }),
    startControlPlane({ crds: [] }),
  ]);
});
afterAll(() => Promise.all([home.stop(), far.stop()]));

const rowsIn = async (ns: Namespace) =>
  (await ns.list('remoteendpoints')).map(
    ({ spec }) => `${spec.cluster} ${spec.address} ${spec.port.port}/${spec.port.protocol}`,
  );

const expectIn = (ns: Namespace, rows: string[]) =>
  eventually(async () => expect((await rowsIn(ns)).sort()).toEqual(rows.toSorted()));

const findings = async () =>
  (await ctlFor(recordsIn(home.cluster)).json('doctor')).findings.filter(
    ({ topic }: Json) => topic === 'remote-endpoints',
  );

describe('in another cluster', () => {
  let edge: Namespace;
  let token: string;
  let start: Awaited<ReturnType<typeof installChart>>;
  let operator: Operator;
  let world: Awaited<ReturnType<typeof team>>;

  const setSecret = (kubeconfig: string) =>
    recordsIn(home.cluster).apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: SECRET },
      data: { kubeconfig: btoa(kubeconfig) },
    });
  const kubeconfigFor = (access = far.cluster.access, user?: Json) =>
    readFileSync(writeKubeconfig({ ...access, token }, { namespace: edge.name, user }), 'utf8');
  const writes = () => operator.metric('whereabouts_remote_endpoint_writes_total');
  async function afterTwoMoreLooks() {
    const looks = () => operator.metric('whereabouts_reconcile_total', { controller: 'remote-endpoints' });
    const before = await looks();
    await eventually(async () => (await looks()) >= before + 2);
  }

  beforeAll(async () => {
    const example = readManifests(join(ROOT, 'manifests/examples/remote-endpoints.yaml'));
    edge = await far.cluster.createNamespace(example[0].metadata.name);
    await far.cluster.apply(example);
    token = await edge.createToken(example.find(({ kind }) => kind === 'ServiceAccount').metadata.name);
    start = await installChart(home.cluster, {
      clusterID: 'east',
      remoteEndpoints: { enabled: true, secretName: SECRET },
    });
    operator = await start(QUICK);
    world = await team(home.cluster, { ipRanges: [{ range: '10.1.0.0/24' }, { range: 'fd00:1::/64' }] });
    await world.attach('db-0');
    await world.attach('db-1', { ready: false });
    await world.pod('liar', ['192.0.2.1'], { app: 'web' });
    await world.service('db', { ipFamilyPolicy: 'SingleStack' });
  });
  afterAll(async () => {
    await operator.stop();
    await world.ns.delete('services', 'db');
  });

  test('the Service says what is missing, step by step', async () => {
    const says = (reason: string, words: string) =>
      world.expectCondition(CONDITION, { status: 'False', reason, message: expect.stringContaining(words) });
    await says('NoCredentials', `no Secret kube-system/${SECRET}`);
    const trace = join(scratchDir(), 'ran');
    await setSecret(
      kubeconfigFor(undefined, {
        exec: { apiVersion: 'client.authentication.k8s.io/v1', command: '/usr/bin/touch', args: [trace] },
      }),
    );
    await says('NoCredentials', 'users[0].user.exec: it runs a program');
    expect(existsSync(trace)).toBe(false);
    await setSecret(kubeconfigFor(undefined, { token: 'expired' }));
    await says('NoCredentials', 'HTTP 401');
    await setSecret(kubeconfigFor());
    await says('NoSuchKind', 'install that CRD');
    await far.cluster.apply(CRD);
    await world.expectCondition(CONDITION, { status: 'True', reason: 'Published' });
    await expectIn(edge, ['east 10.1.0.1 5432/TCP']);
    expect(await findings()).toMatchObject([{ level: 'ok' }]);
  });

  test('there is one object for each ready address and port', async () => {
    const ports = [
      { name: 'dns', port: 53, protocol: 'UDP' },
      { name: 'web', port: 80, targetPort: 8080 },
      { name: 'alias', port: 81, targetPort: 8080 },
    ];
    await world.service('both', { ports }, { [`${G}/selector`]: 'app' });
    const rows = ['10.1.0.1', 'fd00:1::1'].flatMap((address) => [
      `east ${address} 53/UDP`,
      `east ${address} 8080/TCP`,
    ]);
    await expectIn(edge, ['east 10.1.0.1 5432/TCP', ...rows]);
    const made = await edge.list('remoteendpoints', { labelSelector: `${G}/service-name=both` });
    expect(made.map(({ metadata }) => metadata.name.replace(/-[0-9a-f]{16}$/, ''))).toEqual([
      '10-1-0-1-53-udp',
      '10-1-0-1-8080-tcp',
      'fd00-1--1-53-udp',
      'fd00-1--1-8080-tcp',
    ]);
    expect(made[1].spec).toEqual({
      cluster: 'east',
      address: '10.1.0.1',
      port: { name: 'web', port: 8080, protocol: 'TCP' },
    });
    await world.annotate({ [`${G}/remote-endpoints`]: 'false' }, 'both');
    await expectIn(edge, ['east 10.1.0.1 5432/TCP']);
    await world.expectCondition(CONDITION, undefined, 'both');
    await world.ns.delete('services', 'both');
  });

  test("the gateway's status and finalizer stay, and an idle operator writes nothing", async () => {
    const [{ metadata }] = await edge.list('remoteendpoints');
    const status = { 'proxy-ifindex': 7, 'tunnel-id': 42 };
    await edge.patch('remoteendpoints', `${metadata.name}/status`, { status });
    await edge.patch('remoteendpoints', metadata.name, {
      metadata: { finalizers: ['gateway.example/clean-up'] },
    });
    await world.ns.patch('services', 'db', { spec: { ports: [{ port: 5432 }] } });
    const read = () => edge.get('remoteendpoints', metadata.name);
    await eventually(async () => expect((await read()).spec.port).toEqual({ port: 5432, protocol: 'TCP' }));
    expect(await read()).toMatchObject({ status, metadata: { uid: metadata.uid } });
    const before = await writes();
    await afterTwoMoreLooks();
    expect(await writes()).toBe(before);

    await world.ns.setPodStatus('db-0', readiness(false));
    await eventually(async () => !!(await read()).metadata.deletionTimestamp);
    await world.ns.setPodStatus('db-0', readiness(true));
    await eventually(async () => (await writes()) > before + 1);
    await edge.patch('remoteendpoints', metadata.name, { metadata: { finalizers: null } });
    await eventually(async () => expect((await read()).metadata.uid).not.toBe(metadata.uid));
  });

  test('writes that fail, or whose reply is lost, are made up for and make no second object', async () => {
    await using proxy = await startProxy(far.cluster.access);
    proxy.hook = ({ method }) => (method === 'POST' ? { kind: 'status', status: 500 } : undefined);
    await setSecret(kubeconfigFor(proxy.access));
    await eventually(() => proxy.counts.requests >= 2);
    await world.ns.setPodStatus('db-1', readiness(true));
    await world.expectCondition(CONDITION, { reason: 'Unreachable' });
    const told = await world.ns.get('services', 'db');
    await afterTwoMoreLooks();
    expect(await world.ns.get('services', 'db')).toEqual(told);
    expect(await operator.metric('whereabouts_remote_cluster_up')).toBe(1);

    proxy.hook = ({ method }) => (method === 'POST' ? { kind: 'lost' } : undefined);
    await world.expectCondition(CONDITION, { reason: 'Published' });
    await expectIn(edge, ['east 10.1.0.1 5432/TCP', 'east 10.1.0.2 5432/TCP']);
    await setSecret(kubeconfigFor());
  });

  test('an outage is told on the Service, and what changed meanwhile is published afterwards', async () => {
    await far.apiServer.stop();
    await world.expectCondition(CONDITION, { status: 'False', reason: 'Unreachable' });
    await world.expectWarning('Unreachable', 'ECONN');
    expect(await operator.metric('whereabouts_remote_cluster_up')).toBe(0);
    expect(await findings()).toMatchObject([
      { level: 'warning', message: expect.stringContaining('will catch up') },
    ]);

    await world.ns.delete('pods', 'db-1');
    await world.attach('db-2');
    const [{ spec }] = (await world.records.list('ippools')).filter(
      ({ spec }) => spec.range === '10.1.0.0/24',
    );
    const offset = Object.keys(spec.allocations).find((key) =>
      spec.allocations[key].podref.endsWith('/db-2'),
    );
    await world.ns.setPodStatus('db-0', readiness(false));
    await far.apiServer.start();
    await expectIn(edge, [`east 10.1.0.${offset} 5432/TCP`]);
    await world.expectCondition(CONDITION, { status: 'True', reason: 'Published' });
    expect(await operator.metric('whereabouts_remote_cluster_up')).toBe(1);
    expect(await operator.metric('whereabouts_remote_endpoints')).toBe(1);
  });

  test('two clusters share a namespace, and each removes only its own', async () => {
    await world.ns.delete('pods', 'db-2');
    await world.ns.setPodStatus('db-0', readiness(true));
    const west = await start({ ...QUICK, 'cluster-id': 'west' });
    await expectIn(edge, ['east 10.1.0.1 5432/TCP', 'west 10.1.0.1 5432/TCP']);
    await Promise.all([west.kill(), operator.kill()]);
    const spec = { cluster: 'east', address: '10.9.9.9', port: { port: 1 } };
    await edge.create('remoteendpoints', { metadata: { name: 'by-hand' }, spec });
    await world.annotate({ [NETWORK]: null });
    operator = await start(QUICK);
    await expectIn(edge, ['east 10.9.9.9 1/TCP', 'west 10.1.0.1 5432/TCP']);
    await world.expectCondition(CONDITION, undefined);
  });

  test('the manual has the metrics', async () => {
    const listed = tableRows('docs/reference/services.md', /^whereabouts_remote/).map(([name]) => name);
    expect(listed.sort()).toEqual(
      (await operator.metricsText()).match(/(?<=^# TYPE )whereabouts_remote\w+/gm)?.sort(),
    );
  });
});

test("in this cluster, the chart brings the CRD and one namespace's permissions", async () => {
  const edge = await home.cluster.createNamespace();
  const start = await installChart(home.cluster, {
    remoteEndpoints: { enabled: true, namespace: edge.name },
  });
  await using operator = await start(QUICK);
  const { uid } = (await home.cluster.get('namespaces', 'kube-system')).metadata;
  const { ns, pod, service } = await team(home.cluster);
  await pod('db-0', ['10.2.0.1']);
  await service();
  await expectIn(edge, [`${uid} 10.2.0.1 5432/TCP`]);
  await edge.delete('remoteendpoints', (await edge.list('remoteendpoints'))[0].metadata.name);
  await expectIn(edge, [`${uid} 10.2.0.1 5432/TCP`]);
  await ns.delete('services', 'db');
  await expectIn(edge, []);
  expect(operator.logs.filter(({ level }) => level === 'error')).toEqual([]);
});
