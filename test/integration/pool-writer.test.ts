// The writer inside this process, where a test can stop its clock and see what it keeps.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { parseCidr } from '../../lib/address/cidr.ts';
import { Api } from '../../lib/kube/api.ts';
import { readKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { leanTransport } from '../../lib/kube/lean-transport.ts';
import { systemClock } from '../../lib/kube/transport.ts';
import { IPPoolClient } from '../../lib/store/ippool/client.ts';
import { poolRef } from '../../lib/store/pool.ts';
import { eventually, freshNamespace, startProxy } from '../harness/index.ts';

const subnet = parseCidr('10.20.0.0/16');
const pool = poolRef({ networkName: '', subnet, reservations: false });
/** Nothing grows old, and nothing is forgotten. */
const stoppedClock = {
  ...systemClock,
  now: () => 0,
  sleep: () => new Promise(() => {}),
};

async function writer(clock) {
  const ns = await freshNamespace();
  const methods = [];
  const proxy = await startProxy(ns.access, { hook: ({ method }) => void methods.push(method) });
  onTestFinished(() => proxy.stop());
  const { access } = await readKubeconfig(proxy.through(ns).kubeconfig);
  const store = IPPoolClient.open(new Api(leanTransport(access), clock), ns.name, { remember: true });
  const put = (draft) =>
    draft.put(
      { family: 4, value: subnet.value + BigInt(draft.entries.size + 1) },
      { id: 'c', podref: 'a/p' },
    );
  const requestsOf = async (decide = put) => {
    methods.length = 0;
    await store.changePool(pool, decide, { allocates: true });
    return methods.join(' ');
  };
  return { ns, proxy, store, put, requestsOf };
}

test('a pool is written from memory until a connection breaks, and is then read whole', async () => {
  const { proxy, store, put, requestsOf } = await writer(stoppedClock);
  // Large enough for its version alone to be asked for.
  await requestsOf((draft) => Array.from({ length: 600 }, () => put(draft)));
  expect(await requestsOf()).toBe('PATCH');
  const storedPool = () => store.changePool(pool, (draft) => draft.stored, { onlyReads: true });
  const remembered = await storedPool();
  expect((await storedPool()) === remembered).toBe(true);

  const { interruptions } = store.api;
  proxy.dropConnections();
  await eventually(() => store.api.interruptions !== interruptions);
  let base;
  expect(await requestsOf((draft) => ((base = draft.stored), put(draft)))).toBe('GET PATCH');
  expect(base === remembered).toBe(false);
});

test('a pool that is no longer used is forgotten', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const { store, requestsOf } = await writer(systemClock);
  await requestsOf();
  const kept = await store.changePool(pool, (draft) => new WeakRef(draft.stored));
  await eventually(() => (collectGarbage(), kept.deref() === undefined));
  expect(await requestsOf()).toBe('GET PATCH');
});

test.each(['GET', 'PATCH'])("a failing %s is tried as often as the caller's budget says", async (failing) => {
  const { proxy, store, put } = await writer(systemClock);
  let tries = 0;
  proxy.hook = ({ method }) => (method === failing && ++tries ? { kind: 'status', status: 500 } : undefined);
  const hurried = store.within({ deadlineMs: Date.now() + 60_000, attempts: 2 });
  await expect(hurried.changePool(pool, put, { allocates: true })).rejects.toThrow('injected fault');
  expect(tries).toBe(2);
});

test('a write that may still arrive is made to fail before its job is answered otherwise', async () => {
  const { ns, proxy, store, put, requestsOf } = await writer(systemClock);
  await requestsOf();
  let late;
  proxy.hook = (request) => {
    if (request.method !== 'PATCH' || late) return undefined;
    late = request;
    return { kind: 'reset' };
  };
  await store.changePool(pool, (draft) => late ?? put(draft));
  await expect(ns.patch('ippools', pool.name, JSON.parse(late.body))).rejects.toMatchObject({ status: 409 });
});
