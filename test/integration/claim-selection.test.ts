// Multus numbers a pod's interfaces after its own default networks, and tells a plugin nothing but the interface.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  CLAIM_CRD,
  freshNamespace,
  installNode,
  sharedCluster,
  startProxy,
  uniqueName,
} from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { ownNetwork, ROUTES } from './own-network.ts';

const range = '10.20.0.0/24';
const CLAIMED = ['10.20.0.50/24'];

let ns, proxy, node, blindNode;
beforeAll(async () => {
  await sharedCluster().apply(CLAIM_CRD);
  ns = await freshNamespace();
  proxy = await startProxy(ns.access);
  const rules = [{ apiGroups: ['whereabouts.cni.cncf.io'], resources: ['*'], verbs: ['*'] }];
  const account = await ns.createServiceAccount({ rules });
  [node, blindNode] = await Promise.all([installNode(proxy.through(ns)), installNode(ns, { account })]);
});
afterAll(() => proxy.stop());

/** A selection of `definition` with a new claim. */
async function claimed(definition, { network = 'storage', ips = CLAIMED } = {}) {
  const name = uniqueName('vm');
  await ns.create('ipamclaims', { metadata: { name }, spec: { network, interface: '' } });
  await ns.patch('ipamclaims', `${name}/status`, { status: { ips } });
  return { name: definition, 'ipam-claim-reference': name };
}

const launcher = (selections, annotation = 'k8s.v1.cni.cncf.io/networks') =>
  ns.createPod(uniqueName('launcher'), { annotations: { [annotation]: JSON.stringify(selections) } });

function refusePodReads(count) {
  proxy.hook = ({ resource, name }) =>
    resource === 'pods' && name && count-- > 0 ? { kind: 'status', status: 403 } : undefined;
  onTestFinished(() => void (proxy.hook = undefined));
}

describe.each(ROUTES)('%s', (_, binary) => {
  const network = (name = 'storage', ipam = { range }) =>
    ownNetwork(ns, [node[binary], blindNode[binary]], ipam, { outer: { name } });

  test.each(['storage', 'named-otherwise'])(
    'after a default network, a selection of %s gets its claim',
    async (definition) => {
      const net = network();
      const pod = await launcher([await claimed(definition)]);
      expect(await net.add(pod, { ifName: 'net2' })).toEqual(CLAIMED);
      expect((await net.call('CHECK', pod, { ifName: 'net2' })).exitCode).toBe(0);
    },
  );

  test.each([0, 1, 2])(
    'after %i default networks, each of three networks gets its own claim or none',
    async (shift) => {
      const backup = await claimed('b', { network: 'backup', ips: ['10.20.0.60/24'] });
      const pod = await launcher([{ name: 'plain' }, await claimed('a'), backup]);
      const given = [];
      for (const [index, name] of ['plain', 'storage', 'backup'].entries())
        given.push(await network(name).add(pod, { ifName: `net${index + 1 + shift}` }));
      expect(given).toEqual([['10.20.0.1/24'], CLAIMED, ['10.20.0.60/24']]);
    },
  );

  test('an interface that may or may not be the one with the claim is refused, with the remedy', async () => {
    for (const [second, ifName] of [
      ['other', 'net2'],
      ['storage', 'net3'],
    ]) {
      const net = network();
      const pod = await launcher([await claimed('storage'), { name: second }]);
      expect(await net.call('ADD', pod, { ifName })).toMatchObject(failure(7, 'set "interface"'));
      expect(await net.counts()).toEqual([0, 0]);
    }
  });

  test('a selection after one with a claim keeps its own address', async () => {
    const pod = await launcher([await claimed('a', { network: '' }), { name: 'a' }, { name: 'b' }]);
    const net = network();
    expect(await net.add(pod, { ifName: 'net1' })).toEqual(CLAIMED);
    expect(await net.add(pod, { ifName: 'net2' })).toEqual(['10.20.0.1/24']);
    const other = network('backup', { range: '10.21.0.0/24' });
    expect(await other.add(pod, { ifName: 'net3' })).toEqual(['10.21.0.1/24']);
  });

  test("a claim in the pod's choice of its primary network applies to eth0", async () => {
    const pod = await launcher([await claimed('storage')], 'v1.multus-cni.io/default-network');
    expect(await network().add(pod, { ifName: 'eth0' })).toEqual(CLAIMED);
  });

  test('one refused read of the pod does not lose its claim', async () => {
    const pod = await launcher([await claimed('storage')]);
    refusePodReads(1);
    expect(await network().add(pod)).toEqual(CLAIMED);
  });

  test('while pods cannot be read, those of a namespace with claims on the network wait', async () => {
    const net = network();
    const selection = await claimed('storage');
    await net.add(await launcher([selection]));
    refusePodReads(Infinity);
    expect(await net.call('ADD', await launcher([selection]))).toMatchObject(failure(11, 'get on pods'));
    expect(await net.counts()).toEqual([1, 1]);
  });

  test('a role that may not read pods serves networks and namespaces without claims', async () => {
    const net = network();
    expect(await net.add(await launcher([{ name: 'storage' }]), { node: 1 })).toEqual(['10.20.0.1/24']);
    await net.add(await launcher([await claimed('storage')]));
    expect(await net.add('elsewhere/web', { node: 1 })).toEqual(['10.20.0.2/24']);
  });
});
