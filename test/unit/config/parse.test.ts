import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { networksIn } from '../../../lib/config/definition.ts';
import { parseDurationMs } from '../../../lib/config/duration.ts';
import { ALIASES, KEYS } from '../../../lib/config/keys.ts';
import { LIMITS } from '../../../lib/config/limits.ts';
import { matchesLabels } from '../../../lib/config/selector.ts';
import { allowedOf, configOf, parse, parseText, RANGE, refusal } from './samples.ts';

describe('keys', () => {
  test('a range is enough', () => {
    expect(parse({ range: RANGE })).toMatchObject({
      name: 'net',
      networkName: '',
      rangeSelection: 'all',
      reservations: true,
      slice: undefined,
      sticky: false,
      reuseDelayMs: 0,
      sleepForRaceMs: 0,
      warnings: [],
    });
  });

  test.each([
    [{ network_name: 'Blue_Net' }, { networkName: 'Blue_Net' }],
    [{ enable_overlapping_ranges: false }, { reservations: false }],
    [{ node_slice_size: '/28' }, { slice: { prefix: 28, text: '/28' } }],
    [{ node_slice_size: ' / 28 ' }, { slice: { prefix: 28, text: '/28' } }],
    [{ node_slice_size: '24' }, { slice: { prefix: 24, text: '24' } }],
    [{ sticky: true }, { sticky: true }],
    [{ sticky: false, node_slice_size: '28' }, { sticky: false }],
    [{ range_selection: 'First-Available' }, { rangeSelection: 'first-available' }],
    [{ reuse_delay: '5m' }, { reuseDelayMs: 300_000 }],
    [{ sleep_for_race: 2 }, { sleepForRaceMs: 2000 }],
    [{ sleep_for_race: 99 }, { sleepForRaceMs: 10_000 }],
    [{ sleep_for_race: -1 }, { sleepForRaceMs: 0 }],
    [
      { dns: { NameServers: ['010.0.0.53'], domain: 'a.test' } },
      { dns: { nameservers: ['10.0.0.53'], domain: 'a.test' } },
    ],
  ])('%j', (ipam, expected) => expect(parse({ range: RANGE, ...ipam })).toMatchObject(expected));

  test('keys that only the Go implementations use, and foreign ones, change nothing', () => {
    const inert = {
      ...{
        leader_lease_duration: 1,
        leader_renew_deadline: 2,
        leader_retry_period: 3,
        optimistic_ipam: true,
      },
      ...{ datastore: 'etcd', etcd_host: 'h', etcd_username: 'u', etcd_password: 'p', etcd_key_file: 'k' },
      ...{ etcd_cert_file: 'c', etcd_ca_cert_file: 'a', service_cidrs: [RANGE], comment: { any: 'thing' } },
      ...{ reconciler_cron_expression: '30 4 * * *', kubernetes: { k8s_api_root: 'r' } },
    };
    expect(parse({ range: RANGE, ...inert })).toEqual(parse({ range: RANGE }));
  });

  test.each([null, '', ' '])('%j leaves any key unset', (unset) => {
    const blank = Object.fromEntries(KEYS.ipam.map((key) => [key, unset]));
    expect(parse({ ...blank, type: 'whereabouts', range: RANGE })).toEqual(parse({ range: RANGE }));
  });

  test('the reference names every key and limit', () => {
    const manual = readFileSync(new URL('../../../docs/reference/configuration.md', import.meta.url), 'utf8');
    const keys = [...Object.values(KEYS).flat(), ...Object.keys(ALIASES)];
    expect(keys.filter((key) => !new RegExp(`[\`.]${key}\``).test(manual))).toEqual([]);
    const limits = Object.values(LIMITS).map((limit) => limit.toLocaleString('en-US'));
    expect(limits.filter((limit) => !manual.includes(`| ${limit} `))).toEqual([]);
  });
});

describe('a refusal names the field and the value', () => {
  test.each([
    [{ type: 'host-local' }, 'invalid type "host-local"'],
    [{ type: null }, 'no type'],
    [{ range: '10.20.0.0' }, 'invalid range "10.20.0.0"'],
    [{ range: '10.20.0.1-10.20.0.5-10.20.0.9/24' }, 'not a range'],
    [{ range: '10.19.0.5-10.20.0.9/24' }, 'starts outside 10.20.0.0/24'],
    [{ range: [RANGE] }, 'invalid range ["10.20.0.0/24"]: not a string'],
    [
      { range_end: '10.2000.0.9' },
      'invalid range_end "10.2000.0.9": not an IP address (expected one inside 10.20.0.0/24)',
    ],
    [{ rangeStart: 'x' }, 'invalid rangeStart "x"'],
    [{ exclude: '10.20.0.1' }, 'invalid exclude "10.20.0.1": not a list'],
    [{ exclude: ['10.20.0.1', '10.20.0.1/33'] }, 'invalid exclude[1] "10.20.0.1/33"'],
    [{ exclude: ['10.20.0.9-10.20.0.5'] }, 'ends before it starts'],
    [{ exclude: ['10.20.0.9-fd00::1'] }, 'mixes IPv4 and IPv6'],
    [{ gateway: '10.20.0.1/24' }, 'invalid gateway "10.20.0.1/24"'],
    [{ ipRanges: [RANGE] }, 'invalid ipRanges[0] "10.20.0.0/24": not an object'],
    [{ ipRanges: [{}] }, 'it has no range'],
    [{ ipRanges: [{ range: RANGE, range_start: 'x' }] }, 'invalid ipRanges[0].range_start "x"'],
    [{ ipRanges: [{ range: RANGE, gateway: 'fd00::1' }] }, 'expected an IPv4 address'],
    [{ pick_addresses: ['x'] }, 'invalid pick_addresses[0] "x"'],
    [{ routes: [{ gw: '10.20.0.1' }] }, 'it has no dst'],
    [{ routes: [{ dst: '0.0.0.0/0', mtu: -1 }] }, 'invalid routes[0].mtu -1'],
    [{ dns: { nameservers: '10.0.0.53' } }, 'invalid dns.nameservers'],
    [{ addresses: [{ address: '10.9.0.1' }] }, 'invalid addresses[0].address "10.9.0.1"'],
    [{ addresses: [{ address: '10.20.0.7/24' }] }, 'could give it to another pod'],
    [{ enable_l3: 'true' }, 'invalid enable_l3 "true": not a boolean'],
    [{ sleep_for_race: 1.5 }, 'not a whole number'],
    [{ kubernetes: { kubeconfig: 7 } }, 'invalid kubernetes.kubeconfig 7'],
    [{ node_slice_size: 28 }, 'invalid node_slice_size 28: not a string'],
    [{ node_slice_size: '/22' }, 'expected "/24" to "/32"'],
    [{ node_slice_size: '/33' }, 'expected "/24" to "/32"'],
    [{ node_slice_size: '/28', range: null }, 'no range to cut'],
    [{ node_slice_size: '/28', ipRanges: [{ range: 'fd00::/64' }] }, 'combined with ipRanges'],
    [{ node_slice_size: '/28', node_selector: { rack: 'a' } }, 'combined with node_selector'],
    [{ node_slice_size: '/28', sticky: true }, 'remove sticky or node_slice_size'],
    [{ enable_overlapping_ranges: false, sticky: true }, 'needs its reservation'],
    [{ range_selection: 'any' }, 'invalid range_selection "any"'],
    [{ reuse_delay: 300 }, 'invalid reuse_delay 300: not a duration'],
    [{ node_selector: { rack: 1 } }, 'invalid node_selector.rack 1'],
    [{ node_selector: { matchLabels: {}, rack: 'a' } }, 'move it into matchLabels'],
    [{ node_selector: { matchExpressions: [{ key: 'a', operator: 'Gt' }] } }, 'not an operator'],
    [{ node_selector: { matchExpressions: [{ key: 'a', operator: 'NotIn' }] } }, 'needs values'],
    [
      { node_selector: { matchExpressions: [{ key: 'a', operator: 'Exists', values: ['b'] }] } },
      'takes no values',
    ],
  ])('%j', (ipam, message) => {
    expect(refusal(() => parse({ range: RANGE, ...ipam }))).toEqual({
      code: 7,
      message: expect.stringContaining(message),
    });
  });

  test.each([
    [{ name: undefined }, 'has no name'],
    [{ name: 'a/b' }, 'invalid name "a/b"'],
    [{ ipam: undefined }, 'no ipam block'],
    [{ ipam: 'whereabouts' }, 'invalid ipam "whereabouts"'],
  ])('%o', (top, message) => {
    const text = configOf({ range: RANGE }, top);
    expect(refusal(() => parseText(text))).toEqual({ code: 7, message: expect.stringContaining(message) });
  });

  test('a long value is cut short', () => {
    expect(refusal(() => parse({ range: 'x'.repeat(100_000) })).message.length).toBeLessThan(400);
  });
});

describe('warnings', () => {
  test.each([
    [{ 'range-start': 'x' }, 'unknown key "range-start" is ignored: did you mean "range_start"?'],
    [{ networkName: 'x' }, '"network_name"'],
    [{ ip_ranges: [] }, '"ipRanges"'],
    [{ ranges: [[]] }, '"ipRanges"'],
    [{ excludes: [] }, '"exclude"'],
    [{ rnage: 'x' }, '"range"'],
    [{ kubeconfig: '/k' }, '"kubernetes": {"kubeconfig"'],
    [
      { routes: [{ dst: '0.0.0.0/0', gateway: '10.20.0.1' }] },
      '"routes[0].gateway" is ignored: did you mean "gw"?',
    ],
    [{ dns: { nameserver: [] } }, '"nameservers"'],
    [{ addresses: [{ address: '10.9.0.2/24', gw: '10.9.0.1' }] }, '"gateway"'],
    [{ ipRanges: [{ range: RANGE, network_name: 'x' }] }, 'belongs at the top'],
    [{ log_level: 'info' }, 'log_level "info" is ignored'],
    [{ log_file: 'relative.log' }, 'expected an absolute path'],
    [{ state_dir: '/state' }, 'flat file only'],
    [{ range: null }, 'gives no address'],
  ])('%j', (ipam, warning) => {
    expect(parse({ range: RANGE, ...ipam }).warnings).toEqual([expect.stringContaining(warning)]);
  });

  test('the value of a mistyped key is never repeated', () => {
    expect(parse({ range: RANGE, etcd_pasword: 'hunter2' }).warnings).toEqual([
      expect.not.stringContaining('hunter2'),
    ]);
  });

  test('two addresses of one family under CNI 0.2.0 are readable, for DEL, with a warning', () => {
    const ipam = { range: RANGE, ipRanges: [{ range: '10.30.0.0/24' }] };
    const warningsOf = (block) => parseText(configOf(block, { cniVersion: '0.2.0' })).warnings;
    expect(warningsOf(ipam)).toEqual([expect.stringContaining('only one IPv4 address')]);
    expect(warningsOf({ ...ipam, range_selection: 'first-available' })).toEqual([]);
  });
});

test.each([
  [{}, {}, true],
  [{ rack: 'a' }, { rack: 'a', more: 'b' }, true],
  [{ rack: 'a', row: '1' }, { rack: 'a' }, false],
  [{ Rack: 'a' }, { rack: 'a' }, false],
  [{ role: '' }, { role: '' }, true],
  [{ role: '' }, {}, false],
  [{ matchLabels: { rack: 'a' } }, { rack: 'b' }, false],
  [{ matchExpressions: [{ key: 'rack', operator: 'In', values: ['a', 'b'] }] }, { rack: 'b' }, true],
  [{ matchExpressions: [{ key: 'rack', operator: 'NotIn', values: ['a'] }] }, { rack: 'a' }, false],
  [{ matchExpressions: [{ key: 'rack', operator: 'NotIn', values: ['a'] }] }, {}, true],
  [{ matchExpressions: [{ key: 'constructor', operator: 'Exists' }] }, {}, false],
  [{ matchExpressions: [{ key: 'rack', operator: 'DoesNotExist' }] }, { rack: '' }, false],
])('node_selector %j on labels %j: %s', (node_selector, labels, matches) => {
  const [range] = parse({ ipRanges: [{ range: RANGE, node_selector }] }).ranges;
  expect(matchesLabels(range.nodeSelector, labels)).toBe(matches);
});

test.each([
  ...Object.entries({ '0': 0, '30s': 30_000, '1h30m': 5_400_000, '1.1s': 1100, '.5m': 30_000, '+2ms': 2 }),
  ...Object.entries({ '3000us': 3, '3000µs': 3, '2000000ns': 2, ' 1m 30 s ': 90_000 }),
  ...['', '5', 's', '-1s', '1d', '5M', '1 0s', '1e3s', '1s1', '9999999h'].map((text) => [text, undefined]),
])('the duration %j is %s ms', (text, expected) => expect(parseDurationMs(text)).toBe(expected));

describe('a NetworkAttachmentDefinition', () => {
  const ipam = { type: 'whereabouts', range: RANGE };
  const read = (config) => networksIn(JSON.stringify(config), 'fallback');

  test('lends its name to a config without one', () => {
    expect(read({ ipam })).toMatchObject([{ network: { name: 'fallback' } }]);
  });

  test('with a list gives each Whereabouts block the name of the list, and each its own error', () => {
    const plugins = [{ ipam: { ...ipam, range: 'x' } }, { ipam: { type: 'dhcp' } }, 7, { name: 'own', ipam }];
    const found = read({ name: 'list', cniVersion: '1.0.0', plugins });
    expect(found).toMatchObject([{ error: { code: 7 } }, { network: { name: 'list' } }]);
    expect(allowedOf(found[1].network)).toEqual(['10.20.0.1-10.20.0.254']);
  });

  test('with a list gives each block the version of the list', () => {
    const plugins = [{ cniVersion: '1.0.0', ipam: { ...ipam, ipRanges: [{ range: RANGE }] } }];
    expect(read({ cniVersion: '0.2.0', plugins })[0].network.warnings).toEqual([
      expect.stringContaining('"0.2.0"'),
    ]);
  });

  test.each(['', ' \n', '{}', '{"name":7,"ipam":{"type":"host-local"}}'])('%j holds no network', (text) => {
    expect(networksIn(text, 'fallback')).toEqual([]);
  });

  test('that is not JSON is an error', () =>
    expect(networksIn('{', 'n')).toMatchObject([{ error: { code: 6 } }]));
});
