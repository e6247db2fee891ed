// Requested addresses that no range hands out, ranges that are full, and keys that are turned on late.
import { describe, expect, test } from 'vitest';
import { networkConfig } from '../harness/index.ts';
import { failure, SILENT_SUCCESS } from './direct-network.ts';
import { ROUTES } from './own-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(2);
const range = '10.20.0.0/24';
const A = { range, range_start: '10.20.0.10', range_end: '10.20.0.19' };
const B = { range, range_start: '10.20.0.100', range_end: '10.20.0.199' };
const REQUEST = { args: { IP: '10.20.0.100/24' } };

describe.concurrent.each(ROUTES)('%s', (_, binary) => {
  describe.each([
    ['outside the bounds', A],
    ['that is excluded', { range, range_start: '10.20.0.10', exclude: ['10.20.0.100/32'] }],
  ])('a requested address %s', (_, ipam) => {
    test('is refused while a pod of another network has it', async () => {
      const net = network(binary, ipam);
      expect(await net.add('first', { ipam: B, node: 1 })).toEqual(['10.20.0.100/24']);
      expect(await net.call('ADD', 'second', REQUEST)).toMatchObject(failure(11, '/first'));
      expect(await net.counts()).toEqual([1, 1]);
    });

    test('comes in addition, has one owner, and goes with its DEL', async () => {
      const net = network(binary, ipam);
      expect(await net.add('first', REQUEST)).toEqual(['10.20.0.10/24', '10.20.0.100/24']);
      expect(await net.call('ADD', 'rival', { ...REQUEST, node: 1 })).toMatchObject(failure(11, '/first'));
      expect(await net.add('second', { ipam: B, node: 1 })).toEqual(['10.20.0.101/24']);
      await net.del('first');
      expect((await net.stored()).reservations).toEqual(['10.20.0.101']);
    });

    test('is not recorded if it is shared on purpose', async () => {
      const net = network(binary, { ...ipam, shared_addresses: ['10.20.0.100'] });
      for (const pod of ['p', 'q']) expect(await net.add(pod, REQUEST)).toContain('10.20.0.100/24');
      expect((await net.stored()).reservations).toEqual(['10.20.0.10', '10.20.0.11']);
    });
  });

  test("the config's own addresses stay unrecorded", async () => {
    const net = network(binary, { ...A, addresses: [{ address: '10.20.0.100/24' }] });
    for (const pod of ['p', 'q']) expect(await net.add(pod)).toContain('10.20.0.100/24');
    expect(await net.counts()).toEqual([2, 2]);
  });

  const ONE = { range, range_end: '10.20.0.1' };
  test.each([
    ['alone', ONE],
    ['beside an IPv6 range', { ipRanges: [{ range: 'fd00:20::/64' }, ONE] }],
    ['after another range', { ipRanges: [{ range: '10.21.0.0/24' }, ONE] }],
  ])('a refused ADD and its DEL write nothing when a range is full, %s', async (_, ipam) => {
    const net = network(binary, ipam);
    await net.add('holder');
    net.requests.length = 0;
    for (const node of [0, 1]) {
      expect(await net.call('ADD', 'late', { node })).toMatchObject(failure(11, 'no address is free'));
      await net.del('late', { node });
    }
    expect(net.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  });

  test('STATUS passes on a full range if the network asks for that', async () => {
    const net = network(binary, ONE);
    const status = (more) =>
      net.call('STATUS', 'none', {
        config: networkConfig({ network_name: net.space, ...ONE, ...more }, { cniVersion: '1.1.0' }),
      });
    await net.add('holder');
    expect(await status({})).toMatchObject(failure(50, 'no address is free'));
    expect(await status({ fail_status_when_full: false })).toMatchObject(SILENT_SUCCESS);
  });

  test('a DEL keeps the address of a StatefulSet whose network has become sticky since its ADD', async () => {
    const net = network(binary, { range });
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: net.space, uid: 'set' }];
    const create = (ordinal) =>
      net.ns.createPod(`${net.space}-${ordinal}`, { metadata: { ownerReferences } });
    const sticky = { ipam: { range, sticky: true } };
    const pods = [await create(0), await create(1)];
    for (const pod of pods) await net.add(pod);
    for (const pod of pods) {
      await net.del(pod, sticky);
      await net.ns.delete('pods', pod.metadata.name);
    }
    expect(await net.add(await create(1), sticky)).toEqual(['10.20.0.2/24']);
    expect(await net.add(await create(0), sticky)).toEqual(['10.20.0.1/24']);
  });
});
