import { describe, expect, test } from 'vitest';
import { RESERVATIONS } from '../harness/index.ts';
import { ROUTES } from './own-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(2);
const range = '10.20.0.0/24';
const POOL = '10.20.0.0-24';
const numbers = (count) => Array.from({ length: count }, (_, index) => index + 1);

describe.concurrent.each(ROUTES)('%s', (_, binary) => {
  // Each direct call is a Node.js process. The stress run has them by the thousand.
  const crowd = numbers(binary === 'binary' ? 100 : 16);

  test(`${crowd.length} ADDs at once get as many addresses, and their DELs leave nothing`, async () => {
    const net = network(binary, { range });
    const given = await Promise.all(crowd.map((n) => net.add(`p${n}`, { node: n })));
    expect(given.flat().sort()).toEqual(crowd.map((n) => `10.20.0.${n}/24`).sort());
    expect(await net.counts()).toEqual([crowd.length, crowd.length]);
    await Promise.all(crowd.map((n) => net.del(`p${n}`, { node: n })));
    expect(await net.counts()).toEqual([0, 0]);
  });

  test("a pod's two interfaces get two addresses, and a DEL frees only its own", async () => {
    const net = network(binary, { range });
    expect(await net.add('p')).toEqual(['10.20.0.1/24']);
    expect(await net.add('p', { ifName: 'net2' })).toEqual(['10.20.0.2/24']);
    await net.del('p', { ifName: 'net2' });
    expect(await net.stored()).toEqual({ pools: { [POOL]: ['1'] }, reservations: ['10.20.0.1'] });
  });

  test('a pod on two overlapping ranges gets two addresses, from two networks or from one', async () => {
    const net = network(binary, { range });
    const narrow = { range: '10.20.0.0/25' };
    expect(await net.add('p')).toEqual(['10.20.0.1/24']);
    expect(await net.add('p', { ifName: 'net2', ipam: narrow })).toEqual(['10.20.0.2/25']);
    const both = { range, ipRanges: [narrow] };
    expect(await net.add('q', { ipam: both })).toEqual(['10.20.0.3/24', '10.20.0.4/25']);
    expect(await net.counts()).toEqual([4, 4]);
  });

  describe('when another writer creates the reservation first', () => {
    function raced(ipam) {
      const net = network(binary, ipam);
      const race = { net, theirs: undefined };
      net.hook = async ({ method, resource }) => {
        if (method === 'POST' && resource === RESERVATIONS)
          race.theirs ??= await net.reserve('10.20.0.1', 'other/rival');
      };
      return race;
    }

    test('ADD takes the next address, and DEL leaves theirs', async () => {
      const race = raced({ range });
      expect(await race.net.add('p')).toEqual(['10.20.0.2/24']);
      expect((await race.net.stored()).pools).toEqual({ [POOL]: ['2'] });
      await race.net.del('p');
      expect(await race.net.counts()).toEqual([0, 1]);
      expect(await race.net.ns.get(RESERVATIONS, race.theirs.metadata.name)).toEqual(race.theirs);
    });

    test('and the ADD then fails, its rollback and its DEL leave theirs', async () => {
      const race = raced({ range, ipRanges: [{ range: '10.21.0.1/32' }] });
      // The second range fills up during the call. One that is full before is refused without a write.
      const createTheirs = race.net.hook;
      race.net.hook = async (request) => {
        if (request.method === 'POST' && request.resource === RESERVATIONS && !race.theirs)
          await race.net.createPool('10.21.0.1/32', { 0: { id: 'c', podref: 'other/tenant' } });
        return createTheirs(request);
      };
      expect(await race.net.add('p')).toContain('Could not allocate IP in range');
      const left = { pools: { [POOL]: [], '10.21.0.1-32': ['0'] }, reservations: ['10.20.0.1'] };
      expect(await race.net.stored()).toEqual(left);
      await race.net.del('p');
      expect(await race.net.ns.get(RESERVATIONS, race.theirs.metadata.name)).toEqual(race.theirs);
    });
  });

  test('150 addresses that an overlapping pool holds are skipped in a few requests', async () => {
    const net = network(binary, { range });
    await Promise.all(numbers(150).map((n) => net.reserve(`10.20.0.${n}`, `other/p${n}`)));
    expect(await net.add('p')).toEqual(['10.20.0.151/24']);
    expect(net.requests.length).toBeLessThan(25);
    expect((await net.stored()).pools).toEqual({ [POOL]: ['151'] });
  });

  test('offsets beyond 64 bits are exact', async () => {
    const net = network(binary, { range: 'fd00:1::/48', range_start: 'fd00:1:0:1::1' });
    expect(await net.add('p')).toEqual(['fd00:1:0:1::1/48']);
    expect(await net.add('q', { node: 1 })).toEqual(['fd00:1:0:1::2/48']);
    await net.del('p');
    expect((await net.stored()).pools).toEqual({ 'fd00-1---48': ['18446744073709551618'] });
  });
});
