// One pool or one call must not keep a node's agent from the others.
import { expect, test } from 'vitest';
import { eventually, networkConfig, RESERVATIONS } from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(1);
const range = '10.20.0.0/24';

test.each([
  ['PATCH', 'ippools'],
  ['POST', RESERVATIONS],
])(
  'a Retry-After for %s %s ends with its caller, for the next pod and for its own DEL',
  async (...request) => {
    const net = network('binary', { range });
    const caller = new AbortController();
    let told = false;
    net.hook = ({ method, resource }) => {
      if (method !== request[0] || resource !== request[1] || told) return undefined;
      told = true;
      return { kind: 'status', status: 429, retryAfterS: 3600 };
    };
    const killed = net.call('ADD', 'killed', { signal: caller.signal });
    await eventually(() => told);
    // The wait would end with the first call's 50 s.
    const signal = AbortSignal.timeout(40_000);
    const next = net.add('next', { signal });
    caller.abort();
    await killed;
    expect(await next).toEqual([expect.stringMatching(/^10\.20\.0\./)]);
    await net.del('killed', { signal });
    expect(await net.counts()).toEqual([1, 1]);
  },
);

test('a pool with host bits in its range gives the addresses from there on', async () => {
  const net = network('binary', { range: 'fd00:20::/64' });
  await net.ns.create('ippools', {
    metadata: { name: `${net.space}-fd00-20---64` },
    spec: { range: 'fd00:20::8000:0:0:0/64', allocations: {} },
  });
  const signal = AbortSignal.timeout(60_000);
  expect(await net.add('p', { signal })).toEqual(['fd00:20:0:0:8000::/64']);
  const below = { range: 'fd00:20::/64', range_end: 'fd00:20::7000:0:0:0' };
  expect(await net.call('ADD', 'q', { ipam: below, signal })).toMatchObject(failure(11, 'fd00:20::'));
  const config = networkConfig({ network_name: net.space, ...below }, { cniVersion: '1.1.0' });
  expect(await net.call('STATUS', 'q', { config, signal })).toMatchObject(failure(50, 'fd00:20::'));
  expect(await network('binary', { range }).add('p', { signal })).toEqual(['10.20.0.1/24']);
});

test('a DEL with many ranges frees the first before it asks about the last', async () => {
  const ipRanges = Array.from({ length: 60 }, (_, index) => ({ range: `10.30.${index}.0/24` }));
  const net = network('binary', { ipRanges });
  expect(await net.add('p')).toHaveLength(60);
  net.requests.length = 0;
  await net.del('p');
  expect(await net.counts()).toEqual([0, 0]);
  const firstFreed = net.requests.findIndex(({ method }) => method === 'PATCH');
  expect(firstFreed).toBeLessThan(net.requests.findIndex(({ name }) => name.includes('10.30.59.')));
});
