import { describe, expect, test } from 'vitest';
import { type Fault, RESERVATIONS } from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { addressesOf, ROUTES } from './own-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(1);
const range = '10.20.0.0/24';
const DUAL = { range, ipRanges: [{ range: 'fd00:20::/64' }] };
const FIRST = ['10.20.0.1/24', 'fd00:20::1/64'];
const BOTH = {
  pools: { '10.20.0.0-24': ['1'], 'fd00-20---64': ['1'] },
  reservations: ['10.20.0.1', 'fd00-20--1'],
};

describe.concurrent.each(ROUTES)('%s', (_, binary) => {
  describe('whichever request of an ADD or DEL', () => {
    /** Runs `steps` with the first request of a call broken, then with the second, and so on past the last. */
    async function breakEach(fault: Fault, steps) {
      for (let position = 0, reached = true; reached; position++) {
        const net = network(binary, DUAL);
        reached = false;
        await steps(net, async (command) => {
          let seen = 0;
          net.hook = () => (seen++ === position ? fault : undefined);
          const reply = await net.call(command, 'p');
          net.hook = undefined;
          reached ||= seen > position;
          return reply;
        });
        expect(reached || position > 4, 'the calls went through the proxy').toBe(true);
      }
    }

    test.each([
      ['fails', { kind: 'status', status: 500 }],
      ['loses its reply', { kind: 'lost' }],
    ])('%s, the call succeeds with every record right', (_, fault) =>
      breakEach(fault, async (net, broken) => {
        expect(addressesOf(await broken('ADD'))).toEqual(FIRST);
        expect(await net.stored()).toEqual(BOTH);
        expect((await broken('DEL')).exitCode).toBe(0);
        expect(await net.counts()).toEqual([0, 0]);
      }),
    );

    test('is rejected for good, a success has every record and a failed ADD leaves none', () =>
      breakEach({ kind: 'status', status: 400 }, async (net, broken) => {
        const added = await broken('ADD');
        expect(await net.counts()).toEqual(added.exitCode === 0 ? [2, 2] : [0, 0]);
        if (added.exitCode !== 0) expect(await net.add('p')).toEqual(FIRST);
        if ((await broken('DEL')).exitCode !== 0) await net.del('p');
        expect(await net.counts()).toEqual([0, 0]);
      }));
  });

  describe('with the second of two pools full', () => {
    const full = { ipam: { range, ipRanges: [{ range: 'fd00:21::1/128' }] } };
    const fill = (net) => net.createPool('fd00:21::1/128', { 0: { id: 'c', podref: 'other/tenant' } });

    test('an ADD leaves nothing', async () => {
      const net = network(binary, full.ipam);
      await fill(net);
      expect(await net.call('ADD', 'p')).toMatchObject(failure(11, 'Could not allocate IP in range'));
      expect(await net.counts()).toEqual([1, 0]);
    });

    test('the repeat of a good ADD keeps what that one was given', async () => {
      const net = network(binary, { range });
      await fill(net);
      await net.add('p');
      const before = await net.stored();
      expect(await net.call('ADD', 'p', full)).toMatchObject(failure(11, 'Could not allocate IP in range'));
      expect(await net.stored()).toEqual(before);
    });
  });

  test('a repeated ADD makes the reservation that is missing', async () => {
    const net = network(binary, DUAL);
    await net.add('p');
    await net.ns.delete(RESERVATIONS, `${net.space}-fd00-20--1`);
    expect(await net.add('p')).toEqual(FIRST);
    expect(await net.stored()).toEqual(BOTH);
  });

  test('a DEL during an outage gives up with code 11, and the next one frees the addresses', async () => {
    const net = network(binary, DUAL);
    await net.add('p');
    net.hook = () => ({ kind: 'status', status: 503 });
    expect(await net.call('DEL', 'p')).toMatchObject(failure(11, 'unavailable'));
    net.hook = undefined;
    expect(await net.stored()).toEqual(BOTH);
    await net.del('p');
    expect(await net.counts()).toEqual([0, 0]);
  });

  test('DEL frees the rest when the IPv4 entry was removed by hand', async () => {
    const net = network(binary, DUAL);
    await net.add('p');
    await net.ns.patch('ippools', `${net.space}-10.20.0.0-24`, { spec: { allocations: { 1: null } } });
    await net.del('p');
    expect(await net.counts()).toEqual([0, 0]);
  });

  test('the DELs after an ADD on a full pool succeed and free nothing, and a DEL creates no pool', async () => {
    const net = network(binary, { range: '10.20.0.1/32' });
    await net.add('tenant');
    expect(await net.add('p')).toContain('Could not allocate IP in range');
    await net.del('p');
    await net.del('p');
    await net.del('p', { ipam: { range: '10.21.0.0/24' } });
    expect(await net.stored()).toEqual({ pools: { '10.20.0.1-32': ['0'] }, reservations: ['10.20.0.1'] });
  });

  test("a killed ADD's pool write that arrives after the DEL allocates nothing", async () => {
    const net = network(binary, { range });
    const [held, arrival] = [Promise.withResolvers(), Promise.withResolvers()];
    net.hook = async (request) => {
      if (request.method !== 'PATCH') return;
      net.hook = undefined;
      held.resolve(request);
      await arrival.promise;
      return { kind: 'reset' };
    };
    const runtime = new AbortController();
    const adding = net.call('ADD', 'p', { signal: runtime.signal });
    const { url, body } = await held.promise;
    runtime.abort();
    expect((await adding).exitCode).toBeNull();
    await net.del('p');
    arrival.resolve();

    const headers = { 'content-type': 'application/merge-patch+json' };
    expect((await net.ns.request('PATCH', url, JSON.parse(body), headers)).status).toBe(409);
    expect(await net.counts()).toEqual([0, 0]);
  });

  test("DEL frees the old address after the network's range and name were edited", async () => {
    const net = network(binary, { range });
    await net.add('p');
    await net.del('p', { ipam: { range: '10.21.0.0/24', network_name: `${net.space}-new` } });
    expect(await net.stored()).toEqual({ pools: { '10.20.0.0-24': [] }, reservations: [] });
  });
});
