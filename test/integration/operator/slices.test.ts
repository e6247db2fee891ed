import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  type ApiProxy,
  type ControlPlane,
  eventually,
  type Json,
  type Namespace,
  networkConfig,
  type Operator,
  startControlPlane,
  startOperator,
  startProxy,
} from '../../harness/index.ts';
import { example } from '../../harness/manual.ts';
import { goCrds } from '../../harness/stored-data.ts';
import { DEFINITION_CRD, definitionOf, eventAbout, slicedNetwork } from './sliced-network.ts';

const W1 = 'w1.example.test';
let plane: ControlPlane;
let home: Namespace;
let apps: Namespace;
let proxy: ApiProxy;
let operator: Operator;

const network = (ipam: Json, name?: string) => slicedNetwork(home, apps, ipam, name);
const addNode = (name: string) => plane.cluster.create('nodes', { metadata: { name } });
const gauge = (name: string, pool: string) => operator.metric(`whereabouts_nodeslicepool_${name}`, { pool });

async function defined(ipam: Json, ...slices: string[]) {
  const net = network(ipam);
  await net.define();
  await net.assigns(...slices);
  return net;
}

/** Waits until the operator has looked at a pool twice more, and gives its writes to any NodeSlicePool meanwhile. */
async function writesWhileIdle(pool: string) {
  let reads = 0;
  const writes: string[] = [];
  proxy.hook = ({ method, resource, name }) => {
    if (resource === 'nodeslicepools' && name === pool)
      void (method === 'GET' ? reads++ : writes.push(method));
  };
  await eventually(() => reads >= 1);
  writes.length = 0;
  await eventually(() => reads >= 3);
  return writes;
}

async function removeDefinitions() {
  for (const { metadata } of await apps.list('NetworkAttachmentDefinition')) {
    await apps.delete('NetworkAttachmentDefinition', metadata.name);
  }
}

beforeAll(async () => {
  plane = await startControlPlane();
  [home, apps] = await Promise.all([plane.cluster.createNamespace(), plane.cluster.createNamespace()]);
  await Promise.all([W1, 'w2'].map(addNode));
  proxy = await startProxy(home.access);
  operator = await startOperator(proxy.through(home), { 'reconcile-interval': '1s' });
  // So every test here also shows that a CRD which comes late is picked up.
  await eventually(() => operator.logs.some(({ msg }) => msg.includes('waiting for its CRD')));
  await plane.cluster.apply(DEFINITION_CRD);
});

afterAll(async () => {
  await proxy.stop();
  await plane.stop();
});

describe.concurrent('with two nodes', () => {
  test.for([
    ['10.1.0.0/24', '/28', ['10.1.0.32/28', '10.1.0.48/28'], ['10.1.0.42/24', '10.1.0.49/24']],
    ['fd00:1::/48', '124', ['fd00:1::20/124', 'fd00:1::30/124'], ['fd00:1::2a/48', 'fd00:1::31/48']],
  ] as const)('slice, bounds and exclusions intersect in %s', async ([range, size, slices, addresses]) => {
    const limits = range.includes(':')
      ? { range_start: 'fd00:1::1f', range_end: 'fd00:1::45', exclude: ['fd00:1::20/125', 'fd00:1::28/127'] }
      : { range_start: '10.1.0.31', range_end: '10.1.0.69', exclude: ['10.1.0.32/29', '10.1.0.40/31'] };
    const net = await defined(
      { range, node_slice_size: size, ...limits },
      `${W1} ${slices[0]}`,
      `w2 ${slices[1]}`,
    );
    const added = await Promise.all([net.add(W1), net.add('w2')]);
    expect(added.map(({ address }) => address)).toEqual(addresses);
    expect(await net.stored()).toMatchObject({
      spec: { range, sliceSize: size },
      status: { totalSlices: 3, assignedSlices: 2, freeSlices: 1 },
    });
    expect(await eventAbout(home, net.pool, 'Created')).toContain(range);
    expect([await gauge('slices_total', net.pool), await gauge('assigned_nodes', net.pool)]).toEqual([3, 2]);
  });

  test.for([
    ['10.0.0.0/8', '/27', '10.0.0.0/27', '10.0.0.32/27', '10.0.0.33/8', 2 ** 19],
    ['fd00:2::/32', '/96', 'fd00:2::/96', 'fd00:2::1:0:0/96', 'fd00:2::1:0:1/32', 2 ** 31 - 1],
  ] as const)(
    '%s in slices of %s is a small object',
    async ([range, size, first, second, address, total]) => {
      const net = await defined({ range, node_slice_size: size }, `${W1} ${first}`, `w2 ${second}`);
      expect((await net.add('w2')).address).toBe(address);
      const { status } = await net.stored();
      expect(status.totalSlices).toBe(total);
      expect(status.allocations).toHaveLength(34);
    },
  );

  test("the manual's example gives what it says", async () => {
    await apps.apply(example('docs/how-to/node-slices.md', 'Example'));
    const net = network({ range: '10.40.0.0/16', node_slice_size: '/24' }, 'storage');
    await net.assigns(`${W1} 10.40.0.0/24`, 'w2 10.40.1.0/24');
    expect((await net.add(W1)).address).toBe('10.40.0.1/16');
  });

  test('a node without a slice gets an error that names it, and the pool says that it is full', async () => {
    const net = await defined({ range: '10.3.0.0/24', node_slice_size: '/24' }, `${W1} 10.3.0.0/24`);
    const { json } = await net.tryAdd('w2');
    expect(json).toMatchObject({ code: 11, msg: expect.stringContaining('node "w2" has no slice') });
    expect(await eventAbout(home, net.pool, 'PoolFull')).toContain('no slice is free for w2');
    expect((await net.stored()).status.conditions).toContainEqual(
      expect.objectContaining({ type: 'Stalled', status: 'True', reason: 'PoolFull' }),
    );
    expect(await gauge('waiting_nodes', net.pool)).toBe(1);
  });

  test('unnamed, foreign and malformed definitions each affect only themselves', async () => {
    const unnamed = (range: string, pool: string) =>
      Object.assign(network({ range, node_slice_size: '/24', network_name: '' }), { pool });
    const [one, two] = [unnamed('10.4.0.9/23', '10.4.0.0-23'), unnamed('10.5.0.0/23', '10.5.0.0-23')];
    const local = networkConfig({ type: 'host-local', subnet: '10.6.0.0/16' });
    await apps.apply([definitionOf('local', local), definitionOf('torn', '{"ipam": {"type": "whereabouts"')]);
    await network({ range: '10.7.0.0/24', node_slice_size: '/22' }, 'too-wide').define();
    await Promise.all([one.define(), two.define()]);
    await one.assigns(`${W1} 10.4.0.0/24`, 'w2 10.4.1.0/24');
    await two.assigns(`${W1} 10.5.0.0/24`, 'w2 10.5.1.0/24');
    expect((await one.add('w2')).address).toBe('10.4.1.1/23');
    expect(await eventAbout(apps, 'torn', 'InvalidConfig')).toContain('not JSON');
    expect(await eventAbout(apps, 'too-wide', 'InvalidConfig')).toContain('not a slice of 10.7.0.0/24');
    expect(await apps.list('events', { fieldSelector: 'involvedObject.name=local' })).toEqual([]);
  });

  test('a second definition that disagrees is told so, and changes nothing', async () => {
    const slices = [`${W1} 10.8.0.0/24`, 'w2 10.8.1.0/24'];
    const net = await defined({ range: '10.8.0.0/22', node_slice_size: '/24' }, ...slices);
    await network(
      { range: '10.8.0.0/22', node_slice_size: '/25', network_name: net.name },
      'a-rival',
    ).define();
    expect(await eventAbout(apps, 'a-rival', 'SliceConflict')).toContain(`follows ${apps.name}/${net.name}`);
    await net.assigns(...slices);
  });

  test('a mistake in an edit costs no slice and no metric', async () => {
    const slices = [`${W1} 10.9.0.0/24`, 'w2 10.9.1.0/24'];
    const net = await defined({ range: '10.9.0.0/22', node_slice_size: '/24' }, ...slices);
    await net.define({ node_slice_size: 'twenty-four' });
    await eventAbout(apps, net.name, 'InvalidConfig');
    // Shows that the pool has been looked at since.
    const { allocations } = (await net.stored()).status;
    const store = (list) =>
      home.patch('nodeslicepools', `${net.pool}/status`, { status: { allocations: list } });
    await store(allocations.slice(1));
    await eventually(async () => expect(await gauge('waiting_nodes', net.pool)).toBe(1));
    expect([await gauge('slices_total', net.pool), await gauge('assigned_nodes', net.pool)]).toEqual([4, 1]);
    await store(allocations);
    await net.define({ node_slice_size: '/24' });
    await eventually(async () => (await gauge('assigned_nodes', net.pool)) === 2);
    await net.assigns(...slices);
    expect(await home.list('events', { fieldSelector: `involvedObject.name=${net.pool}` })).toHaveLength(1);
  });

  test('after the slice size is edited, a slice in use stays with its node until it is empty', async () => {
    const ipam = { range: '10.10.0.0/23', node_slice_size: '/24', enable_overlapping_ranges: false };
    const net = await defined(ipam, `${W1} 10.10.0.0/24`, 'w2 10.10.1.0/24');
    const old = await net.add(W1);
    await net.define({ node_slice_size: '/26' });
    await net.assigns(`${W1} 10.10.0.0/24`, `${W1} 10.10.1.0/26`, 'w2 10.10.1.64/26');
    expect((await net.add(W1)).address).toBe('10.10.1.1/23');
    await eventAbout(home, net.pool, 'SpecUpdated');
    await old.del();
    await net.assigns(`${W1} 10.10.1.0/26`, 'w2 10.10.1.64/26');
  });

  test('a wider range keeps the slices of a network without a name, whose pool is then another', async () => {
    const net = network({ range: 'fd00:b:0:2::/63', node_slice_size: '/64', network_name: '' });
    const slices = [`${W1} fd00:b:0:2::/64`, 'w2 fd00:b:0:3::/64'];
    net.pool = 'fd00-b-0-2---63';
    await net.define();
    await net.assigns(...slices);
    const old = await net.add('w2');
    await net.define({ range: 'fd00:b::/60' });
    net.pool = 'fd00-b---60';
    await net.assigns(...slices);
    await old.del();
    await eventually(async () => !(await home.find('nodeslicepools', 'fd00-b-0-2---63')));
  });

  test("a deleted NodeSlicePool is rebuilt around the addresses in use, a Go plugin's too", async () => {
    const net = await defined(
      { range: '10.12.0.0/22', node_slice_size: '/24' },
      `${W1} 10.12.0.0/24`,
      'w2 10.12.1.0/24',
    );
    await net.add('w2');
    const pod = await apps.createPod('on-a-deleted-node', { node: 'gone' });
    await home.create('ippools', {
      metadata: { name: `${net.name}-gone-10.12.0.0-24` },
      spec: {
        range: '10.12.0.0/24',
        allocations: { 1: { id: 'c1', podref: `${apps.name}/${pod.metadata.name}` } },
      },
    });
    await home.delete('nodeslicepools', net.pool);
    await net.assigns(`${W1} 10.12.2.0/24`, 'w2 10.12.1.0/24');
  });
});

test('an address that is stored while its slice is withdrawn keeps the slice from other nodes', async () => {
  await removeDefinitions();
  const net = await defined(
    { range: '10.13.0.0/22', node_slice_size: '/24' },
    `${W1} 10.13.0.0/24`,
    'w2 10.13.1.0/24',
  );
  let late: Promise<{ address: string }> | undefined;
  // The operator has found the pool empty, and is about to unlist its slice.
  proxy.hook = async ({ method, name }) => {
    if (method === 'PUT' && name === net.pool) await (late ??= net.add(W1));
  };
  await net.define({ node_slice_size: '/25' });
  await net.assigns(`${W1} 10.13.0.0/24`, `${W1} 10.13.1.0/25`, 'w2 10.13.1.128/25');
  expect((await late)?.address).toBe('10.13.0.1/22');
});

test.for([
  ['our', undefined, 'fd00:e::/62', '/64', (at: number) => `fd00:e:${at ? `0:${at}:` : ''}:/64`],
  ["the fork's", 'fork', '10.15.0.0/22', '/24', (at: number) => `10.15.${at}.0/24`],
  ["upstream's", 'upstream', '10.16.0.0/22', '/24', (at: number) => `10.16.${at}.0/24`],
] as const)(
  "under %s CRDs, a deleted node's slice is not reused until it is empty",
  async ([, crds, range, size, slice]) => {
    if (crds) await plane.cluster.apply(goCrds(crds));
    const kept = [`${W1} ${slice(0)}`, `w2 ${slice(1)}`];
    const net = await defined({ range, node_slice_size: size }, ...kept);
    await addNode('x1');
    const live = await net.add('x1');
    await plane.cluster.delete('nodes', 'x1');
    for (const name of ['x2', 'x3']) await addNode(name);
    await net.assigns(...kept, `x1 ${slice(2)}`, `x2 ${slice(3)}`);
    await eventAbout(home, net.pool, 'PoolFull');
    expect(await writesWhileIdle(net.pool)).toEqual([]);
    expect('totalSlices' in (await net.stored()).status).toBe(crds !== 'upstream');

    await live.del();
    await net.assigns(...kept, `x3 ${slice(2)}`, `x2 ${slice(3)}`);
    expect((await net.add('x3')).address).toBe(live.address);
    const pools = (await home.list('ippools')).map(({ metadata }) => metadata.name);
    expect(pools.filter((name) => name.startsWith(`${net.name}-x1`))).toEqual([]);
    await removeDefinitions();
    await Promise.all(['x2', 'x3'].map((name) => plane.cluster.delete('nodes', name)));
  },
);

test("upstream's pool, named after the CNI config, is taken over with its assignments", async () => {
  const net = network({ range: '10.17.0.0/22', node_slice_size: '/24', network_name: '' });
  const allocations = ['', '', '', W1].map((nodeName, at) => ({ nodeName, sliceRange: `10.17.${at}.0/24` }));
  await home.create('nodeslicepools', {
    metadata: { name: net.name },
    spec: { range: '10.17.0.0/22', sliceSize: '/24' },
    status: { allocations },
  });
  await writesWhileIdle(net.pool);
  await net.define();
  await net.assigns(`${W1} 10.17.3.0/24`, 'w2 10.17.0.0/24');
  expect((await net.add(W1)).address).toBe('10.17.3.1/22');
  expect(await home.find('nodeslicepools', '10.17.0.0-22')).toBeUndefined();
});
