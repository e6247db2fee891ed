// The agent watches its node's pods, and reads one only where a stale answer could do harm.
import { expect, test } from 'vitest';
import {
  eventually,
  freePort,
  freshNamespace,
  installNode,
  parseMetrics,
  RESERVATIONS,
  startProxy,
  sumOf,
  uniqueName,
} from '../harness/index.ts';
import { ownNetwork } from './own-network.ts';

const PREFERRED = 'whereabouts.cni.cncf.io/preferred-ip';
const SET = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'set' };

async function watchedNode({ mayWatch = true, ipam = {} } = {}) {
  const ns = await freshNamespace();
  const account = await ns.createServiceAccount({
    rules: [{ apiGroups: ['whereabouts.cni.cncf.io'], resources: ['ippools', RESERVATIONS], verbs: ['*'] }],
    clusterRules: [
      { apiGroups: [''], resources: ['pods'], verbs: mayWatch ? ['get', 'list', 'watch'] : ['get'] },
    ],
  });
  const asked = [];
  const proxy = await startProxy(ns.access, {
    hook: (request) => void (request.resource === 'pods' && asked.push(request)),
  });
  const address = `127.0.0.1:${await freePort()}`;
  const node = await installNode(proxy.through(ns), {
    account,
    env: { WHEREABOUTS_METRICS_ADDRESS: address },
  });
  const net = ownNetwork(ns, [node.binary], { range: '10.20.0.0/24', ...ipam });
  const readsOf = ({ metadata }) => asked.filter(({ name }) => name === metadata.name).length;
  const createPod = (name, parts = {}) => ns.createPod(name, { node: node.name, ...parts });
  return {
    ...net,
    node,
    proxy,
    readsOf,
    createPod,
    /** Lists too. */
    watches: () => asked.filter(({ name }) => !name),
    metrics: async () => parseMetrics(await (await fetch(`http://${address}/metrics`)).text()),
    /** A watch keeps the order of events, so once it has shown a new pod it has shown all before. */
    async caughtUp() {
      const marker = await createPod(uniqueName('marker'));
      await eventually(async () => {
        const before = readsOf(marker);
        await net.add(marker, { ipam: { range: '10.99.0.0/24' } });
        expect(readsOf(marker)).toBe(before);
      });
    },
    [Symbol.asyncDispose]: async () => void (await Promise.all([node.killAgent(), proxy.stop()])),
  };
}

test.concurrent(
  "an ADD does not read a pod of the agent's node, and still follows its annotations",
  async () => {
    await using net = await watchedNode();
    const pod = await net.createPod('web', { annotations: { [PREFERRED]: '10.20.0.77' } });
    const elsewhere = await net.createPod('elsewhere', { node: 'another' });
    expect(net.watches()).toEqual([]);
    await net.caughtUp();
    const hits = async () =>
      sumOf(await net.metrics(), 'whereabouts_agent_pod_lookups_total', { result: 'hit' });
    const before = await hits();

    expect(await net.add(pod)).toEqual(['10.20.0.77/24']);
    await net.del(pod);
    await net.add(elsewhere);
    expect([net.readsOf(pod), net.readsOf(elsewhere), await hits()]).toEqual([0, 1, before + 1]);
    const selectors = net
      .watches()
      .map(({ url }) => new URL(url, 'https://localhost').searchParams.get('fieldSelector'));
    expect(selectors).toEqual(Array(2).fill(`spec.nodeName=${net.node.name}`));
  },
);

test.concurrent(
  'a caller with another UID or none, a takeover and a sticky address all read the pod',
  async () => {
    await using net = await watchedNode({ ipam: { sticky: true } });
    const pods = await Promise.all(['replaced', 'nameless', 'restarted'].map((name) => net.createPod(name)));
    const member = await net.createPod('db-0', { metadata: { ownerReferences: [SET] } });
    const [replaced, nameless, restarted] = pods;
    await net.caughtUp();

    await net.add({ ...replaced.metadata, uid: 'older' });
    await net.add({ ...nameless.metadata, uid: undefined });
    await net.add(member);
    const first = await net.add(restarted);
    expect([...pods, member].map(net.readsOf)).toEqual([1, 1, 0, 1]);
    expect(await net.add(restarted, { containerId: 'second' })).toEqual(first);
    expect(net.readsOf(restarted)).toBe(1);
  },
);

test.concurrent('a broken watch is not believed, and the next one is', async () => {
  await using net = await watchedNode();
  const pod = await net.createPod('web', { annotations: { [PREFERRED]: '10.20.0.77' } });
  await net.caughtUp();
  const { hook } = net.proxy;
  const gate = Promise.withResolvers<void>();
  net.proxy.hook = (request) =>
    hook(request) ?? (request.resource === 'pods' && !request.name ? gate.promise : undefined);
  net.proxy.dropConnections();
  await net.ns.patch('pods', 'web', { metadata: { annotations: { [PREFERRED]: '10.20.0.88' } } });
  await eventually(() => expect(net.watches()).toHaveLength(3));
  expect(await net.add(pod)).toEqual(['10.20.0.88/24']);
  gate.resolve();
  await net.caughtUp();
});

test.concurrent('an agent that may not watch reads each pod, and says so once', async () => {
  await using net = await watchedNode({ mayWatch: false });
  const [first, second] = await Promise.all(['first', 'second'].map((name) => net.createPod(name)));
  expect(await net.add(first)).toEqual(['10.20.0.1/24']);
  await eventually(() =>
    expect(net.node.logs.filter(({ msg }) => msg.includes('cannot watch'))).toHaveLength(1),
  );
  expect(await net.add(second)).toEqual(['10.20.0.2/24']);
  expect([first, second].map(net.readsOf)).toEqual([1, 1]);
});
