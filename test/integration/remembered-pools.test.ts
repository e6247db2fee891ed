// A restored etcd gives out its versions again, so one that an agent remembers may come to name other content.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { installNode, startControlPlane, startProxy } from '../harness/index.ts';
import { ownNetwork } from './own-network.ts';

let controlPlane;
beforeAll(async () => {
  controlPlane = await startControlPlane();
});
afterAll(() => controlPlane.stop());

/** Node 0 gives an address after a snapshot, and remembers the pool's version. Only that node is behind the proxy. */
async function rememberedVersion() {
  const ns = await controlPlane.cluster.createNamespace();
  const proxy = await startProxy(ns.access);
  const nodes = await Promise.all([installNode(proxy.through(ns)), installNode(ns, { agent: false })]);
  const plugins = nodes.map(({ binary }) => binary);
  const net = ownNetwork(ns, plugins, { range: '10.20.0.0/24', enable_overlapping_ranges: false });
  const name = `${net.space}-10.20.0.0-24`;
  let touches = 0;
  const touch = async () => {
    const pool = await ns.patch('ippools', name, { metadata: { labels: { touch: `${++touches}` } } });
    return Number(pool.metadata.resourceVersion);
  };

  await net.add('before', { node: 1 });
  const snapshot = await controlPlane.snapshot();
  // Room for what an API server writes when it starts.
  while (touches < 60) await touch();
  await net.add('lost');
  const version = Number((await ns.get('ippools', name)).metadata.resourceVersion);

  /** Node 1 takes .2 and .3, and the pool gets that version again, unless the server's own lease happens to. */
  async function restoreAndReuse(options) {
    await controlPlane.restore(snapshot, options);
    for (const pod of ['second', 'third']) await net.add(pod, { node: 1 });
    expect(await touch()).toBeLessThan(version);
    while ((await touch()) < version);
  }
  return { net, proxy, restoreAndReuse, [Symbol.asyncDispose]: () => proxy.stop() };
}

test('after a restore under a running API server, an agent does not write from the version it remembers', async () => {
  await using scene = await rememberedVersion();
  await scene.restoreAndReuse({ keepApiServer: true });
  expect(await scene.net.add('next')).toEqual(['10.20.0.4/24']);
});

test('a write that fails before a restore is decided again after it', async () => {
  await using scene = await rememberedVersion();
  let restored;
  scene.proxy.hook = async ({ method, resource }) => {
    if (resource !== 'ippools') return undefined;
    if (restored || method !== 'PATCH') return restored;
    restored = scene.restoreAndReuse({});
    return { kind: 'reset' };
  };
  // A call that a slow restore outlasts is repeated, as by a runtime.
  await scene.net.add('next');
  await restored;
  expect(await scene.net.add('next')).toEqual(['10.20.0.4/24']);
});
