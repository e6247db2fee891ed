import { describe, expect, test } from 'vitest';
import { callPlugin, freshNamespace, installNode, networkConfig, startProxy } from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { ROUTES } from './own-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(2);
const range = '10.20.0.0/24';

describe.concurrent.each(ROUTES)('%s', (_, binary) => {
  test('with one request in seven failing, every ADD and DEL succeeds', async () => {
    const net = network(binary, { range, ipRanges: [{ range: 'fd00:20::/64' }] });
    const faults = [
      { kind: 'lost' },
      { kind: 'status', status: 500 },
      { kind: 'reset' },
      { kind: 'lost', status: 504 },
      { kind: 'status', status: 503 },
      { kind: 'status', status: 429, retryAfterS: 1 },
    ];
    // Counted from the network's own requests; no fault is found where the index has a fraction.
    net.hook = () => faults[(net.requests.length / 7) % faults.length];
    const pods = Array.from({ length: binary === 'binary' ? 60 : 10 }, (_, index) => `p${index}`);
    const given = await Promise.all(pods.map((pod, node) => net.add(pod, { node })));
    expect(given).toEqual(pods.map(() => [expect.stringMatching(/\/24$/), expect.stringMatching(/\/64$/)]));
    expect(net.requests.length).toBeGreaterThan(7 * faults.length);
    expect(new Set(given.flat()).size).toBe(2 * pods.length);
    expect(await net.counts()).toEqual([2 * pods.length, 2 * pods.length]);
    await Promise.all(pods.map((pod, node) => net.del(pod, { node })));
    expect(await net.counts()).toEqual([0, 0]);
  });

  test('a request that keeps failing is tried twelve times, and the call ends with code 11', async () => {
    const net = network(binary, { range });
    net.hook = ({ method }) => (method === 'PATCH' ? { kind: 'status', status: 500 } : undefined);
    expect(await net.call('ADD', 'p')).toMatchObject(
      failure(11, 'API server is unavailable: injected fault'),
    );
    expect(net.requests.filter(({ method }) => method === 'PATCH')).toHaveLength(12);
  });

  test('a request that gets no answer is sent again', async () => {
    const net = network(binary, { range });
    net.hook = ({ method }) => {
      if (method !== 'PATCH') return undefined;
      net.hook = undefined;
      return { kind: 'stall' };
    };
    expect(await net.add('p')).toEqual(['10.20.0.1/24']);
  });

  test('refused credentials fail at the first request, with the remedy', async () => {
    const net = network(binary, { range });
    net.hook = () => ({ kind: 'status', status: 401 });
    expect(await net.call('ADD', 'p')).toMatchObject(failure(11, 'refused the credentials: check that'));
    expect(net.requests).toHaveLength(1);
  });
});

test.concurrent('a verb that RBAC refuses is tried once, and the error names it and the remedy', async () => {
  const ns = await freshNamespace();
  const rule = { apiGroups: ['whereabouts.cni.cncf.io'], resources: ['*'], verbs: ['get', 'create'] };
  const account = await ns.createServiceAccount({ rules: [rule] });
  let patches = 0;
  await using proxy = await startProxy(ns.access, {
    hook: ({ method }) => void (method === 'PATCH' && patches++),
  });
  await using node = await installNode(proxy.through(ns), { account });
  for (const [name, binary] of ROUTES) {
    patches = 0;
    const reply = await callPlugin(node[binary], { config: networkConfig({ range }), pod: binary });
    expect(reply, name).toMatchObject(failure(11, 'cannot patch resource "ippools"'));
    expect(reply.json.msg).toContain('grant this account that permission (RBAC)');
    expect(patches).toBe(1);
  }
});
