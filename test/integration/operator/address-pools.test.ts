// What the operator and the command line say of AddressPools.
import { beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import {
  eventually,
  installNode,
  networkConfig,
  RESERVATIONS,
  startControlPlane,
  startOperator,
} from '../../harness/index.ts';
import { ctlFor, networkStatus, runCtl } from '../ctl/ctl.ts';
import { addressesOf, namedPools, one, SET } from '../named-pools.ts';
import { ALL_CRDS } from '../swept-network.ts';

let cluster, operator;
beforeAll(async () => {
  ({ cluster } = await startControlPlane({ crds: ALL_CRDS }));
  operator = await startOperator(cluster, { 'reconcile-interval': '1s' });
});

async function site() {
  const ns = await cluster.createNamespace();
  const node = await installNode(ns, { agent: false });
  return {
    ...namedPools(cluster),
    ns,
    node,
    ctl: ctlFor(ns),
    define: (config) =>
      ns.create('NetworkAttachmentDefinition', {
        metadata: { name: 'test' },
        spec: { config: JSON.stringify(config) },
      }),
    async start(name, config, IP, parts = {}) {
      const pod = await ns.createPod(name, { node: node.name, ...parts });
      const [address] = addressesOf(await node.call({ pod, config, args: IP && { IP } }));
      return { pod, address, stop: () => node.call({ command: 'DEL', pod, config }) };
    },
    [Symbol.asyncDispose]: () => node.killAgent(),
  };
}

const reasonsOf = async (name) =>
  (await cluster.request('GET', `/api/v1/events?fieldSelector=involvedObject.name=${name}`)).body.items.map(
    ({ reason }) => reason,
  );

test('status, events, metrics and commands follow a pool that fills, shrinks and grows', async () => {
  await using s = await site();
  const range = { cidr: '10.1.0.0/24', start: '10.1.0.10', end: '10.1.0.12' };
  await s.create('a', { ranges: [range, { cidr: 'fd00::/64' }], quota: { perNamespace: 6 } });
  const [config, pool] = [s.config(['a']), s.nameOf('a')];
  await s.define(config);
  await s.expectStatus('a', { ranges: '10.1.0.10-10.1.0.12/24, fd00::/64', total: 3, used: 0, free: 3 });
  expect(await s.condition('a', 'Ready')).toMatchObject({ status: 'True' });
  const pods = [];
  for (const last of [10, 11, 12]) pods.push(await s.start(`p${last}`, config, `10.1.0.${last}`));
  await s.expectStatus('a', { used: 6, free: 0, namespaces: [{ name: s.ns.name, used: 6, quota: 6 }] });
  expect(await s.condition('a', 'Ready')).toMatchObject({ status: 'False', reason: 'Exhausted' });
  await eventually(async () =>
    expect(await reasonsOf(pool)).toEqual(expect.arrayContaining(['NearlyFull', 'Exhausted'])),
  );
  expect(
    await operator.metric('whereabouts_addresspool_quota_used', { pool, pod_namespace: s.ns.name }),
  ).toBe(6);
  expect((await s.ctl.json('pools')).addressPools).toContainEqual(
    expect.objectContaining({
      name: pool,
      state: 'exhausted',
      used: 6,
      free: 0,
      networks: [`${s.ns.name}/test`],
    }),
  );
  const { stdout: advice } = await s.ctl.text('doctor');
  expect(advice).toContain(`${pool} has 0 of 3 addresses free`);
  expect(advice).toContain(`${pool} has no room in the quota of ${s.ns.name}`);

  await s.edit('a', {
    ranges: [{ ...range, start: '10.1.0.11', end: '10.1.0.50' }, { cidr: 'fd00::/64' }],
    reserved: [{ address: '10.1.0.11', description: 'filer' }],
  });
  const outside = [
    { address: '10.1.0.10', owner: `${s.ns.name}/p10`, reason: 'OutOfRange' },
    { address: '10.1.0.11', owner: `${s.ns.name}/p11`, reason: 'Reserved' },
  ];
  await s.expectStatus('a', { total: 39, used: 6, free: 38, outside });
  expect((await s.ctl.json('pools', pool)).addressPool).toMatchObject({ capacity: 39, free: 38, outside });
  expect((await s.ctl.text('who', '10.1.0.11')).stdout).toMatch(
    /p11[^]*State: +reserved[^]*Description: +filer/,
  );
  for (const { stop } of pods.slice(0, 2)) await stop();
  await s.expectStatus('a', { used: 2, outside: [] });
  expect(await s.ctl.json('who', '10.1.0.11')).toMatchObject({
    exitCode: 0,
    addresses: [],
    reserved: [{ description: 'filer' }],
  });
  expect((await s.ctl.text('migrate', '--to', 'ippool', '--yes')).stderr).toContain(
    `AddressPool ${pool} has given some`,
  );
});

test('a deleted pool drains, names what it holds, and goes when it is empty', async () => {
  await using s = await site();
  await s.create('a', { ranges: [{ cidr: '10.1.0.0/24' }], sticky: true });
  const [config, pool] = [s.config(['a']), s.nameOf('a')];
  const template = { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'c', image: 'none' }] } };
  await s.ns.create('statefulsets', {
    metadata: { name: 'db' },
    spec: { selector: { matchLabels: { a: 'b' } }, template },
  });
  const [web, db] = [
    await s.start('web', config),
    await s.start('db-0', config, undefined, { metadata: { ownerReferences: [SET] } }),
  ];
  await db.stop();
  await s.ns.delete('pods', 'db-0', { gracePeriodSeconds: 0 });
  await s.expectStatus('a', { used: 2, held: 1 });

  await cluster.delete('addresspools', pool);
  expect((await s.node.call({ pod: await s.ns.createPod('late'), config })).json.msg).toContain(
    'is being deleted',
  );
  await web.stop();
  await eventually(async () =>
    expect(await s.condition('a', 'Draining')).toMatchObject({
      reason: 'Deleting',
      message: `It stays because it holds ${db.address} (sticky, pod ${s.ns.name}/db-0)`,
    }),
  );
  await s.ns.delete('statefulsets', 'db');
  await eventually(async () => !(await cluster.find('addresspools', pool)));
  expect(await s.ns.list(RESERVATIONS)).toEqual([]);
  await eventually(async () => expect(await operator.metricsText()).not.toContain(`pool="${pool}"`));
});

test('overlaps and an unusable spec are reported', async () => {
  await using s = await site();
  await s.create('a', { ranges: [{ cidr: '10.1.0.0/24', end: '10.1.0.99' }] });
  await s.create('apart', { ranges: [{ cidr: '10.1.0.0/24', start: '10.1.0.100' }] });
  await s.create('b', { ranges: [one('10.1.0.7')] });
  await s.create('bad', { ranges: [{ cidr: '10.2.0.0/24', end: '10.3.0.1' }] });
  const expectCondition = (pool, type, wanted) =>
    eventually(async () => expect(await s.condition(pool, type)).toMatchObject(wanted));
  await expectCondition('a', 'Overlapping', {
    status: 'True',
    message: expect.stringContaining(s.nameOf('b')),
  });
  await expectCondition('apart', 'Overlapping', { status: 'False' });
  await expectCondition('bad', 'Ready', {
    reason: 'InvalidSpec',
    message: expect.stringContaining('spec.ranges[0].end "10.3.0.1"'),
  });
  await cluster.delete('addresspools', s.nameOf('b'));
  await expectCondition('a', 'Overlapping', { status: 'False' });
  await s.define(s.config(['a', 'b']));
  const { stdout } = await s.ctl.text('doctor');
  expect(stdout).toContain(`names AddressPools that do not exist: ${s.nameOf('b')}`);
  expect(stdout).toContain(`${s.nameOf('bad')} cannot be used`);
});

test('the operator restores a lost record into the pool that gave it, among two of one subnet', async () => {
  await using s = await site();
  await s.create('a', { ranges: [one('10.1.0.1')] });
  await s.create('b', { ranges: [one('10.1.0.2')] });
  const config = s.config(['a', 'b']);
  await s.define(config);
  await s.start('web', config, '10.1.0.2');
  await s.node.killAgent();
  await s.ns.patch('pods', 'web', {
    metadata: { annotations: networkStatus(`${s.ns.name}/test`, ['10.1.0.2']) },
  });
  await s.ns.setPodStatus('web', { phase: 'Running' });
  const name = `${s.networkName}-10.1.0.2`;
  await s.ns.delete(RESERVATIONS, name);
  const { metadata } = await eventually(
    async () =>
      (
        await cluster.request(
          'GET',
          `/apis/whereabouts.cni.cncf.io/v1alpha1/${RESERVATIONS}?fieldSelector=metadata.name=${name}`,
        )
      ).body.items[0] ?? false,
  );
  expect(metadata.labels).toMatchObject({ 'whereabouts.cni.cncf.io/address-pool': s.nameOf('b') });
});

test('convert prints a pool and a definition that give the same addresses, and respect those in use', async () => {
  await using s = await site();
  const ipam = {
    range: '10.1.0.0/24',
    range_end: '10.1.0.6',
    exclude: ['10.1.0.3-10.1.0.4'],
    gateway: '10.1.0.1',
    network_name: s.networkName,
    routes: [{ dst: '0.0.0.0/0' }],
  };
  await s.define(networkConfig(ipam));
  expect((await s.start('old', networkConfig(ipam))).address).toBe('10.1.0.2');
  const { stdout } = await s.ctl.text('convert', `${s.ns.name}/test`, '--name', s.nameOf('new'));
  expect(await runCtl(['validate', '-'], { input: stdout })).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining('10.1.0.0/24: 3 addresses'),
  });
  const [pool, definition] = parseAllDocuments(stdout).map((each) => each.toJS());
  expect(pool.spec).toEqual({
    networkName: s.networkName,
    ranges: [
      {
        cidr: '10.1.0.0/24',
        start: '10.1.0.2',
        end: '10.1.0.6',
        exclude: ['10.1.0.3-10.1.0.4'],
        gateway: '10.1.0.1',
      },
    ],
  });
  const config = JSON.parse(definition.spec.config);
  expect(config.ipam).toEqual({ type: 'whereabouts', routes: ipam.routes, pools: [s.nameOf('new')] });
  await cluster.apply(pool);
  expect([(await s.start('a', config)).address, (await s.start('b', config)).address].sort()).toEqual([
    '10.1.0.5',
    '10.1.0.6',
  ]);
  await s.expectStatus('new', { used: 3, free: 0 });
});
