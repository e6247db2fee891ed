// The plugin's side of AddressPools, through the agent and the single file.
import { describe, expect, test } from 'vitest';
import {
  CRDS,
  eventually,
  installNode,
  networkConfig,
  RESERVATIONS,
  startControlPlane,
  startProxy,
  uniqueName,
} from '../harness/index.ts';
import { failure, SILENT_SUCCESS } from './direct-network.ts';
import { addressesOf, namedPools, one, SET } from './named-pools.ts';
import { poolSite } from './pool-site.ts';
import { ALL_CRDS } from './swept-network.ts';

// AddressPools are cluster-wide, and other files' commands would list them.
const { cluster } = await startControlPlane({ crds: ALL_CRDS });

describe.each([
  ['the agent', true],
  ['the single file', false],
])('through %s', (_, agent) => {
  test('a pod gets an address of each family from the first pool with room, and every verb works', async () => {
    await using s = await poolSite(cluster, { agent });
    await s.create('a', {
      ranges: [one('10.1.0.5', { gateway: '10.1.0.1', routes: [{ dst: '10.9.0.0/16' }] })],
    });
    await s.create('b', {
      ranges: [one('10.2.0.5'), { cidr: 'fd00::/64', start: 'fd00::5', end: 'fd00::7' }],
    });
    const config = { ...s.config(['a', 'b']), cniVersion: '1.1.0' };
    const pod = await s.createPod('first');
    const first = await s.node.call({ pod, config });
    expect(first.json).toMatchObject({
      ips: [
        { address: '10.1.0.5/24', gateway: '10.1.0.1' },
        { address: expect.stringMatching(/^fd00::[567]\/64$/) },
      ],
      routes: [{ dst: '10.9.0.0/16' }],
    });
    expect((await s.node.call({ pod, config })).json).toEqual(first.json);
    expect(await s.node.call({ command: 'STATUS', config })).toMatchObject(SILENT_SUCCESS);
    const second = await s.add('second', config);
    expect([addressesOf(second)[0], second.json.routes]).toEqual(['10.2.0.5', undefined]);

    const full = `AddressPool ${s.nameOf('a')} has no free address (free one, or add a range); AddressPool ${s.nameOf('b')} has no free`;
    expect(await s.add('third', config)).toMatchObject(failure(11, full));
    expect(await s.node.call({ command: 'STATUS', config })).toMatchObject(failure(50, full));
    expect(await s.records()).toHaveLength(4);

    const check = () => s.node.call({ command: 'CHECK', pod, config: { ...config, prevResult: first.json } });
    await s.edit('a', { ranges: [one('10.3.0.5')], draining: true });
    expect(await check()).toMatchObject(SILENT_SUCCESS);
    await s.node.call({ command: 'DEL', pod, config });
    expect(await check()).toMatchObject(failure(7, 'is not as ADD left it'));
    await s.node.call({ command: 'GC', config: { ...config, 'cni.dev/valid-attachments': [] } });
    expect(await s.records()).toEqual([]);
  });

  test('selectors choose the pool, and a refusal says why each was passed over', async () => {
    await using s = await poolSite(cluster, { agent });
    await cluster.create('nodes', { metadata: { name: s.node.name, labels: { rack: 'b' } } });
    await s.create('node', { ranges: [one('10.1.0.1')], nodeSelector: { matchLabels: { rack: 'a' } } });
    await s.create('team', {
      ranges: [one('10.1.0.2')],
      namespaceSelector: { matchLabels: { team: 'red' } },
    });
    await s.create('pod', {
      ranges: [one('10.1.0.3')],
      podSelector: { matchExpressions: [{ key: 'db', operator: 'Exists' }] },
    });
    const config = s.config(['gone', 'node', 'team', 'pod']);
    const { json } = await s.add('plain', config);
    expect(json.code).toBe(7);
    expect(json.msg.replaceAll(`AddressPool ${s.networkName}-`, '').split('; ')).toEqual([
      'Could not allocate an address: gone does not exist',
      `node does not admit node "${s.node.name}" (its nodeSelector needs rack=a, has rack=b)`,
      `team does not admit namespace "${s.ns.name}" (its namespaceSelector needs team=red, has no such label)`,
      'pod does not admit pod "plain" (its podSelector needs db, has no such label)',
    ]);
    expect(addressesOf(await s.add('db', config, { labels: { db: '' } }))).toEqual(['10.1.0.3']);
    await cluster.patch('namespaces', s.ns.name, { metadata: { labels: { team: 'red' } } });
    expect(addressesOf(await s.add('red', config))).toEqual(['10.1.0.2']);
    await cluster.patch('nodes', s.node.name, { metadata: { labels: { rack: 'a' } } });
    expect(addressesOf(await s.add('racked', config))).toEqual(['10.1.0.1']);
    await s.create('gone', { ranges: [one('10.1.0.4')] });
    expect(addressesOf(await s.add('late', config))).toEqual(['10.1.0.4']);
  });

  test('a pod may request or prefer only what a pool offers', async () => {
    await using s = await poolSite(cluster, { agent });
    await s.create('a', {
      ranges: [{ cidr: '10.1.0.0/24', start: '10.1.0.10', end: '10.1.0.200' }],
      reserved: [{ address: '10.1.0.20', description: 'filer' }],
    });
    const config = s.config(['a']);
    const request = (name, IP) => s.add(name, config, {}, { args: { IP } });
    const prefer = (name, address) =>
      s.add(name, config, { annotations: { 'whereabouts.cni.cncf.io/preferred-ip': address } });
    expect(addressesOf(await request('a', '10.1.0.30'))).toEqual(['10.1.0.30']);
    expect(await request('b', '10.1.0.30')).toMatchObject(failure(11, 'belongs to pod'));
    expect(await request('c', '10.1.0.20')).toMatchObject(failure(11, 'has it reserved ("filer")'));
    expect(await request('d', '10.1.0.5')).toMatchObject(failure(11, 'outside its start and end'));
    expect(await request('e', '10.7.0.5/24')).toMatchObject(failure(7, 'has no range for it'));
    expect(addressesOf(await prefer('f', '10.1.0.77'))).toEqual(['10.1.0.77']);
    expect(addressesOf(await prefer('g', '10.1.0.20'))).not.toEqual(['10.1.0.20']);
    expect(await s.records()).toHaveLength(3);
  });

  test('sticky and claimed addresses outlast draining and shrinking, and count against the quota', async () => {
    await using s = await poolSite(cluster, { agent });
    await s.create('a', {
      ranges: [{ cidr: '10.1.0.0/24', start: '10.1.0.10' }],
      sticky: true,
      quota: { perNamespace: 2 },
    });
    const config = s.config(['a']);
    await s.ns.create('ipamclaims', { metadata: { name: 'vm' }, spec: { network: 'test', interface: '' } });
    const owners = {
      'db-0': { metadata: { ownerReferences: [SET] } },
      vm: {
        annotations: {
          'k8s.v1.cni.cncf.io/networks': JSON.stringify([{ name: 'test', 'ipam-claim-reference': 'vm' }]),
        },
      },
    };
    async function runEach() {
      const given = [];
      for (const [name, parts] of Object.entries(owners)) {
        const pod = await s.createPod(name, parts);
        given.push(...addressesOf(await s.node.call({ pod, config })));
        await s.node.call({ command: 'DEL', pod, config });
        await s.ns.delete('pods', name, { gracePeriodSeconds: 0 });
      }
      return given;
    }
    const first = await runEach();
    await s.expectRefusal(config, `has no room in the quota of namespace ${s.ns.name}, which is 2`);
    await s.edit('a', { ranges: [one('10.1.0.2')], draining: true, quota: null });
    await s.expectRefusal(config, 'is draining');
    expect(await runEach()).toEqual(first);
    expect(await s.records()).toHaveLength(2);
  });
});

test("each address has its own pool's stickiness and cooldown, also when its record is restored", async () => {
  await using s = await poolSite(cluster);
  await s.create('kept', { ranges: [one('10.1.0.1')] });
  await s.create('rests', { ranges: [one('10.1.0.2')], sticky: false, reuseDelay: '1h' });
  await s.create('plain', { ranges: [one('10.1.0.3')], sticky: false, reuseDelay: '0' });
  const config = s.config(['kept', 'rests', 'plain'], { sticky: true, reuse_delay: '5m' });
  const pods = [];
  for (const name of ['db-0', 'db-1', 'db-2']) {
    pods.push(await s.createPod(name, { metadata: { ownerReferences: [SET] } }));
    addressesOf(await s.node.call({ pod: pods.at(-1), config }));
  }
  for (const { metadata } of await s.records()) await s.ns.delete(RESERVATIONS, metadata.name);
  const labels = async () =>
    (await s.records()).map(({ metadata }) => metadata.labels['whereabouts.cni.cncf.io/address-pool']);
  await eventually(async () => expect(await labels()).toEqual(['kept', 'rests', 'plain'].map(s.nameOf)));
  for (const pod of pods) await s.node.call({ command: 'DEL', pod, config });
  expect((await s.records()).map(({ spec }) => spec.containerid.split(':')[3])).toEqual(['sticky', 'rest']);
});

test('after its prefix is widened, a pool still knows its running, sticky and claimed addresses', async () => {
  await using s = await poolSite(cluster);
  await s.create('a', { ranges: [{ cidr: '10.1.1.0/24' }], sticky: true });
  const config = s.config(['a']);
  await s.ns.create('ipamclaims', { metadata: { name: 'vm' }, spec: { network: 'test', interface: '' } });
  const claim = JSON.stringify([{ name: 'test', 'ipam-claim-reference': 'vm' }]);
  async function run(name, parts) {
    const pod = await s.createPod(name, parts);
    const [{ address }] = (await s.node.call({ pod, config })).json.ips;
    await s.node.call({ command: 'DEL', pod, config });
    await s.ns.delete('pods', name, { gracePeriodSeconds: 0 });
    return address;
  }
  const runBoth = async () => [
    await run('db-0', { metadata: { ownerReferences: [SET] } }),
    await run('vm', { annotations: { 'k8s.v1.cni.cncf.io/networks': claim } }),
  ];
  const pod = await s.createPod('web');
  const added = await s.node.call({ pod, config });
  const widened = (await runBoth()).map((address) => address.replace('/24', '/23'));
  await s.edit('a', { ranges: [{ cidr: '10.1.0.0/23' }] });
  await eventually(async () => expect(await runBoth()).toEqual(widened));
  const checked = await s.node.call({ command: 'CHECK', pod, config: { ...config, prevResult: added.json } });
  expect(checked.exitCode, checked.stdout).toBe(0);
  await s.node.call({ command: 'DEL', pod, config });
  expect(await s.records()).toHaveLength(2);
});

test('a burst fills the quota of a dual-stack pool that serves one family', async () => {
  await using s = await poolSite(cluster);
  await s.create('four', { ranges: [{ cidr: '10.1.0.0/24' }] });
  await s.create('both', {
    ranges: [{ cidr: '10.2.0.0/24' }, { cidr: 'fd00::/64' }],
    quota: { perNamespace: 6 },
  });
  const config = s.config(['four', 'both']);
  const pods = await Promise.all(Array.from({ length: 6 }, (_, index) => s.createPod(`p${index}`)));
  const answers = await Promise.all(pods.map((pod) => s.node.call({ pod, config })));
  expect(answers.flatMap(addressesOf)).toHaveLength(12);
});

test('a pool and an inline range of one network name fill it together, with no address twice', async () => {
  await using s = await poolSite(cluster);
  await s.create('a', { ranges: [{ cidr: '10.1.0.0/28' }] });
  const configs = [s.config(['a']), networkConfig({ range: '10.1.0.0/28', network_name: s.networkName })];
  const answers = await Promise.all(
    Array.from({ length: 14 }, (_, index) => s.add(`p${index}`, configs[index % 2])),
  );
  expect(new Set(answers.flatMap(addressesOf)).size).toBe(14);
  for (const [index, config] of configs.entries())
    expect((await s.add(`late${index}`, config)).json.code).toBe(11);
});

test.each([
  ['one family', [{ cidr: '10.1.0.0/24' }], 20, 20],
  ['two families', [{ cidr: '10.1.0.0/24' }, { cidr: 'fd00::/64' }], 21, 10],
])('50 ADDs at once on five nodes fill a quota of %s, and no more', async (_, ranges, quota, winners) => {
  const [ns, other, pools] = [
    await cluster.createNamespace(),
    await cluster.createNamespace(),
    namedPools(cluster),
  ];
  await pools.create('a', {
    ranges,
    quota: { perNamespace: 1, namespaces: { [ns.name]: quota, [other.name]: 2 } },
  });
  const nodes = await Promise.all(Array.from({ length: 5 }, () => installNode(ns)));
  const config = pools.config(['a']);
  const pods = await Promise.all(
    Array.from({ length: 50 }, (_, index) => ns.createPod(`p${index}`, { node: nodes[index % 5].name })),
  );
  const answers = await Promise.all(pods.map((pod, index) => nodes[index % 5].call({ pod, config })));
  const refusals = answers.filter(({ exitCode }) => exitCode !== 0);
  expect(refusals).toMatchObject(Array(50 - winners).fill(failure(11, 'no room in the quota')));
  expect(await ns.list(RESERVATIONS)).toHaveLength(winners * ranges.length);
  addressesOf(await nodes[0].call({ pod: await other.createPod('p'), config }));

  const [winner, loser] = [0, 1].map((code) => pods[answers.findIndex(({ exitCode }) => exitCode === code)]);
  const nodeOf = ({ spec }) => nodes.find(({ name }) => name === spec.nodeName);
  await nodeOf(winner).call({ command: 'DEL', pod: winner, config });
  addressesOf(await nodeOf(loser).call({ pod: loser, config }));
  await Promise.all(nodes.map((node) => node.killAgent()));
});

test('a namespace at its quota goes on to the next pool', async () => {
  await using s = await poolSite(cluster);
  await s.create('a', { ranges: [{ cidr: '10.1.0.0/24' }], quota: { perNamespace: 3 } });
  await s.create('b', { ranges: [{ cidr: '10.2.0.0/24' }] });
  const answers = await Promise.all(
    Array.from({ length: 10 }, (_, index) => s.add(`p${index}`, s.config(['a', 'b']))),
  );
  expect(answers.flatMap(addressesOf).filter((each) => each.startsWith('10.1.'))).toHaveLength(3);
  expect(await s.records()).toHaveLength(10);
});

test('a warm ADD with selectors is one request, also after a change of status, and so is its DEL', async () => {
  let requests = [];
  const proxy = await startProxy(cluster.access, {
    hook: ({ method, url }) => void requests.push(`${method} ${url}`),
  });
  await using s = await poolSite(cluster, { route: (ns) => proxy.through(ns) });
  await cluster.create('nodes', { metadata: { name: s.node.name } });
  const selector = { matchExpressions: [{ key: 'retired', operator: 'DoesNotExist' }] };
  await s.create('a', {
    ranges: [{ cidr: '10.1.0.0/16' }],
    nodeSelector: selector,
    namespaceSelector: selector,
    podSelector: selector,
  });
  const config = s.config(['gone', 'a']);
  let used = 0;
  await eventually(async () => {
    const pod = await s.createPod(uniqueName('pod'));
    await cluster.patch('addresspools', `${s.nameOf('a')}/status`, { status: { used: ++used } });
    requests = [];
    addressesOf(await s.node.call({ pod, config }));
    await s.node.call({ command: 'DEL', pod, config });
    expect(requests.map((each) => each.split(' ')[0])).toEqual(['POST', 'DELETE']);
  });
  await proxy.stop();
});

test('without the CRD, ADD says so and DEL succeeds', async () => {
  await using plane = await startControlPlane({
    crds: ['ippools', RESERVATIONS].map((name) => `${CRDS}/${name}.yaml`),
  });
  await using node = await installNode(await plane.cluster.createNamespace());
  const call = { pod: 'default/web', config: networkConfig({ pools: ['a'] }) };
  expect(await node.call(call)).toMatchObject(
    failure(11, 'CustomResourceDefinition addresspools.whereabouts.cni.cncf.io is missing'),
  );
  expect(await node.call({ ...call, command: 'DEL' })).toMatchObject(SILENT_SUCCESS);
});
