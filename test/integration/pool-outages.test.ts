// One pool or one call must not keep a node's agent from the others.
import { expect, test } from 'vitest';
import { eventually } from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(1);
const range = '10.20.0.0/24';

test('an hour of Retry-After ends with its caller, for the next pod and for its own DEL', async () => {
  const net = network('binary', { range });
  const caller = new AbortController();
  let told = false;
  net.hook = ({ method }) => {
    if (method !== 'PATCH' || told) return undefined;
    told = true;
    return { kind: 'status', status: 429, retryAfterS: 3600 };
  };
  const killed = net.call('ADD', 'killed', { signal: caller.signal });
  await eventually(() => told);
  // The wait would end with the first call's 50 s.
  const next = net.add('next', { signal: AbortSignal.timeout(40_000) });
  caller.abort();
  await killed;
  expect(await next).toEqual(['10.20.0.1/24']);
  await net.del('killed');
  expect(await net.counts()).toEqual([1, 1]);
});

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
  expect(await network('binary', { range }).add('p', { signal })).toEqual(['10.20.0.1/24']);
});
