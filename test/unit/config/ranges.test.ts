import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatAddress, parseAddress } from '../../../lib/address/address.ts';
import { formatCidr, parseCidr } from '../../../lib/address/cidr.ts';
import { includes, sizeOf } from '../../../lib/address/spans.ts';
import { allowedOf, parse, RANGE, refusal } from './samples.ts';

describe('what a range hands out', () => {
  test.each([
    [{ range: RANGE }, '10.20.0.1-10.20.0.254'],
    [{ range: '192.168.2.230/28' }, '192.168.2.225-192.168.2.238'],
    [{ range: '10.20.0.0/16' }, '10.20.0.1-10.20.255.254'],
    [{ range: 'fd00::/120' }, 'fd00::1-fd00::fe'],
    [{ range: '10.20.0.0/31' }, '10.20.0.0-10.20.0.1'],
    [{ range: '10.20.0.7/32' }, '10.20.0.7'],
    [{ range: 'fd00::/127' }, 'fd00::-fd00::1'],
    [{ range: 'fd00::7/128' }, 'fd00::7'],
    [{ range: RANGE, enable_l3: true }, '10.20.0.0-10.20.0.255'],
    [{ range: '255.255.255.252/30', enable_l3: true }, '255.255.255.252-255.255.255.255'],
    [{ range: '::/0', enable_l3: true }, '::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff'],
    [{ range: '10.20.0.5-10.20.0.9/24' }, '10.20.0.5-10.20.0.9'],
    [{ range: ' 010.020.0.05 - 10.20.0.09 / 24 ' }, '10.20.0.5-10.20.0.9'],
    [{ range: 'fd00:1:0:0:1::-fd00:1:0:0:1::4/64' }, 'fd00:1:0:0:1::-fd00:1::1:0:0:4'],
    [{ range: RANGE, range_start: '10.20.0.5', range_end: '10.20.0.9' }, '10.20.0.5-10.20.0.9'],
    [{ range: RANGE, range_start: '10.20.0.0', range_end: '10.20.0.255' }, '10.20.0.1-10.20.0.254'],
    [{ subnet: RANGE, rangeStart: '10.20.0.5', rangeEnd: '10.20.0.9' }, '10.20.0.5-10.20.0.9'],
    [{ ipRanges: [{ subnet: RANGE, rangeStart: '10.20.0.250' }] }, '10.20.0.250-10.20.0.254'],
    [{ range: RANGE, exclude: ['10.20.0.229/30'] }, '10.20.0.1-10.20.0.227 10.20.0.232-10.20.0.254'],
    [{ range: RANGE, exclude: ['10.20.0.1', '10.20.0.2 - 10.20.0.9', null] }, '10.20.0.10-10.20.0.254'],
    [{ range: RANGE, exclude: ['10.20.0.1-10.20.0.9/24'] }, '10.20.0.10-10.20.0.254'],
    [{ range: 'fd00::/48', exclude: ['fd00::/49'] }, 'fd00:0:0:8000::-fd00::ffff:ffff:ffff:ffff:fffe'],
    [{ range: RANGE, gateway: '10.20.0.1' }, '10.20.0.2-10.20.0.254'],
    [{ range: RANGE, gateway: '10.20.0.1', exclude_gateway: true }, '10.20.0.2-10.20.0.254'],
    [{ range: RANGE, gateway: '10.20.0.1', exclude_gateway: false }, '10.20.0.1-10.20.0.254'],
  ])('%j', (ipam, allowed) => {
    const network = parse(ipam);
    expect(allowedOf(network)).toEqual([allowed]);
    expect(network.warnings).toEqual([]);
  });

  test.each([
    [{ range: RANGE, range_start: '10.21.0.5' }, '10.20.0.1-10.20.0.254', 'range_start "10.21.0.5"'],
    [{ range: RANGE, range_end: '::a14:9' }, '10.20.0.1-10.20.0.254', 'range_end "::a14:9"'],
    [
      { range: RANGE, range_start: '10.20.0.9', range_end: '10.20.0.5' },
      '10.20.0.9-10.20.0.254',
      'range_end',
    ],
    [{ range: '10.20.0.5-10.20.0.9/24', range_end: '10.20.0.99' }, '10.20.0.5-10.20.0.9', 'its own bounds'],
    [{ range: RANGE, subnet: '10.30.0.0/24' }, '10.20.0.1-10.20.0.254', 'subnet "10.30.0.0/24"'],
    [{ range_start: '10.20.0.9', ipRanges: [{ range: RANGE }] }, '10.20.0.1-10.20.0.254', 'top-level range'],
    [{ range: RANGE, exclude: ['10.21.0.0/16'] }, '10.20.0.1-10.20.0.254', 'has no effect'],
    [{ range: RANGE, exclude: ['::/0'] }, '10.20.0.1-10.20.0.254', 'has no effect'],
    [{ range: RANGE, exclude: ['10.0.0.0/8'] }, '', 'no address to hand out'],
  ])('%j gets a warning', (ipam, allowed, warning) => {
    const network = parse(ipam);
    expect(allowedOf(network)).toEqual([allowed]);
    expect(network.warnings).toEqual([expect.stringContaining(warning)]);
  });

  test('is exactly the set difference of bounds, exclusions and gateway', async () => {
    const offset = fc.nat(63);
    const exclusion = fc.record({
      kind: fc.constantFrom('one', 'span', 'block'),
      at: offset,
      size: fc.nat(4),
    });
    const config = fc.record({
      subnet: fc.constantFrom('10.20.0.0/26', '255.255.255.128/26', 'fd00:1:0:1::/122'),
      bounds: fc.tuple(offset, offset),
      top: fc.array(exclusion, { maxLength: 4 }),
      own: fc.array(exclusion, { maxLength: 4 }),
      gateway: offset,
      l3: fc.boolean(),
    });
    await fc.assert(
      fc.property(config, ({ subnet, bounds, top, own, gateway, l3 }) => {
        const { family, value: base, prefix } = parseCidr(subnet);
        const text = (at) => formatAddress({ family, value: base + BigInt(at) });
        const write = ({ kind, at, size }) =>
          ({
            one: text(at),
            span: `${text(at)}-${text(at + size)}`,
            block: `${text(at)}/${prefix + 6 - size}`,
          })[kind];
        const covers = ({ kind, at, size }, n) =>
          ({ one: n === at, span: n >= at && n <= at + size, block: n >> size === at >> size })[kind];
        const [start, end] = [Math.min(...bounds, 62), Math.max(...bounds, 1)];
        const [{ allowed }] = parse({
          gateway: text(gateway),
          exclude: top.map(write),
          ipRanges: [
            {
              range: subnet,
              range_start: text(start),
              range_end: text(end),
              exclude: own.map(write),
              enable_l3: l3,
            },
          ],
        }).ranges;
        const offsets = Array.from({ length: 64 }, (_, n) => n);
        const expected = offsets
          .filter((n) => n >= start && n <= end && n !== gateway && (l3 || (n > 0 && n < 63)))
          .filter((n) => ![...top, ...own].some((one) => covers(one, n)));
        expect(offsets.filter((n) => includes(allowed, base + BigInt(n)))).toEqual(expected);
        expect(sizeOf(allowed)).toBe(BigInt(expected.length));
      }),
      { seed: 71, numRuns: 1000 },
    );
  });
});

describe('several ranges', () => {
  test('the top-level range comes first, and keeps its bounds and picks to itself', () => {
    const network = parse({
      ipRanges: [{ range: '10.20.0.0/25' }, { range: 'FD00:0::10/124' }],
      range: RANGE,
      range_start: '10.20.0.100',
      pick_addresses: ['10.20.0.101'],
    });
    expect(network.ranges.map(({ subnet }) => formatCidr(subnet))).toEqual([
      RANGE,
      '10.20.0.0/25',
      'fd00::10/124',
    ]);
    expect(allowedOf(network)).toEqual([
      '10.20.0.100-10.20.0.254',
      '10.20.0.1-10.20.0.126',
      'fd00::11-fd00::1e',
    ]);
    expect(network.ranges.map(({ picks }) => picks?.length)).toEqual([1, undefined, undefined]);
  });

  test('a top-level exclude and enable_l3 cover every range, and those of an entry only that one', () => {
    const ipRanges = [{ range: '10.20.0.0/30', exclude: ['10.20.0.2'] }, { range: '10.20.0.0/30' }];
    expect(allowedOf(parse({ ipRanges, exclude: ['10.20.0.1'], enable_l3: true }))).toEqual([
      '10.20.0.0 10.20.0.3',
      '10.20.0.0 10.20.0.2-10.20.0.3',
    ]);
  });

  test("a range has its own gateway, or else the network's if that is of its family", () => {
    const network = parse({
      gateway: '10.20.0.1',
      ipRanges: [{ range: RANGE }, { range: 'fd00::/64' }, { range: '10.20.0.0/25', gateway: '10.20.0.2' }],
    });
    expect(network.ranges.map(({ gateway }) => gateway && formatAddress(gateway))).toEqual([
      '10.20.0.1',
      undefined,
      '10.20.0.2',
    ]);
    expect(allowedOf(network)[0], "no range hands out another's gateway").toBe('10.20.0.3-10.20.0.254');
  });

  test("top-level routes are the network's, and an entry's are its own", () => {
    const ipRanges = [{ range: '10.30.0.0/24', routes: [{ dst: '10.2.0.0/16' }] }];
    const network = parse({ range: RANGE, routes: [{ dst: '10.1.0.0/16' }], ipRanges });
    const owners = [network, ...network.ranges];
    expect(owners.map(({ routes }) => routes.map(({ dst }) => formatCidr(dst)))).toEqual([
      ['10.1.0.0/16'],
      [],
      ['10.2.0.0/16'],
    ]);
  });
});

describe('pick_addresses', () => {
  test('keeps the order, without repeats and without what the range cannot hand out', () => {
    const pick_addresses = ['10.20.0.9', '10.20.0.3', '10.21.0.1', '10.20.0.05', '10.20.0.9', '::a14:7'];
    const { ranges, warnings } = parse({ range: RANGE, exclude: ['10.20.0.3'], pick_addresses });
    expect(ranges[0].picks).toEqual(['10.20.0.9', '10.20.0.5'].map((text) => parseAddress(text).value));
    expect(warnings).toHaveLength(3);
  });

  test('with none usable, the rest of the range stays closed', () => {
    expect(parse({ range: RANGE, pick_addresses: ['10.21.0.1'] }).ranges[0].picks).toEqual([]);
  });
});

describe('limits', () => {
  const subnets = (count) =>
    Array.from({ length: count }, (_, n) => ({ range: `10.${n >> 8}.${n & 255}.0/24` }));
  const singles = (count) =>
    Array.from({ length: count }, (_, n) => `10.${n >> 12}.${(n >> 4) & 255}.${2 + 2 * (n & 15)}`);

  test('the most ranges and the most exclusions are read together', () => {
    const { ranges } = parse({ ipRanges: subnets(1024), exclude: singles(16_384) });
    expect(ranges.map(({ allowed }) => sizeOf(allowed))).toEqual(Array(1024).fill(238n));
  });

  test.each([
    ['ranges', { ipRanges: subnets(1025) }],
    ['items in exclude', { range: RANGE, exclude: singles(16_385) }],
    ['items in pick_addresses', { range: RANGE, pick_addresses: singles(16_385) }],
    ['items in addresses', { addresses: Array(257).fill({ address: '10.9.0.1/24' }) }],
    ['separate runs', { ipRanges: Array(1024).fill({ range: '10.0.0.0/8' }), exclude: singles(16_384) }],
  ])('too many %s are refused', (what, ipam) => {
    expect(refusal(() => parse(ipam))).toEqual({
      code: 7,
      message: expect.stringContaining(`too many ${what}`),
    });
  });
});
