import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { containerIdOf, networkConfig, RESERVATIONS, scratchDir } from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { addressesOf, ROUTES } from './own-network.ts';
import { proxiedFleet } from './proxied-fleet.ts';

const network = proxiedFleet(1);
const range = '10.20.0.0/24';

describe.concurrent.each(ROUTES)('%s', (_, binary) => {
  describe("a pool near etcd's limit for one object", () => {
    /** Few and long entries weigh as much as many short ones, and the server handles them much faster. */
    async function poolOf(kilobytes) {
      const net = network(binary, { range });
      const entry = (n) => ({
        id: containerIdOf(`c${n}`),
        podref: `a/${'p'.repeat(kilobytes * 10)}`,
        ifname: 'net1',
      });
      const entries = Array.from({ length: 100 }, (_, index) => [index + 1, entry(index + 1)]);
      await net.createPool(range, Object.fromEntries(entries));
      return net;
    }

    test('warns while ADD still works', async () => {
      const reply = await (await poolOf(1300)).call('ADD', 'p');
      expect(addressesOf(reply)).toEqual(['10.20.0.101/24']);
      expect(reply.stderr).toMatch(/nearing etcd's limit.*node_slice_size/);
    });

    test('refuses ADD at the limit, and a DEL makes room', async () => {
      const net = await poolOf(1500);
      expect((await net.call('ADD', 'p')).json).toMatchObject({
        code: 11,
        msg: expect.stringMatching(/at etcd's limit.*node_slice_size/),
      });
      await net.del('any', { containerId: containerIdOf('c7') });
      expect(await net.add('p')).toEqual(['10.20.0.7/24']);
    });

    test('says the same where the server has a lower limit', async () => {
      const net = network(binary, { range });
      net.hook = ({ method }) => (method === 'PATCH' ? { kind: 'status', status: 413 } : undefined);
      expect(await net.call('ADD', 'p')).toMatchObject(failure(11, 'node_slice_size'));
    });
  });

  test('malformed entries are kept, count as taken and are reported, and the rest of the pool works', async () => {
    const net = network(binary, { range });
    const entry = { id: 'c', podref: 'a/b' };
    const allocations = { 1: entry, '01': entry, ' 2': entry, 3: { id: '' }, 999: entry, 'a/b~c': entry };
    const { metadata } = await net.createPool(range, allocations);
    const reply = await net.call('ADD', 'p');
    expect(addressesOf(reply)).toEqual(['10.20.0.4/24']);
    for (const key of ['01', '999', 'a/b~c']) expect(reply.stderr).toContain(`entry "${key}" of pool`);
    await net.del('p');
    expect((await net.ns.get('ippools', metadata.name)).spec.allocations).toEqual(allocations);
  });

  test('a pool whose range is not the one in its name is left alone, with code 7', async () => {
    const net = network(binary, { range });
    const metadata = { name: `${net.space}-10.20.0.0-24` };
    const pool = await net.ns.create('ippools', { metadata, spec: { range: 'nonsense', allocations: {} } });
    expect(await net.call('ADD', 'p')).toMatchObject(failure(7, 'repair the pool'));
    await net.del('p');
    expect(await net.ns.get('ippools', metadata.name)).toEqual(pool);
  });

  test.each([
    ['URL syntax', { name: '..?watch=1#%2F', ifName: '?a=1&b#%00', suffix: '/../x?y' }],
    ['JSON and patch syntax', { name: '"},{"op":"~1\\', ifName: '"}~0\\', suffix: '"~1' }],
    ['selector and YAML syntax', { name: 'a,b!=c: [*x] #', ifName: 'a,b!=*&', suffix: ',a=b: -' }],
    ['a line break', { name: 'a\nforged line', ifName: 'net1', suffix: '\nforged line' }],
    ['built-in names', { name: '__proto__', ifName: '__proto__', containerId: 'constructor', suffix: 'Ü' }],
    ['great length', { name: 'p'.repeat(253), containerId: 'c..'.repeat(200), suffix: 'n'.repeat(300) }],
  ])('names with %s stay text', async (_, { name, ifName = 'net1', containerId = 'c1', suffix }) => {
    const net = network(binary, {});
    const logFile = join(scratchDir(), 'cni.log');
    const ipam = { range, network_name: net.space + suffix, log_level: 'debug', log_file: logFile };
    const more = {
      config: networkConfig(ipam, { name: `Net_1.${'x'.repeat(100)}` }),
      containerId: `${containerId}${net.space}`,
      ifName,
    };
    expect(await net.add(name, more)).toEqual(['10.20.0.1/24']);
    expect(await net.add(name, more)).toEqual(['10.20.0.1/24']);
    const reservation = (await net.ns.list(RESERVATIONS)).find(({ metadata }) =>
      metadata.name.includes(net.space),
    );
    expect(reservation.spec).toEqual({
      containerid: more.containerId,
      podref: `${net.space}/${name}`,
      ifname: ifName,
    });
    await net.del(name, more);
    expect(await net.counts()).toEqual([0, 0]);

    expect(net.requests.filter(({ url }) => /[?#]|\/\.\.\//.test(url))).toEqual([]);
    const lines = readFileSync(logFile, 'utf8').trimEnd().split('\n');
    expect(lines.filter((line) => !/^\d{4}-\S+ \[\w+\] /.test(line))).toEqual([]);
  });
});
