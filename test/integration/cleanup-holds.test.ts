import { beforeAll, describe, expect, test } from 'vitest';
import {
  eventually,
  startControlPlane,
  startOperator,
  startProxy,
  writeKubeconfig,
} from '../harness/index.ts';
import { afterSweep, ALL_CRDS, EMPTY, expectHeld, Hooks, POOL, sweptNetwork } from './swept-network.ts';

const POLICY = 'whereabouts.cni.cncf.io/reclaim-policy';
const ONE = [['1'], ['10.20.0.1']];

let plane, proxy, operator;
const hooks = new Hooks();
const network = (ipam = {}) => sweptNetwork(plane.cluster, ipam);
const start = (interval) =>
  startOperator(
    plane.cluster,
    { 'reconcile-interval': interval },
    { kubeconfig: writeKubeconfig(proxy.access) },
  );
const expectIds = (net, ...patterns) =>
  eventually(async () =>
    expect((await net.entries()).map(({ id }) => id)).toEqual(
      patterns.map((each) => expect.stringMatching(each)),
    ),
  );

beforeAll(async () => {
  plane = await startControlPlane({ crds: ALL_CRDS });
  proxy = await startProxy(plane.cluster.access, { hook: hooks.hook });
  return () => proxy.stop();
});

async function stickyNetwork(spec) {
  const net = await network({ sticky: true });
  const labels = { app: 'db' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
  const { metadata } = await net.ns.create('statefulsets', {
    metadata: { name: 'db' },
    spec: { ...spec, selector: { matchLabels: labels }, template },
  });
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: metadata.uid }];
  return { ...net, member: (name) => net.run(name, { metadata: { ownerReferences } }) };
}

async function claimNetwork(annotations = {}) {
  const net = await network();
  const createClaim = (more = {}) =>
    net.ns.create('ipamclaims', {
      metadata: { name: 'vm', annotations: more },
      spec: { network: 'test', interface: '' },
    });
  await createClaim(annotations);
  const selection = { 'k8s.v1.cni.cncf.io/networks': '[{"name":"test","ipam-claim-reference":"vm"}]' };
  return { ...net, createClaim, selection, launcher: (name) => net.run(name, { annotations: selection }) };
}

describe('on events alone', () => {
  beforeAll(async () => {
    operator = await start('1h');
    return () => operator.stop();
  });

  /** Only a look at the pool frees the planted entry, so the operator has judged the others as they are now. */
  async function judged(net) {
    await net.seed({ 200: 'dead' });
    await eventually(async () => expect((await net.held())[0]).not.toContain('200'));
  }

  test.concurrent(
    "a force-deleted pod's sticky address waits for it, and is freed when its ordinal or its set goes",
    async () => {
      const net = await stickyNetwork({ replicas: 3, ordinals: { start: 5 } });
      for (const name of ['db-5', 'db-6', 'db-7']) await net.member(name);
      for (const name of ['db-5', 'db-6', 'db-7']) await net.ns.delete('pods', name);
      await expectIds(net, /^hold:sticky:/, /^hold:sticky:/, /^hold:sticky:/);
      await judged(net);
      expect((await net.member('db-6')).ips).toEqual(['10.20.0.2']);

      await net.ns.patch('statefulsets', 'db', { spec: { replicas: 2 } });
      await expectHeld(net, [
        ['1', '2'],
        ['10.20.0.1', '10.20.0.2'],
      ]);
      await net.ns.patch('statefulsets', 'db', { spec: { ordinals: { start: 6 } } });
      await expectHeld(net, [['2'], ['10.20.0.2']]);
      await net.ns.delete('statefulsets', 'db');
      await net.ns.delete('pods', 'db-6');
      await expectHeld(net, EMPTY);
    },
  );

  test.concurrent("a claim's address outlives its pods, and the claim while a pod uses it", async () => {
    const net = await claimNetwork();
    const first = await net.launcher('source');
    await net.ns.delete('pods', 'source');
    await judged(net);
    expect((await net.launcher('target')).ips).toEqual(first.ips);
    await net.ns.delete('ipamclaims', 'vm');
    await judged(net);
    await expectHeld(net, ONE);
    await net.ns.setPodStatus('target', { phase: 'Succeeded' });
    await expectHeld(net, EMPTY);
  });

  test.concurrent(
    'Retain, set just before the deletion, keeps the address for a new claim, whose own policy then counts',
    async () => {
      const net = await claimNetwork();
      const { ips } = await net.launcher('old');
      await net.ns.delete('pods', 'old');
      await net.ns.patch('ipamclaims', 'vm', { metadata: { annotations: { [POLICY]: 'Retain' } } });
      await net.ns.delete('ipamclaims', 'vm');
      await expectIds(net, /^hold:retain:test:/);
      await judged(net);
      expect((await net.run('other')).ips).toEqual(['10.20.0.2']);

      await net.createClaim();
      expect((await net.launcher('restored')).ips).toEqual(ips);
      await net.ns.delete('pods', 'restored');
      await net.ns.delete('ipamclaims', 'vm');
      await expectHeld(net, [['2'], ['10.20.0.2']]);
    },
  );

  test.concurrent('a claim that loses Retain just before its deletion frees its address', async () => {
    const net = await claimNetwork({ [POLICY]: 'Retain' });
    await net.launcher('p');
    await net.ns.delete('pods', 'p');
    await net.ns.patch('ipamclaims', 'vm', { metadata: { annotations: { [POLICY]: null } } });
    await net.ns.delete('ipamclaims', 'vm');
    await expectHeld(net, EMPTY);
  });
});

describe('while sweeping', () => {
  beforeAll(async () => void (operator = await start('500ms')));

  test.concurrent.each([
    ['reservation', ({ method }) => method === 'DELETE'],
    ['entry', ({ method, url }) => method === 'PATCH' && url.endsWith(`/ippools/${POOL}`)],
  ])(
    'a scale-down that is about to remove the %s does not free what the restarted pod has taken',
    async (_, matches) => {
      const net = await stickyNetwork({ replicas: 1 });
      const old = await net.member('db-0');
      await net.ns.delete('pods', 'db-0', { gracePeriodSeconds: 30 });
      await net.detach(old);
      await net.ns.delete('pods', 'db-0');
      const gate = hooks.hold(net, matches);
      await net.ns.patch('statefulsets', 'db', { spec: { replicas: 0 } });
      await gate.reached;
      expect((await net.member('db-0')).ips).toEqual(old.ips);
      gate.open();
      await afterSweep(operator);
      expect(await net.held()).toEqual(ONE);
      await expectIds(net, /^[0-9a-f]{64}$/);
    },
  );

  test.concurrent('of pods that ask for one address at once, one gets it and keeps it', async () => {
    const net = await network();
    const pods = await Promise.all(['a', 'b', 'c'].map((name) => net.ns.createPod(name)));
    const calls = await Promise.all(
      pods.map((pod) => net.call('ADD', '', { pod, args: { IP: '10.20.0.50' } })),
    );
    const winners = pods.filter((_, index) => calls[index].exitCode === 0);
    expect(winners).toHaveLength(1);
    await afterSweep(operator);
    expect(await net.held()).toEqual([['50'], ['10.20.0.50']]);
    expect(await net.entries()).toMatchObject([{ podref: `${net.ns.name}/${winners[0].metadata.name}` }]);
  });

  test.concurrent('a claim deleted during an ADD fails it, and nothing stays', async () => {
    const net = await claimNetwork();
    const pod = await net.ns.createPod('p', { annotations: net.selection });
    const gate = hooks.hold(net, ({ method, resource }) => method === 'PUT' && resource === 'ipamclaims');
    const config = net.configWith({ kubernetes: { kubeconfig: proxy.through(net.ns).kubeconfig } });
    const adding = net.call('ADD', '', { pod, config });
    await gate.reached;
    await net.ns.delete('ipamclaims', 'vm');
    gate.open();
    expect((await adding).json).toMatchObject({ code: 11, msg: expect.stringContaining('was deleted') });
    await expectHeld(net, EMPTY);
  });

  test.concurrent(
    'a terminating claim holds its address, and two pods in migration are no duplicate',
    async () => {
      const net = await claimNetwork();
      await net.define();
      await net.ns.patch('ipamclaims', 'vm', { metadata: { finalizers: ['example.com/vm'] } });
      for (const name of ['source', 'target']) await net.launcher(name);
      await afterSweep(operator);
      expect(await operator.metric('whereabouts_cleanup_findings', { kind: 'duplicate' })).toBe(0);
      for (const name of ['source', 'target']) await net.ns.delete('pods', name);
      await net.ns.delete('ipamclaims', 'vm');
      await afterSweep(operator);
      expect(await net.held()).toEqual(ONE);
      await net.ns.patch('ipamclaims', 'vm', { metadata: { finalizers: null } });
      await expectHeld(net, EMPTY);
    },
  );

  test.concurrent("a dead pod's address rests, and its records go when the rest is over", async () => {
    const [long, short] = [await network({ reuse_delay: '1h' }), await network({ reuse_delay: '1s' })];
    for (const net of [long, short]) await net.add('dead');
    await expectHeld(short, EMPTY);
    await expectIds(long, /^hold:rest:/);
    expect((await long.run('next')).ips).toEqual(['10.20.0.2']);
  });
});
