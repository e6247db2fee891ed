import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { RESERVATIONS, ROOT } from '../harness/index.ts';
import { directNetwork, expectNoHostFlatFile, failure, SILENT_SUCCESS } from './direct-network.ts';

const RANGE = '10.20.0.0/24';
const EXHAUSTED = { exitCode: 1, json: { msg: expect.stringContaining('Could not allocate IP in range') } };
const LAST_V6 = 'ffff:ffff:ffff:ffff:ffff:ffff:ffff';

describe.concurrent('pods get these addresses in turn, and then no more', () => {
  test.each([
    [{ range: '10.20.0.6/30' }, '10.20.0.5/30 10.20.0.6/30'],
    [{ range: '10.20.0.255-10.20.1.0/16' }, '10.20.0.255/16 10.20.1.0/16'],
    [{ range: RANGE, range_start: '10.20.0.8', range_end: '10.20.0.9' }, '10.20.0.8/24 10.20.0.9/24'],
    [{ subnet: RANGE, rangeStart: '10.20.0.8', rangeEnd: '10.20.0.8' }, '10.20.0.8/24'],
    [
      { range: '10.20.0.0/28', exclude: ['10.20.0.1/29', '10.20.0.9', '10.20.0.10-10.20.0.13'] },
      '10.20.0.8/28 10.20.0.14/28',
    ],
    [
      { range: 'fd00::/32', exclude: ['fd00::2-fd00:0:ffff:ffff:ffff:ffff:ffff:fffd'] },
      'fd00::1/32 fd00:0:ffff:ffff:ffff:ffff:ffff:fffe/32',
    ],
    [{ range: RANGE, pick_addresses: ['10.20.0.9', '10.21.0.1', '10.20.0.3'] }, '10.20.0.9/24 10.20.0.3/24'],
    [{ range: '10.20.0.0/30', gateway: '10.20.0.1' }, '10.20.0.2/30'],
    [{ range: '10.20.0.0/30', gateway: '10.20.0.1', exclude_gateway: false }, '10.20.0.1/30 10.20.0.2/30'],
    [{ range: '10.20.0.0/31' }, '10.20.0.0/31 10.20.0.1/31'],
    [{ range: 'fd00::7/128' }, 'fd00::7/128'],
    [
      { range: '255.255.255.254-255.255.255.255/24', enable_l3: true },
      '255.255.255.254/24 255.255.255.255/24',
    ],
    [
      { ipRanges: [{ range: `${LAST_V6}:0/112`, range_start: `${LAST_V6}:ffff`, enable_l3: true }] },
      `${LAST_V6}:ffff/112`,
    ],
  ])('%j', async (ipam, addresses) => {
    const net = await directNetwork(ipam);
    for (const [index, address] of addresses.split(' ').entries()) {
      expect(await net.add(`pod-${index}`)).toEqual([address]);
    }
    expect(await net.call('ADD', 'one-too-many')).toMatchObject(EXHAUSTED);
  });
});

describe.concurrent('what is stored', () => {
  test.each([
    [{ range: '192.168.2.225-192.168.2.230/28' }, { '192.168.2.224-28': ['1'] }, ['192.168.2.225']],
    [{ range: RANGE, network_name: 'blue' }, { 'blue-10.20.0.0-24': ['1'] }, ['blue-10.20.0.1']],
    [{ range: RANGE, enable_overlapping_ranges: false }, { '10.20.0.0-24': ['1'] }, []],
    [
      { range: 'fd00:1:0:0:1::-fd00:1:0:0:1::4/64' },
      { 'fd00-1---64': [String(2n ** 48n)] },
      ['fd00-1-0-0-1--0'],
    ],
    [
      { range: 'fd00:1::/48', range_start: 'fd00:1:0:1::1' },
      { 'fd00-1---48': [String(2n ** 64n + 1n)] },
      ['fd00-1-0-1--1'],
    ],
    [
      { range: RANGE, ipRanges: [{ range: RANGE }] },
      { '10.20.0.0-24': ['1', '2'] },
      ['10.20.0.1', '10.20.0.2'],
    ],
  ])('for %j', async (ipam, pools, reservations) => {
    const net = await directNetwork(ipam);
    await net.add('a');
    expect(await net.stored()).toEqual({ pools, reservations });
  });

  test.each([
    [{ range: '::100/120' }, '::101/120'],
    [{ range: RANGE, network_name: 'Blue_Net/ü?' }, '10.20.0.1/24'],
    [{ range: 'fd00::/64', network_name: 'n'.repeat(300) }, 'fd00::1/64'],
  ])('has legal names, which DEL finds again: %$', async (ipam, address) => {
    const net = await directNetwork(ipam);
    expect(await net.add('a')).toEqual([address]);
    expect((await net.stored()).reservations).toHaveLength(1);
    expect(await net.call('DEL', 'a')).toMatchObject(SILENT_SUCCESS);
    const { pools, reservations } = await net.stored();
    expect([Object.values(pools), reservations]).toEqual([[[]], []]);
  });
});

test.concurrent.each([
  [{}, '10.20.0.2/25'],
  [{ network_name: 'blue' }, '10.20.0.1/25'],
  [{ enable_overlapping_ranges: false }, '10.20.0.1/25'],
])('an overlapping range with %j starts at %s', async (ipam, address) => {
  const net = await directNetwork({ range: RANGE });
  await net.add('a');
  expect(await net.add('b', { config: net.configWith({ range: '10.20.0.0/25', ...ipam }) })).toEqual([
    address,
  ]);
});

describe.concurrent('the result', () => {
  test('has routes and DNS as given, and the gateway only on addresses of its family', async () => {
    const routes = [
      { dst: '0.0.0.0/0', gw: '10.20.0.1', mtu: 1400, advmss: 1360, priority: 5, table: 7, scope: 0 },
    ];
    const dns = { nameservers: ['10.20.0.53'], domain: 'a.test', search: ['b.test'], options: ['ndots:2'] };
    const net = await directNetwork({
      ipRanges: [{ range: 'fd00::/64' }, { range: RANGE }],
      gateway: '10.20.0.1',
      routes,
      dns,
    });
    expect((await net.call('ADD', 'a')).json).toEqual({
      cniVersion: '1.0.0',
      ips: [{ address: 'fd00::1/64' }, { address: '10.20.0.2/24', gateway: '10.20.0.1' }],
      routes,
      dns,
    });
  });

  test('ends with static addresses, which are not stored', async () => {
    const addresses = [{ address: '192.0.2.5/24', gateway: '192.0.2.1' }];
    const net = await directNetwork({ range: RANGE, addresses });
    const { json } = await net.call('ADD', 'a', { args: { IP: '198.51.100.5/24', GATEWAY: '198.51.100.1' } });
    expect(json.ips).toEqual([
      { address: '10.20.0.1/24' },
      ...addresses,
      { address: '198.51.100.5/24', gateway: '198.51.100.1' },
    ]);
    expect(await net.stored()).toEqual({ pools: { '10.20.0.0-24': ['1'] }, reservations: ['10.20.0.1'] });
  });

  test('may hold static addresses alone', async () => {
    const net = await directNetwork({ addresses: [{ address: '192.0.2.5/24' }] });
    expect(await net.add('a')).toEqual(['192.0.2.5/24']);
  });

  test('is what the reference says of its own example', async () => {
    const manual = readFileSync(join(ROOT, 'docs/reference/configuration.md'), 'utf8');
    const net = await directNetwork(JSON.parse(/```json\n(.*?)```/s.exec(manual)[1]).ipam);
    const [{ address, gateway }, second] = (await net.call('ADD', 'a')).json.ips;
    expect(manual).toContain(`gets \`${address}\` with gateway \`${gateway}\`, and \`${second.address}\``);
  });
});

test.concurrent(
  'a preferred address is used when it is free and allowed, and otherwise ignored',
  async () => {
    const net = await directNetwork({ range: RANGE, exclude: ['10.20.0.50'] });
    const given = [];
    for (const [index, preferred] of ['10.20.0.77', '10.20.0.77', '10.20.0.50', 'nonsense'].entries()) {
      await net.ns.createPod(`pod-${index}`, {
        annotations: { 'whereabouts.cni.cncf.io/preferred-ip': preferred },
      });
      given.push(...(await net.add(`pod-${index}`)));
    }
    expect(given).toEqual(['10.20.0.77/24', '10.20.0.1/24', '10.20.0.2/24', '10.20.0.3/24']);
  },
);

test.concurrent('keys of the Go implementations are accepted in silence, and no lease is taken', async () => {
  const net = await directNetwork({
    ...{ range: RANGE, leader_lease_duration: 1, leader_renew_deadline: 2, leader_retry_period: 3 },
    ...{ optimistic_ipam: false, service_cidrs: [RANGE], reconciler_cron_expression: '30 4 * * *' },
    ...{ datastore: 'etcd', etcd_host: 'h', etcd_username: 'u', etcd_password: 'p', etcd_key_file: 'k' },
    ...{ etcd_cert_file: 'c', etcd_ca_cert_file: 'a', kubernetes: { k8s_api_root: 'r' } },
  });
  expect(await net.call('ADD', 'a')).toMatchObject({
    json: { ips: [{ address: '10.20.0.1/24' }] },
    stderr: '',
  });
  expect(await net.ns.list('leases')).toEqual([]);
});

test.concurrent(
  'ADDs that sleep_for_race holds between read and write still get different addresses',
  async () => {
    const net = await directNetwork({ range: RANGE, sleep_for_race: 1 });
    const given = await Promise.all([net.add('a'), net.add('b')]);
    expect(given.flat().sort()).toEqual(['10.20.0.1/24', '10.20.0.2/24']);
  },
);

describe.concurrent('the flat file', () => {
  test('supplies what the config leaves out, also when configuration_path names its directory', async () => {
    const flat = {
      range: RANGE,
      exclude: ['10.20.0.1'],
      network_name: 'flat',
      enable_overlapping_ranges: false,
    };
    const net = await directNetwork({ network_name: 'inline' }, { flat });
    await net.add('a');
    await net.add('b', { config: net.configWith({ configuration_path: net.dir }) });
    expect(await net.stored()).toEqual({ pools: { 'inline-10.20.0.0-24': ['2', '3'] }, reservations: [] });
  });

  test('that cannot be found gives an error listing the places tried', async () => {
    expectNoHostFlatFile();
    const net = await directNetwork({ range: RANGE });
    const missing = join(net.dir, 'missing.conf');
    const refused = await net.call('ADD', 'a', { config: net.configWith({ configuration_path: missing }) });
    expect(refused).toMatchObject(failure(7, missing));
    expect(refused.json.msg).toContain('/etc/cni/net.d/whereabouts.d/whereabouts.conf');
  });

  test('may be written untidily, as may the config, the kubeconfig and the node name', async () => {
    const net = await directNetwork({});
    const untidy = (value) => `\uFEFF${JSON.stringify(value, null, '\t').replaceAll('\n', '\r\n')}\r\n`;
    const flat = {
      Kubernetes: { KubeConfig: ` ${net.ns.kubeconfig} ` },
      State_Dir: net.dir,
      GATEWAY: '010.020.0.05',
    };
    writeFileSync(net.flatFile, untidy(flat));
    writeFileSync(join(net.dir, 'nodename'), '\uFEFF w1.example.test \r\n');
    const kubeconfig = readFileSync(net.ns.kubeconfig, 'utf8').replace('server:', 'Server:  ');
    writeFileSync(net.ns.kubeconfig, `\uFEFF${kubeconfig.replaceAll('\n', '\r\n')}`);
    const config = net.configWith({
      Range: ' 10.20.0.5 - 10.20.0.9/24',
      ipranges: [{ RANGE: 'FD00:0000::0/64' }],
      dns: null,
    });
    expect(await net.add('a', { config: untidy(config) })).toEqual(['10.20.0.6/24', 'fd00::1/64']);
    const { metadata } = await net.ns.get(RESERVATIONS, '10.20.0.6');
    expect(metadata.annotations['whereabouts.cni.cncf.io/node']).toBe('w1.example.test');
  });
});

describe.concurrent('logging', () => {
  const LINE = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+) \[(debug|verbose|error)\] ./;

  test('goes to stderr and is appended to log_file, and never to stdout', async () => {
    const net = await directNetwork({ range: RANGE, log_level: 'DEBUG' });
    const log_file = join(net.dir, 'log');
    writeFileSync(log_file, 'earlier\n');
    const { json, stderr } = await net.call('ADD', 'a', { config: net.configWith({ log_file }) });
    expect(json.ips).toEqual([{ address: '10.20.0.1/24' }]);
    expect(stderr).toContain('10.20.0.1');
    for (const line of stderr.trimEnd().split('\n')) expect(line).toMatch(LINE);
    expect(readFileSync(log_file, 'utf8')).toBe(`earlier\n${stderr}`);
  });

  test('to a symlink or into a missing folder is skipped, and the ADD succeeds', async () => {
    const net = await directNetwork({ range: RANGE, log_level: 'debug' });
    const [target, link] = [join(net.dir, 'target'), join(net.dir, 'link')];
    writeFileSync(target, '');
    symlinkSync(target, link);
    for (const log_file of [link, join(net.dir, 'missing/log')]) {
      expect(await net.add('a', { config: net.configWith({ log_file }) })).toEqual(['10.20.0.1/24']);
    }
    expect(readFileSync(target, 'utf8')).toBe('');
  });

  test('names a likely typo at the default level, and nothing at level panic', async () => {
    const net = await directNetwork({ range: RANGE, 'range-start': '10.20.0.9' });
    expect((await net.call('ADD', 'a')).stderr).toContain('did you mean "range_start"?');
    const quiet = await net.call('ADD', 'a', { config: net.configWith({ log_level: 'panic' }) });
    expect(quiet).toMatchObject({ exitCode: 0, stderr: '' });
  });
});
