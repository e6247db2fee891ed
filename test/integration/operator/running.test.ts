import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  AccountFolder,
  type ControlPlane,
  CRDS,
  eventually,
  type Namespace,
  type Operator,
  type OperatorFlags,
  scratchDir,
  startControlPlane,
  startOperator,
  startProxy,
} from '../../harness/index.ts';
import { DEFINITION_CRD, slicedNetwork } from './sliced-network.ts';

const LEASE = 'whereabouts-controller.whereabouts.cni.cncf.io';
const QUICK = { 'webhook-port': 0, 'reconcile-interval': '1s', 'leader-elect-retry-period': '300ms' };
const SHORT_LEASE = { 'leader-elect-lease-duration': '4s', 'leader-elect-renew-deadline': '3s' };
/** No test lasts so long, so only a release can pass this one on. */
const LONG_LEASE = { 'leader-elect-lease-duration': '1h', 'leader-elect-renew-deadline': '30m' };
let plane: ControlPlane;

beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, DEFINITION_CRD] });
  await plane.cluster.create('nodes', { metadata: { name: 'n1' } });
});
afterAll(() => plane.stop());

const start = (ns: Namespace, flags: OperatorFlags = {}) => startOperator(ns, { ...QUICK, ...flags });
const holder = async (ns: Namespace) => (await ns.get('leases', LEASE)).spec.holderIdentity;
const said = (operator: Operator, text: string) => operator.logs.findLast(({ msg }) => msg === text);

/** Work for whoever leads in `ns`. `done` waits until it is done. */
async function newWork(ns: Namespace) {
  const net = slicedNetwork(ns, ns, { range: '10.0.0.0/16', node_slice_size: '/24' });
  await net.define();
  return { pool: net.pool, done: () => net.assigns('n1 10.0.0.0/24') };
}

/** A leader behind a proxy. */
async function watchedLeader(ns: Namespace, flags: OperatorFlags) {
  const proxy = await startProxy(ns.access);
  const operator = await start(proxy.through(ns), flags);
  await eventually(operator.leads);
  const stop = async () => void (await operator.kill().then(() => proxy.stop()));
  return { proxy, operator, [Symbol.asyncDispose]: stop };
}

describe.concurrent('a replica', () => {
  test('hands the Lease over on SIGTERM, and is ready whether it leads or not', async () => {
    const ns = await plane.cluster.createNamespace();
    const first = await start(ns, LONG_LEASE);
    await eventually(first.leads);
    await using second = await start(ns, LONG_LEASE);
    expect(await holder(ns)).toBe(said(first, 'started leading').identity);
    expect([await second.leads(), await second.probe('/readyz'), await second.probe('/healthz')]).toEqual([
      false,
      200,
      200,
    ]);
    expect(await second.metric('whereabouts_reconcile_total')).toBeUndefined();

    expect(await first.stop()).toBe(0);
    await (await newWork(ns)).done();
    expect((await ns.get('leases', LEASE)).spec).toMatchObject({
      holderIdentity: said(second, 'started leading').identity,
      leaseDurationSeconds: 3600,
      leaseTransitions: 1,
    });
  });

  test('that cannot renew gives up the write that it was retrying, and leads again later', async () => {
    const ns = await plane.cluster.createNamespace();
    await using leader = await watchedLeader(ns, SHORT_LEASE);
    let [writes, attempts] = [0, 0];
    leader.proxy.hook = ({ method, resource }) => {
      if (resource === 'leases')
        return writes > 0 ? (attempts++, { kind: 'status', status: 503 }) : undefined;
      if (method !== 'GET') return (writes++, { kind: 'status', status: 429, retryAfterS: 0.1 });
    };
    const work = await newWork(ns);
    await eventually(async () => writes > 0 && !(await leader.operator.leads()));
    const moreAttempts = (goal = attempts + 4) => eventually(() => attempts >= goal);
    await moreAttempts();
    const before = writes;
    await moreAttempts();
    expect(writes).toBe(before);

    leader.proxy.hook = undefined;
    await work.done();
  });

  test('that was frozen while another took over starts no work when it thaws', async () => {
    const ns = await plane.cluster.createNamespace();
    await using leader = await watchedLeader(ns, SHORT_LEASE);
    leader.operator.daemon.signal('SIGSTOP');
    await using heir = await start(ns, LONG_LEASE);
    const work = await newWork(ns);
    await work.done();
    const asked: string[] = [];
    leader.proxy.hook = ({ name }) => void asked.push(name);
    leader.operator.daemon.signal('SIGCONT');
    await eventually(() => asked.filter((name) => name === LEASE).length >= 3);
    // The news of that work is waiting for it on its watches.
    expect(asked).not.toContain(work.pool);
    expect([await leader.operator.leads(), await heir.leads()]).toEqual([false, true]);
  });

  test("waits for the fork's operator, whose clock may be far behind, and takes over when it lets go", async () => {
    const [ns, leases] = await Promise.all([
      plane.cluster.createNamespace(),
      plane.cluster.createNamespace(),
    ]);
    const spec = {
      holderIdentity: 'fork',
      leaseDurationSeconds: 3600,
      renewTime: '2001-01-01T00:00:00.000000Z',
    };
    await leases.create('leases', { metadata: { name: LEASE }, spec });
    let reads = 0;
    await using proxy = await startProxy(ns.access, { hook: () => void reads++ });
    await using operator = await start(proxy.through(ns), {
      ...SHORT_LEASE,
      'leader-elect-namespace': leases.name,
    });
    await eventually(() => reads >= 3);
    expect([await operator.leads(), await holder(leases)]).toEqual([false, 'fork']);
    await leases.patch('leases', LEASE, { spec: { holderIdentity: '' } });
    await eventually(operator.leads);
  });

  test("takes all the fork's flags, and works without a Lease when told to", async () => {
    const ns = await plane.cluster.createNamespace();
    await using operator = await startOperator(ns, {
      ...SHORT_LEASE,
      'log-level': 'warn',
      'leader-elect': false,
      'leader-elect-namespace': '',
      'leader-elect-retry-period': '1s',
      'reconcile-interval': '1m30s',
      'cert-dir': scratchDir(),
      'webhook-cert-dir': scratchDir(),
      'webhook-service-name': 'hooks',
      'webhook-secret-name': 'hooks-tls',
      'webhook-config-name': 'absent',
      'cleanup-terminating-pods': true,
      'cleanup-disrupted-pods': true,
      'verify-network-status': false,
      'service-cidr': '10.96.0.0/12,fd00:96::/112',
    });
    await (await newWork(ns)).done();
    expect(await ns.list('leases')).toEqual([]);
    expect(await ns.find('secrets', 'hooks-tls')).toBeDefined();
    expect(new Set(operator.logs.map(({ level }) => level))).toEqual(new Set(['warn']));
  });

  test("in a pod uses the service account's current token, and its namespace for the Lease", async () => {
    const [ns, own] = await Promise.all([plane.cluster.createNamespace(), plane.cluster.createNamespace()]);
    const { ca, token, server } = ns.access;
    const folder = new AccountFolder(join(scratchDir(), 'account'), {
      token: 'expired',
      'ca.crt': ca,
      namespace: own.name,
    });
    const { hostname, port } = new URL(server);
    const env = {
      KUBECONFIG: undefined,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
      SERVICE_ACCOUNT_PATH: folder.path,
    };
    await using operator = await startOperator(ns, QUICK, { env });
    await eventually(() => operator.logs.some(({ msg }) => msg.includes('HTTP 401')));
    folder.update({ token });
    await eventually(operator.leads);
    expect(await holder(own)).toBeTruthy();
  });

  test('lists each kind once, whichever controllers read it', async () => {
    const ns = await plane.cluster.createNamespace();
    const lists: string[] = [];
    await using proxy = await startProxy(ns.access, {
      // A list of one name reads one object.
      hook: ({ method, resource, name, watch, url }) =>
        void (
          method === 'GET' &&
          !name &&
          !watch &&
          !url.includes('fieldSelector=metadata.name') &&
          lists.push(resource)
        ),
    });
    await using operator = await start(proxy.through(ns), LONG_LEASE);
    const lastSweep = () => operator.metric('whereabouts_cleanup_last_sweep_timestamp_seconds');
    await eventually(async () => expect(await lastSweep()).toBeGreaterThan(0));
    await (await newWork(ns)).done();
    const shared = ['network-attachment-definitions', 'nodeslicepools'];
    expect(lists.filter((resource) => shared.includes(resource)).sort()).toEqual(shared);
  });

  test('that may list but not watch says so, and goes on by listing', async () => {
    const ns = await plane.cluster.createNamespace();
    await using proxy = await startProxy(ns.access, {
      hook: ({ watch }) => (watch ? { kind: 'status', status: 403 } : undefined),
    });
    await using operator = await start(proxy.through(ns), LONG_LEASE);
    await eventually(() =>
      expect(said(operator, 'the watch broke: starting again')?.error).toContain('HTTP 403'),
    );
    await (await newWork(ns)).done();
    const restarts = (reason: string) =>
      operator.metric('whereabouts_watch_restarts_total', { resource: 'nodes', reason });
    expect(await restarts('failed')).toBeGreaterThan(0);
    expect(await restarts('expired')).toBeUndefined();
  });

  test('replaces a watch that has gone silent', async () => {
    const ns = await plane.cluster.createNamespace();
    const listed = await newWork(ns);
    await using proxy = await startProxy(ns.access, {
      hook: ({ watch }) => (watch ? { kind: 'stall' } : undefined),
    });
    await using operator = await start(proxy.through(ns), LONG_LEASE);
    await listed.done();
    // The watches that have begun stay silent for good.
    proxy.hook = undefined;
    await (await newWork(ns)).done();
    const labels = { resource: 'network-attachment-definitions', reason: 'failed' };
    expect(await operator.metric('whereabouts_watch_restarts_total', labels)).toBeGreaterThan(0);
  });
});

test('after an API server restart, watches that are told 410 Gone learn what they missed', async () => {
  const ns = await plane.cluster.createNamespace();
  await using leader = await watchedLeader(ns, LONG_LEASE);
  const net = slicedNetwork(ns, ns, { range: '10.0.0.0/16', node_slice_size: '/24' });
  await net.define();
  await net.assigns('n1 10.0.0.0/24');

  leader.proxy.hook = ({ watch }) => (watch ? { kind: 'reset' } : undefined);
  leader.proxy.dropConnections();
  await ns.delete('nodes', 'n1');
  await ns.create('nodes', { metadata: { name: 'n2' } });
  // The new server knows no change from before its start, so no watch can resume.
  await plane.apiServer.restart();
  expect(await leader.operator.probe('/healthz')).toBe(200);
  leader.proxy.hook = undefined;

  await eventually(async () => {
    const { allocations } = (await net.stored()).status;
    expect(allocations.flatMap(({ nodeName }) => nodeName || [])).toEqual(['n2']);
  });
  const labels = { resource: 'nodes', reason: 'expired' };
  expect(await leader.operator.metric('whereabouts_watch_restarts_total', labels)).toBeGreaterThan(0);
});
