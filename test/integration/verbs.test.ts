import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { writeKubeconfig } from '../harness/index.ts';
import { directNetwork, expectNoHostFlatFile, failure, NOTHING, SILENT_SUCCESS } from './direct-network.ts';

const VERSIONS = ['0.1.0', '0.2.0', '0.3.0', '0.3.1', '0.4.0', '1.0.0', '1.1.0'];
const RANGE = '10.20.0.0/24';
const POOL = '10.20.0.0-24';
const LATEST = { outer: { cniVersion: '1.1.0' } };

const held = (...offsets) => ({
  pools: { [POOL]: offsets.map(String) },
  reservations: offsets.map((offset) => `10.20.0.${offset}`),
});

describe.concurrent('ADD and DEL', () => {
  const ipam = { range: RANGE, gateway: '10.20.0.1', ipRanges: [{ range: 'fd00::/64' }] };
  const [v4, v6] = [{ address: '10.20.0.2/24', gateway: '10.20.0.1' }, { address: 'fd00::1/64' }];
  const byFamily = { ip4: { ip: v4.address, gateway: v4.gateway }, ip6: { ip: v6.address }, dns: {} };
  const versioned = {
    ips: [
      { version: '4', ...v4 },
      { version: '6', ...v6 },
    ],
    dns: {},
  };

  test.each([
    [undefined, byFamily],
    ['0.1.0', byFamily],
    ['0.2.0', byFamily],
    ['0.3.0', versioned],
    ['0.3.1', versioned],
    ['0.4.0', versioned],
    ['1.0.0', { ips: [v4, v6] }],
    ['1.1.0', { ips: [v4, v6] }],
  ])('at cniVersion %s', async (cniVersion, result) => {
    const net = await directNetwork(ipam, { outer: { cniVersion } });
    expect((await net.call('ADD', 'a')).json).toEqual({ cniVersion: cniVersion ?? '0.1.0', ...result });
    expect((await net.stored()).reservations).toEqual(['10.20.0.2', 'fd00--1']);
    expect(await net.call('DEL', 'a', { env: { CNI_NETNS: undefined } })).toMatchObject(SILENT_SUCCESS);
    expect(await net.stored()).toEqual({ pools: { [POOL]: [], 'fd00---64': [] }, reservations: [] });
  });

  test('can be repeated, and a DEL of nothing creates nothing', async () => {
    const net = await directNetwork({ range: RANGE });
    expect(await net.call('DEL', 'b')).toMatchObject(SILENT_SUCCESS);
    expect(await net.stored()).toEqual(NOTHING);
    expect([await net.add('a'), await net.add('a')]).toEqual([['10.20.0.1/24'], ['10.20.0.1/24']]);
    expect([await net.call('DEL', 'a'), await net.call('DEL', 'a')]).toMatchObject([
      SILENT_SUCCESS,
      SILENT_SUCCESS,
    ]);
    expect(await net.stored()).toEqual(held());
  });

  test('work without a pod, for runtimes other than Kubernetes', async () => {
    const net = await directNetwork({ range: RANGE });
    expect(await net.add('', { containerId: 'c1' })).toEqual(['10.20.0.1/24']);
    expect(await net.add('', { containerId: 'c2' })).toEqual(['10.20.0.2/24']);
    await net.call('DEL', '', { containerId: 'c1' });
    expect(await net.stored()).toEqual(held(2));
  });

  test('keep odd pod and interface names as text', async () => {
    const net = await directNetwork({ range: RANGE });
    const [name, ifName] = ['a b?#%2F"~=ü', 'n"~%#,=ü'];
    expect(await net.add(name, { ifName })).toEqual(['10.20.0.1/24']);
    const { spec } = await net.ns.get('ippools', POOL);
    expect(spec.allocations['1']).toMatchObject({ podref: `${net.ns.name}/${name}`, ifname: ifName });
    await net.call('DEL', name, { ifName });
    expect(await net.stored()).toEqual(held());
  });

  test('DEL frees the address when the range or CNI_ARGS have become unusable', async () => {
    const net = await directNetwork({ range: RANGE });
    await net.add('a');
    await net.add('b');
    expect(await net.call('DEL', 'a', { config: net.configWith({ range: 'x' }) })).toMatchObject(
      SILENT_SUCCESS,
    );
    expect(await net.call('DEL', 'b', { args: 'oops' })).toMatchObject(SILENT_SUCCESS);
    expect(await net.stored()).toEqual(held());
  });

  test('DEL succeeds when its input is not JSON', async () => {
    expectNoHostFlatFile();
    const net = await directNetwork({});
    expect(await net.call('DEL', 'a', { config: '{' })).toMatchObject(SILENT_SUCCESS);
  });
});

describe.concurrent('CHECK', () => {
  test.each(['0.4.0', '1.0.0', '1.1.0'])('at %s passes between ADD and DEL only', async (cniVersion) => {
    const net = await directNetwork({ range: RANGE }, { outer: { cniVersion } });
    const config = net.configWith({}, { prevResult: (await net.call('ADD', 'a')).json });
    expect(await net.call('CHECK', 'a', { config })).toMatchObject(SILENT_SUCCESS);
    await net.call('DEL', 'a');
    expect(await net.call('CHECK', 'a', { config })).toMatchObject({
      exitCode: 1,
      json: { cniVersion, code: 7, msg: expect.stringContaining('has no entry') },
    });
  });

  test('tolerates addresses that other plugins added, but not the loss of its own', async () => {
    const net = await directNetwork({ range: RANGE });
    await net.add('a');
    const check = (...addresses) =>
      net.call('CHECK', 'a', {
        config: net.configWith({}, { prevResult: { ips: addresses.map((address) => ({ address })) } }),
      });
    expect(await check('192.0.2.9/24', '10.20.0.1/24')).toMatchObject(SILENT_SUCCESS);
    expect(await check('192.0.2.9/24')).toMatchObject({
      exitCode: 1,
      json: { msg: expect.stringContaining('10.20.0.1') },
    });
  });
});

describe.concurrent('STATUS', () => {
  test('answers 50 while the range is full, and writes nothing', async () => {
    const net = await directNetwork({ range: '10.20.0.7/32' }, LATEST);
    expect(await net.call('STATUS')).toMatchObject(SILENT_SUCCESS);
    expect(await net.stored()).toEqual(NOTHING);
    await net.add('a');
    expect(await net.call('STATUS')).toMatchObject(failure(50, '10.20.0.7'));
    await net.call('DEL', 'a');
    expect(await net.call('STATUS')).toMatchObject(SILENT_SUCCESS);
  });

  test('answers 50 when the API server refuses the credentials', async () => {
    const net = await directNetwork({ range: RANGE }, LATEST);
    const kubeconfig = writeKubeconfig({ ...net.ns.access, token: 'expired' });
    const config = net.configWith({ kubernetes: { kubeconfig } });
    expect(await net.call('STATUS', '', { config })).toMatchObject({ exitCode: 1, json: { code: 50 } });
  });
});

describe.concurrent('GC', () => {
  const keeping = (net, list, outer = {}) => ({
    config: net.configWith({}, { 'cni.dev/valid-attachments': list, ...outer }),
  });

  test('frees the attachments of this network that are not listed', async () => {
    const net = await directNetwork({ range: RANGE }, LATEST);
    await net.add('a', { containerId: 'c1' });
    await net.add('a', { containerId: 'c1', ifName: 'net2' });
    await net.add('b', { containerId: 'c2', config: net.configWith({}, { name: 'other' }) });
    const call = keeping(net, [{ containerID: 'c1', ifname: 'net1' }]);
    expect(await net.call('GC', '', call)).toMatchObject(SILENT_SUCCESS);
    expect(await net.stored()).toEqual(held(1, 3));
  });

  test('frees nothing without a list, or with a malformed one', async () => {
    const net = await directNetwork({ range: RANGE }, LATEST);
    await net.add('a');
    expect(await net.call('GC')).toMatchObject(SILENT_SUCCESS);
    expect(await net.call('GC', '', keeping(net, null))).toMatchObject(SILENT_SUCCESS);
    expect(await net.call('GC', '', keeping(net, [{ ifname: 'net1' }]))).toMatchObject(
      failure(7, 'containerID'),
    );
    expect(await net.stored()).toEqual(held(1));
  });
});

test.concurrent('VERSION echoes each version, and a run by hand prints them on stderr', async () => {
  const net = await directNetwork({});
  for (const cniVersion of VERSIONS) {
    const { json } = await net.call('VERSION', '', { config: { cniVersion } });
    expect(json).toEqual({ cniVersion, supportedVersions: VERSIONS });
  }
  expect(await net.call('', '', { config: '' })).toMatchObject({
    ...SILENT_SUCCESS,
    stderr: expect.stringContaining(VERSIONS.join(', ')),
  });
});

describe.concurrent('bad input gets one error object and no write', () => {
  const second = { ipRanges: [{ range: '10.30.0.0/24' }] };

  test.each([
    ['an unknown version', { outer: { cniVersion: '2.0.0' } }, 1, '"2.0.0"'],
    ['CHECK before 0.4.0', { command: 'CHECK', outer: { cniVersion: '0.3.1' } }, 1, '0.4.0'],
    ['STATUS before 1.1.0', { command: 'STATUS' }, 1, '1.1.0'],
    ['GC before 1.1.0', { command: 'GC' }, 1, '1.1.0'],
    ['an unknown command', { command: 'PUT' }, 4, '"PUT"'],
    ['no network namespace', { call: { env: { CNI_NETNS: undefined } } }, 4, 'CNI_NETNS'],
    ['a bad container ID', { call: { containerId: 'hold:a' } }, 4, 'CNI_CONTAINERID'],
    ['a bad interface name', { call: { ifName: 'a/b' } }, 4, 'CNI_IFNAME'],
    ['a bad address in CNI_ARGS', { call: { args: 'IP=10.20.0' } }, 4, '"10.20.0"'],
    ['text that is not JSON', { call: { config: '{"name":' } }, 6, 'not JSON'],
    ['a flat file that is not JSON', { flatText: '{' }, 6, 'whereabouts.conf'],
    ['no kubeconfig', { flatText: '{}' }, 7, 'kubeconfig'],
    ['an oversized config', { outer: { comment: 'x'.repeat(2 ** 20) } }, 7, 'limit'],
    ['no name', { outer: { name: undefined } }, 7, 'name'],
    ['no range', { ipam: { range: undefined } }, 7, 'add a range'],
    ['a mistyped bound', { ipam: { range_end: '10.2000.0.9' } }, 7, 'range_end "10.2000.0.9"'],
    ['a bad second range', { ipam: { ipRanges: [{ range: '10.30.0.0' }] } }, 7, 'ipRanges[0].range'],
    ['a static address without a prefix', { call: { args: 'IP=192.0.2.9' } }, 7, 'prefix'],
    ['two IPv4 ranges at 0.2.0', { ipam: second, outer: { cniVersion: '0.2.0' } }, 7, 'only one IPv4'],
    [
      'a second IPv4 address at 0.2.0',
      { call: { args: 'IP=192.0.2.9/24' }, outer: { cniVersion: '0.2.0' } },
      7,
      'only one IPv4',
    ],
  ])('%s', async (_, { command = 'ADD', ipam, outer, call, flatText }, code, words) => {
    const net = await directNetwork({ range: RANGE, log_level: 'debug', ...ipam }, { outer });
    if (flatText) writeFileSync(net.flatFile, flatText);
    expect(await net.call(command, 'a', call)).toMatchObject(failure(code, words));
    expect(await net.stored()).toEqual(NOTHING);
  });
});
