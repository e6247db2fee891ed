import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  CLAIM_CRD,
  containerIdOf,
  freshNamespace,
  installNode,
  sharedCluster,
  startProxy,
  uniqueName,
} from '../harness/index.ts';
import { example } from '../harness/manual.ts';
import { addressesOf, ownNetwork, ROUTES } from './own-network.ts';

const manual = (heading, page = 'addresses') => example(`docs/how-to/${page}.md`, heading);
const NETWORKS = 'k8s.v1.cni.cncf.io/networks';

let ns, proxy, nodes;
beforeAll(async () => {
  await sharedCluster().apply(CLAIM_CRD);
  ns = await freshNamespace();
  proxy = await startProxy(ns.access);
  nodes = [await installNode(proxy.through(ns)), await installNode(proxy.through(ns))];
  for (const [index, { name }] of nodes.entries()) {
    await ns.create('nodes', { metadata: { name, labels: { rack: 'ab'[index] } } });
  }
});
afterAll(() => proxy.stop());

/** Does `act` once, while the proxy holds the `nth` request for a claim with this method. */
function beforeClaimRequest({ name, method, nth = 1 }, act) {
  let seen = 0;
  let acted;
  proxy.hook = async (request) => {
    const matches = request.resource === 'ipamclaims' && request.name === name && request.method === method;
    if (matches && ++seen >= nth) await (acted ??= act());
  };
  onTestFinished(() => void (proxy.hook = undefined));
}

describe.each(ROUTES)('%s', (_, binary) => {
  function network(ipam, outer = {}) {
    const plugins = nodes.map((node) => node[binary]);
    return ownNetwork(ns, plugins, ipam, { outer: { name: 'storage', ...outer } });
  }

  describe('a requested address', () => {
    const range = { range: '10.20.0.0/24', exclude: ['10.20.0.9'] };

    test.each([
      ['CNI_ARGS', { args: { IP: '10.20.0.50' } }, {}],
      ['runtimeConfig', {}, { runtimeConfig: { ips: ['10.20.0.50/24'] } }],
      ['args', {}, { args: { cni: { ips: ['10.20.0.50'] } } }],
      ['two ways at once', { args: { IP: '10.20.0.50/24' } }, { runtimeConfig: { ips: ['10.20.0.50'] } }],
    ])('in %s is recorded once, in place of the dynamic one', async (_, call, outer) => {
      const net = network({ ...range, ipRanges: [{ range: 'fd00:20::/64' }] }, outer);
      expect(await net.add('a/p', call)).toEqual(['10.20.0.50/24', 'fd00:20::1/64']);
      expect(await net.reservations()).toHaveLength(2);
      await net.del('a/p');
      expect(await net.entries()).toEqual([]);
    });

    test("is the manual's", async () => {
      const [{ ips }] = JSON.parse(manual('Requested addresses')[0].metadata.annotations[NETWORKS]);
      expect(await network(range).add('a/p', { args: { IP: ips.join() } })).toEqual(['10.20.0.50/24']);
    });

    test('goes to one of several pods that ask at once, and the others are told who has it', async () => {
      const net = network(range);
      const pods = ['a/p0', 'a/p1', 'a/p2', 'a/p3'];
      const calls = await Promise.all(
        pods.map((pod, index) => net.call('ADD', pod, { node: index % 2, args: { IP: '10.20.0.50' } })),
      );
      const winners = pods.filter((_, index) => calls[index].exitCode === 0);
      expect(winners).toHaveLength(1);
      for (const { json } of calls.filter(({ exitCode }) => exitCode !== 0)) {
        expect(json).toMatchObject({
          code: 11,
          msg: expect.stringContaining(`belongs to pod ${winners[0]}`),
        });
      }
      expect(await net.entries()).toHaveLength(1);
    });

    test('that an overlapping pool holds is refused, and leaves no entry', async () => {
      const net = network(range);
      await net.add('a/first');
      const ipam = { ...range, range: '10.20.0.0/25' };
      const { json } = await net.call('ADD', 'a/second', { ipam, args: { IP: '10.20.0.1' } });
      expect(json.msg).toContain('belongs to pod a/first');
      expect(await net.entries()).toMatchObject([{ podref: 'a/first' }]);
    });

    test('that is excluded is given in addition, and recorded', async () => {
      const net = network(range);
      expect(await net.add('a/p', { args: { IP: '10.20.0.9' } })).toEqual(['10.20.0.1/24', '10.20.0.9/24']);
      expect(await net.entries()).toMatchObject([{ podref: 'a/p' }, { podref: 'a/p' }]);
    });
  });

  describe('sticky', () => {
    const [ipam] = manual('Sticky addresses');
    const ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'set', controller: true },
    ];
    const member = (name) => ns.createPod(name, { metadata: { ownerReferences } });
    const recreate = async ({ metadata: { name } }) => (await ns.delete('pods', name), member(name));

    test("a StatefulSet's pod keeps its address while away, and gets it back on another node", async () => {
      const net = network(ipam);
      const first = await member(`${uniqueName('db')}-0`);
      expect(await net.add(first)).toEqual(['10.20.0.1/24']);
      await net.del(first);
      await net.del(first);
      expect(await net.entries()).toMatchObject([{ id: expect.stringMatching(/^hold:sticky:/) }]);
      expect(await net.reservations()).toHaveLength(1);

      expect(await net.add('a/other')).toEqual(['10.20.0.2/24']);
      expect((await net.call('ADD', 'a/greedy', { args: { IP: '10.20.0.1' } })).json.msg).toContain(
        first.metadata.name,
      );
      expect(await net.add(await recreate(first), { node: 1 })).toEqual(['10.20.0.1/24']);
    });

    test('a late ADD or DEL of the replaced pod changes nothing', async () => {
      const net = network(ipam);
      const first = await member(`${uniqueName('db')}-0`);
      await net.add(first);
      expect(await net.add(await recreate(first), { node: 1 })).toEqual(['10.20.0.1/24']);
      const before = await net.entries();
      expect((await net.call('ADD', first)).json).toMatchObject({
        code: 11,
        msg: expect.stringContaining('replaced'),
      });
      await net.del(first);
      expect(await net.entries()).toEqual(before);
    });

    test('other pods on the network are freed as usual', async () => {
      const net = network(ipam);
      const pod = await ns.createPod(uniqueName('web'));
      await net.add(pod);
      await net.del(pod);
      expect([...(await net.entries()), ...(await net.reservations())]).toEqual([]);
    });
  });

  describe('a claim', () => {
    const [claimExample, podExample] = manual('Claims');
    const dual = { range: '10.20.0.0/24', ipRanges: [{ range: 'fd00:20::/64' }] };
    const FIRST = ['10.20.0.1/24', 'fd00:20::1/64'];
    const createClaim = (name, { metadata, spec = claimExample.spec } = {}) =>
      ns.create('ipamclaims', { metadata: { ...metadata, name }, spec });
    const launcher = (claim, selections = podExample.metadata.annotations[NETWORKS]) =>
      ns.createPod(uniqueName('launcher'), {
        annotations: { [NETWORKS]: selections.replace(claimExample.metadata.name, claim) },
      });
    async function claimed(options) {
      const name = uniqueName('vm');
      await createClaim(name, options);
      return { name, pod: await launcher(name) };
    }

    test('is allocated on first use, shared during a migration, and outlives its pods', async () => {
      const net = network(dual);
      const { name, pod } = await claimed();
      expect(await net.add(pod)).toEqual(FIRST);
      expect((await ns.get('ipamclaims', name)).status).toMatchObject({
        ips: FIRST,
        ownerPod: { name: pod.metadata.name },
        conditions: [{ type: 'IPsAllocated', status: 'True' }],
      });
      const target = await launcher(name);
      expect(await net.add(target, { node: 1 })).toEqual(FIRST);
      expect((await net.call('CHECK', pod)).exitCode).toBe(0);
      await net.del(pod);
      await net.del(target, { node: 1 });
      expect((await net.entries()).map(({ podref }) => podref)).toEqual(
        Array(2).fill(`${ns.name}/ipamclaim:${name}`),
      );
      expect(await net.reservations()).toHaveLength(2);
      expect(await net.add('a/other')).toEqual(['10.20.0.2/24', 'fd00:20::2/64']);
    });

    test('gives the same addresses to pods that use it first at the same time', async () => {
      const net = network(dual);
      const { name, pod } = await claimed();
      const other = await launcher(name);
      expect(await Promise.all([net.add(pod), net.add(other, { node: 1 })])).toEqual([FIRST, FIRST]);
      expect(await net.entries()).toHaveLength(2);
    });

    test('applies to the interface that its selection names, or has by position', async () => {
      const net = network({ range: '10.20.0.0/24' });
      const [byPosition, byName] = [await claimed(), await claimed()];
      const selections = [
        { name: 'storage' },
        { name: 'storage', 'ipam-claim-reference': byPosition.name },
        { name: 'storage', 'ipam-claim-reference': byName.name, interface: 'pod1a2b' },
      ];
      const pod = await launcher('', JSON.stringify(selections));
      for (const ifName of ['net1', 'net2', 'pod1a2b']) await net.add(pod, { ifName });
      expect((await ns.get('ipamclaims', byPosition.name)).status.ips).toEqual(['10.20.0.2/24']);
      expect((await ns.get('ipamclaims', byName.name)).status.ips).toEqual(['10.20.0.3/24']);
    });

    test('that lists addresses gets exactly those, or an error', async () => {
      const net = network(dual);
      const listing = async (ips) => {
        const { name, pod } = await claimed({ spec: { network: '', interface: '' } });
        await ns.patch('ipamclaims', `${name}/status`, { status: { ips } });
        return net.call('ADD', pod);
      };
      expect(addressesOf(await listing(['10.20.0.77/24']))).toEqual(['10.20.0.77/24']);
      expect((await listing(['fd00:20::7/64', '10.20.0.77/24'])).json.msg).toContain('belongs to IPAMClaim');
      expect((await listing(['10.99.0.1/24'])).json).toMatchObject({
        code: 7,
        msg: expect.stringContaining('10.99.0.1'),
      });
      expect(await net.entries()).toHaveLength(1);
    });

    test('for another network is refused', async () => {
      const net = network(dual);
      const { pod } = await claimed({ spec: { network: 'other', interface: '' } });
      expect((await net.call('ADD', pod)).json).toMatchObject({
        code: 7,
        msg: expect.stringContaining('"other"'),
      });
      expect(await net.entries()).toEqual([]);
    });

    test('is waited for, briefly', async () => {
      const net = network(dual);
      const name = uniqueName('vm');
      beforeClaimRequest({ name, method: 'GET', nth: 2 }, () => createClaim(name));
      expect(await net.add(await launcher(name))).toEqual(FIRST);
      expect((await net.call('ADD', await launcher('absent'))).json).toMatchObject({
        code: 11,
        msg: expect.stringContaining('does not exist'),
      });
    });

    test('deleted during the ADD fails it, and leaves nothing', async () => {
      const net = network({ range: '10.20.0.0/24' });
      const { name, pod } = await claimed();
      // The claim is written last, so by then there are records to take back.
      let stored;
      beforeClaimRequest({ name, method: 'PUT' }, async () => {
        stored = await net.counts();
        await ns.delete('ipamclaims', name);
      });
      expect((await net.call('ADD', pod)).json).toMatchObject({
        code: 11,
        msg: expect.stringContaining('was deleted'),
      });
      expect([stored, await net.counts()]).toEqual([
        [1, 1],
        [0, 0],
      ]);
    });

    test('that is retained gives its addresses to its successor', async () => {
      const net = network(dual);
      await net.add('a/before');
      const { name, pod } = await claimed(manual('Retain and restore')[0]);
      const addresses = await net.add(pod);
      await net.del(pod);
      await net.del('a/before');
      await ns.delete('ipamclaims', name);
      expect((await net.entries()).map(({ id }) => id.split(':')[1])).toEqual(['retain', 'retain']);
      await createClaim(name);
      expect(await net.add(await launcher(name), { node: 1 })).toEqual(addresses);
    });
  });

  test('first-available moves on to the next range of the family, and a repeat keeps its address', async () => {
    const net = network(manual('A network that grows', 'networks')[0]);
    expect(await net.add('a/p1')).toEqual(['10.20.0.1/30', 'fd00:20::1/64']);
    expect(await net.add('a/p2')).toEqual(['10.20.0.2/30', 'fd00:20::2/64']);
    expect(await net.add('a/p3')).toEqual(['10.21.0.1/24', 'fd00:20::3/64']);
    await net.del('a/p1');
    expect(await net.add('a/p3')).toEqual(['10.21.0.1/24', 'fd00:20::3/64']);
    expect(await net.add('a/p4')).toEqual(['10.20.0.1/30', 'fd00:20::1/64']);
    for (const pod of ['a/p2', 'a/p3', 'a/p4']) await net.del(pod);
    expect(await net.entries()).toEqual([]);
  });

  test("each rack's nodes get its subnet, gateway and routes, and other nodes an error", async () => {
    const net = network(manual('One network over several racks', 'networks')[0]);
    expect((await net.call('ADD', 'a/p1')).json).toMatchObject({
      ips: [{ address: '10.20.0.2/24', gateway: '10.20.0.1' }],
      routes: [{ dst: '10.21.0.0/24' }],
    });
    expect((await net.call('ADD', 'a/p2', { node: 1 })).json).toMatchObject({
      ips: [{ address: '10.21.0.2/24', gateway: '10.21.0.1' }],
      routes: [{ dst: '10.20.0.0/24' }],
    });
    const NODENAME = (await ns.create('nodes', { metadata: { name: uniqueName('bare') } })).metadata.name;
    expect((await net.call('ADD', 'a/p3', { env: { NODENAME } })).json).toMatchObject({
      code: 7,
      msg: expect.stringContaining(`matches node "${NODENAME}"`),
    });
  });

  describe('reuse_delay', () => {
    const [ipam] = manual('A cooldown before reuse', 'networks');

    test('a freed address is used last, longest rested first, on any node', async () => {
      const net = network({ ...ipam, range_end: '10.20.0.3' });
      for (const pod of ['a/p1', 'a/p2']) await net.add(pod);
      for (const pod of ['a/p2', 'a/p1']) await net.del(pod);
      expect(await net.reservations()).toHaveLength(2);
      const next = [];
      for (const pod of ['a/p1', 'a/p3', 'a/p4']) next.push(...(await net.add(pod, { node: 1 })));
      expect(next).toEqual(['10.20.0.3/29', '10.20.0.2/29', '10.20.0.1/29']);
      expect((await net.reservations()).map(({ spec }) => spec.podref)).toEqual(['a/p4', 'a/p3', 'a/p1']);
    });

    test('an address whose rest is over is free again, with no operator', async () => {
      const net = network({ ...ipam, reuse_delay: '1ms' });
      await net.add('a/p1');
      await net.del('a/p1');
      expect(await net.entries()).toMatchObject([{ id: expect.stringMatching(/^hold:rest:/) }]);
      expect(await net.add('a/p2', { containerId: containerIdOf('p2') })).toEqual(['10.20.0.1/29']);
      expect(await net.entries()).toMatchObject([{ id: containerIdOf('p2'), podref: 'a/p2' }]);
    });
  });
});
