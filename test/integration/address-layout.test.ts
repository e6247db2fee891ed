// The address layout through the built programs.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  CLAIM_CRD,
  containerIdOf,
  eventually,
  freshNamespace,
  installNode,
  nodeOfRelease,
  RESERVATIONS,
  sharedCluster,
  startProxy,
  uniqueName,
} from '../harness/index.ts';
import { directNetwork } from './direct-network.ts';
import { ownNetwork, ROUTES } from './own-network.ts';

const ADDRESS = { env: { WHEREABOUTS_LAYOUT: 'address' } };
const SET = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'set' };
const DUAL_STACK = { ipRanges: [{ range: '10.20.0.0/24' }, { range: 'fd00:20::/64' }] };
const hosts = (prefix, last, length) =>
  Array.from({ length: last }, (_, index) => `${prefix}${index + 1}/${length}`).sort();

let ns, proxy, nodes;
beforeAll(async () => {
  await sharedCluster().apply(CLAIM_CRD);
  ns = await freshNamespace();
  proxy = await startProxy(ns.access);
  nodes = [await installNode(proxy.through(ns), ADDRESS), await installNode(proxy.through(ns), ADDRESS)];
});
afterAll(() => proxy.stop());

/** What the nodes ask while `work` runs, apart from what their recovery reads by itself. */
async function requestsOf(work) {
  const seen = [];
  proxy.hook = ({ method, resource, name, watch }) => {
    const isProbe = method === 'GET' && name && resource !== 'pods' && !name.includes(requestsOf.space);
    if (!watch && !isProbe) seen.push(`${method === 'GET' && !name ? 'LIST' : method} ${resource}`);
  };
  await work();
  proxy.hook = undefined;
  return seen;
}

describe.each(ROUTES)('%s', (_, binary) => {
  const network = (ipam) =>
    ownNetwork(
      ns,
      nodes.map((node) => node[binary]),
      ipam,
      { outer: { cniVersion: '1.1.0' } },
    );

  test('an address has one record and no pool, from ADD through CHECK to DEL', async () => {
    const net = network(DUAL_STACK);
    const { json } = await net.call('ADD', 'web');
    expect(json.ips).toMatchObject([
      { address: expect.stringMatching(/^10\.20\.0\.\d+\/24$/) },
      { address: expect.stringMatching(/^fd00:20:.*\/64$/) },
    ]);
    expect((await net.stored()).pools).toEqual({});
    const spec = {
      containerid: expect.stringMatching(/^hold:address:[0-9a-f]{64}$/),
      podref: `${net.space}/web`,
      ifname: 'net1',
    };
    expect(await net.reservations()).toMatchObject([{ spec }, { spec }]);

    expect(await net.add('web')).toEqual(json.ips.map(({ address }) => address));
    expect(await net.call('CHECK', 'web')).toMatchObject({ exitCode: 0 });
    await net.del('web');
    expect(await net.reservations()).toEqual([]);
    expect((await net.call('CHECK', 'web')).json.code).toBe(7);
  });

  test('two nodes fill a range to its last address, and STATUS and ADD then say that it is full', async () => {
    const net = network({ range: '10.20.0.0/28' });
    expect(await net.call('STATUS')).toMatchObject({ exitCode: 0 });
    const given = await Promise.all(
      Array.from({ length: 14 }, (_, index) => net.add(`p${index}`, { node: index })),
    );
    expect(given.flat().sort()).toEqual(hosts('10.20.0.', 14, 28));
    expect((await net.call('ADD', 'more')).json).toMatchObject({
      code: 11,
      msg: expect.stringMatching(/Could not allocate IP in range/),
    });
    expect((await net.call('STATUS')).json.code).toBe(50);
    await net.del('p0');
    expect(await net.add('more')).toEqual(given[0]);
  });

  test('entries without a reservation are passed over, in its own pool and in one that overlaps', async () => {
    const net = network({ range: '10.20.0.0/29', layout: 'address' });
    const entry = (name) => ({ id: containerIdOf(name), podref: `old/${name}` });
    await net.createPool('10.20.0.0/29', { 1: entry('a'), 2: entry('b') });
    await net.createPool('10.20.0.0/24', { 3: entry('c') });
    await net.reserve('10.20.0.4', 'old/d');
    await eventually(async () =>
      (await ns.list('ippools', { resourceVersion: '0' })).some(
        ({ metadata }) => metadata.name === `${net.space}-10.20.0.0-24`,
      ),
    );
    expect([await net.add('p'), await net.add('q')].flat().sort()).toEqual(['10.20.0.5/29', '10.20.0.6/29']);
    expect((await net.call('ADD', 'r')).json.code).toBe(11);
    expect((await net.call('ADD', 'r', { args: { IP: '10.20.0.1' } })).json.msg).toMatch(
      /belongs to pod old\/a/,
    );
  });

  test("a pod's next sandbox takes its address over, and the old one's DEL leaves it", async () => {
    const net = network({ range: '10.20.0.0/24' });
    const pod = await ns.createPod(uniqueName('web'));
    const first = await net.add(pod, { containerId: 'old' });
    expect(await net.add(pod, { containerId: 'new' })).toEqual(first);
    await net.del(pod, { containerId: 'old' });
    expect(await net.reservations()).toMatchObject([{ spec: { containerid: 'hold:address:new' } }]);
  });

  test('a sticky pod and a claim keep their addresses on another node, also where that has the other layout', async () => {
    const net = network({ ...DUAL_STACK, sticky: true });
    const [member, claim] = [`${uniqueName('db')}-0`, uniqueName('vm')];
    await ns.create('ipamclaims', { metadata: { name: claim }, spec: { network: 'test', interface: '' } });
    const annotations = {
      'k8s.v1.cni.cncf.io/networks': JSON.stringify([{ name: 'test', 'ipam-claim-reference': claim }]),
    };
    for (const [name, parts] of [
      [member, { metadata: { ownerReferences: [SET] } }],
      [claim, { annotations }],
    ]) {
      const given = [];
      for (const [node, layout] of ['address', 'address', 'ippool'].entries()) {
        const [pod, more] = [
          await ns.createPod(name, parts),
          { node, ipam: { ...DUAL_STACK, sticky: true, layout } },
        ];
        given.push(await net.add(pod, more));
        await net.del(pod, more);
        await ns.delete('pods', name);
      }
      expect(given[0]).toHaveLength(2);
      expect(given).toEqual([given[0], given[0], given[0]]);
    }
    expect(await net.counts()).toEqual([0, 4]);
  });

  test('DEL and GC follow the record, without a journal and under the other layout', async () => {
    const net = network({ range: '10.20.0.0/24' });
    const ipam = { range: '10.20.0.0/24', layout: 'ippool' };
    await Promise.all([net.add('deleted'), net.add('collected')]);
    await net.add('entry', { ipam });
    rmSync(join(nodes[0].confDir, 'whereabouts.d/attachments'), { recursive: true });
    await net.del('deleted', { ipam });
    await net.del('entry');
    expect(await net.counts()).toEqual([0, 1]);
    const config = { cniVersion: '1.1.0', name: 'test', 'cni.dev/valid-attachments': [] };
    const gc = { config: { ...config, ipam: { type: 'whereabouts', network_name: net.space, ...ipam } } };
    expect(await net.call('GC', undefined, gc)).toMatchObject({ exitCode: 0 });
    expect(await net.reservations()).toEqual([]);
  });

  test.each([
    ['node_slice_size', { node_slice_size: '/28' }],
    ['enable_overlapping_ranges', { enable_overlapping_ranges: false }],
  ])('a network with %s cannot ask for it', async (key, keys) => {
    const { json } = await network({ range: '10.20.0.0/24', layout: 'address', ...keys }).call('ADD', 'web');
    expect(json).toMatchObject({ code: 7, msg: expect.stringContaining(key) });
  });

  test("the flat file's layout skips a network without reservations, and one that shares its pool", async () => {
    const net = network({ range: '10.20.0.0/24' });
    expect(
      await net.add('bare', { ipam: { range: '10.20.0.0/24', enable_overlapping_ranges: false } }),
    ).toEqual(['10.20.0.1/24']);
    expect(await net.add('web')).toEqual(['10.20.0.2/24']);
    expect(await net.stored()).toEqual({
      pools: { '10.20.0.0-24': ['1', '2'] },
      reservations: ['10.20.0.2'],
    });
  });
});

describe('through the agent', () => {
  const network = (ipam) => {
    const net = ownNetwork(ns, [nodes[0].binary], ipam);
    requestsOf.space = net.space;
    return net;
  };
  const writesAndLists = (requests) => requests.filter((each) => !each.startsWith('GET'));

  test('a warm ADD and its DEL each make one request for each address', async () => {
    const net = network(DUAL_STACK);
    await net.add(await ns.createPod(uniqueName('first'), { node: nodes[0].name }));
    // The watch may not have shown a pod yet, and the node's recovery reads a record now and then.
    await eventually(async () => {
      const pod = await ns.createPod(uniqueName('web'), { node: nodes[0].name });
      expect(await requestsOf(() => net.add(pod))).toEqual(Array(2).fill(`POST ${RESERVATIONS}`));
      expect(await requestsOf(() => net.del(pod))).toEqual(Array(2).fill(`DELETE ${RESERVATIONS}`));
    });
  });

  test('refusals on a full range write nothing, and share one look', async () => {
    const net = network({ range: '10.20.0.0/30' });
    await Promise.all([net.add('a'), net.add('b')]);
    const refuse = async (name) => expect((await net.call('ADD', name)).json.code).toBe(11);
    const requests = await requestsOf(() =>
      Promise.all(Array.from({ length: 10 }, (_, index) => refuse(`p${index}`))),
    );
    expect(new Set(writesAndLists(requests))).toEqual(new Set([`LIST ${RESERVATIONS}`]));
    expect(writesAndLists(requests).length).toBeLessThan(5);
  });

  test('a create whose reply is lost is recognised, and one that lands after a failed ADD is found by its DEL', async () => {
    const net = network({ range: '10.20.0.0/24' });
    const faults = [{ kind: 'lost' }];
    proxy.hook = ({ method }) => (method === 'POST' ? faults.shift() : undefined);
    expect(await net.add('lost')).toHaveLength(1);
    expect([faults, await net.counts()]).toEqual([[], [0, 1]]);

    const late = Promise.withResolvers();
    faults.push({ kind: 'late', until: late.promise }, { kind: 'status', status: 403 });
    expect((await net.call('ADD', 'late')).exitCode).toBe(1);
    late.resolve();
    await eventually(async () => (await net.reservations()).length === 2);
    await net.del('late');
    expect(await net.reservations()).toMatchObject([{ spec: { podref: `${net.space}/lost` } }]);
  });

  test("a container's create that lands after its DEL is removed, with no operator", async () => {
    const net = network({ range: '10.20.0.0/24', owner: 'container' });
    const late = Promise.withResolvers();
    const faults = [
      { kind: 'late', until: late.promise },
      { kind: 'status', status: 403 },
    ];
    proxy.hook = ({ method }) => (method === 'POST' ? faults.shift() : undefined);
    expect((await net.call('ADD', 'late')).exitCode).toBe(1);
    await net.del('late');
    // Holds the agent's second look until the create has landed.
    const landed = eventually(async () => (await net.reservations()).length === 1);
    proxy.hook = async () => void (await landed);
    late.resolve();
    await landed;
    await eventually(async () => expect(await net.reservations()).toEqual([]));
  });

  test('a deleted record comes back as a sole record', async () => {
    const net = network({ range: '10.20.0.0/24' });
    const pod = await ns.createPod(uniqueName('web'), { node: nodes[0].name });
    await net.add(pod);
    const [{ metadata, spec }] = await net.reservations();
    await ns.delete(RESERVATIONS, metadata.name);
    await eventually(async () =>
      expect(await net.reservations()).toMatchObject([{ metadata: { name: metadata.name }, spec }]),
    );
    expect((await net.stored()).pools).toEqual({});
    await net.del(pod);
    expect(await net.reservations()).toEqual([]);
  });

  test('it shares a range with release 0.1, which takes a sole record only once its cooldown is over', async () => {
    await using earlier = await installNode(ns, nodeOfRelease('0.1'));
    const ipam = { range: '10.20.0.0/28' };
    const net = ownNetwork(ns, [nodes[0].binary, earlier.binary], ipam);
    const given = await Promise.all(
      Array.from({ length: 14 }, (_, index) => net.add(`p${index}`, { node: index })),
    );
    expect(given.flat().sort()).toEqual(hosts('10.20.0.', 14, 28));
    expect(await net.counts()).toEqual([7, 14]);

    await net.del('p0', { ipam: { ...ipam, reuse_delay: '1ms' } });
    expect(await net.add('next', { node: 1 })).toEqual(given[0]);
    await net.del('next', { node: 0 });
    expect(await net.counts()).toEqual([7, 13]);
  });
});

test('a full range gives its cooling address even when that is the first one tried', async () => {
  const net = await directNetwork({ range: '10.20.0.7/32', layout: 'address', reuse_delay: '1h' });
  await net.add('first');
  await net.call('DEL', 'first');
  expect(await net.add('second')).toEqual(['10.20.0.7/32']);
});
