import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatAddress, parseAddress } from '../../lib/address/address.ts';
import { formatCidr, parseCidr } from '../../lib/address/cidr.ts';
import { firstFree, longestCooled } from '../../lib/allocation/choose.ts';
import { planRequests } from '../../lib/allocation/requests.ts';
import { activeSlice, narrowToSlice, slicesOfNode } from '../../lib/allocation/slice.ts';
import { entryOf } from '../../lib/store/format/ippool.ts';
import { holdId } from '../../lib/store/format/stored-owner.ts';
import { poolRef } from '../../lib/store/pool.ts';
import { allowedOf, parse, RANGE, refusal } from './config/samples.ts';

const seeded = { seed: 71, numRuns: 300 };
const NOW_MS = 1000;
const at = (host: number) => parseAddress(`10.20.0.${host}`);
const hostOf = (value?: bigint) => (value === undefined ? undefined : Number(value & 255n));
const rangeOf = (ipam = {}) => parse({ range: RANGE, ...ipam }).ranges[0];
const resting = (sinceMs: number, untilMs: number) => holdId({ kind: 'rest', sinceMs, untilMs });

function occupancyOf(ids: Record<number, string>, avoided: number[] = []) {
  const entries = new Map();
  for (const [key, id] of Object.entries(ids))
    entries.set(at(+key).value, entryOf({ id, podref: '' }, at(+key), key));
  return { entries, avoided: (value) => avoided.includes(hostOf(value)), nowMs: NOW_MS };
}

/** Every host that the range gives out, in turn, until it is full. */
function drain(range, occupancy) {
  const hosts = [];
  for (let value; (value = firstFree(range, occupancy)) !== undefined;) {
    occupancy.entries.set(value, { id: 'sandbox' });
    hosts.push(hostOf(value));
  }
  return hosts;
}

describe('the first free address', () => {
  const host = fc.integer({ min: 1, max: 62 });
  const span = fc.tuple(host, host).map((ends) => ends.sort((a, b) => a - b));
  const spanText = ([first, last]) => `10.20.0.${first}-10.20.0.${last}`;
  const within = (each, [first, last]) => first <= each && each <= last;

  test('walks exactly the bounds, less exclusions, entries and what other pools hold, lowest first', async () => {
    const holes = fc.array(span, { maxLength: 3 });
    const property = fc.property(
      span,
      holes,
      fc.array(host),
      fc.array(host),
      (bounds, holes, taken, held) => {
        const expected = Array.from({ length: 64 }, (_, each) => each).filter(
          (each) => within(each, bounds) && !holes.some((hole) => within(each, hole)),
        );
        fc.pre(expected.length > 0);
        const range = rangeOf({ range: `${spanText(bounds)}/26`, exclude: holes.map(spanText) });
        const occupancy = occupancyOf(Object.fromEntries(taken.map((each) => [each, 'sandbox'])), held);
        expect(drain(range, occupancy)).toEqual(
          expected.filter((each) => ![...taken, ...held].includes(each)),
        );
      },
    );
    await fc.assert(property, seeded);
  });

  test('costs one look for each entry passed, however wide the range and its exclusions', async () => {
    const base = parseAddress('fd00::').value;
    const text = (value) => formatAddress({ family: 6, value });
    const property = fc.property(fc.bigInt(1n, 2n ** 110n), fc.nat(20), (gap, count) => {
      const range = rangeOf({ range: 'fd00::/16', exclude: [`fd00::-${text(base + gap)}`] });
      const start = base + gap + 1n;
      const entries = new Map(
        Array.from({ length: count }, (_, i) => [start + BigInt(i), { id: 'sandbox' }]),
      );
      let looks = 0;
      const counted = { get: (value) => (looks++, entries.get(value)) };
      expect(firstFree(range, { ...occupancyOf({}), entries: counted })).toBe(start + BigInt(count));
      expect(looks).toBe(count + 1);
    });
    await fc.assert(property, seeded);
  });

  test('follows pick_addresses in their order, and stops after them', () => {
    const range = rangeOf({ pick_addresses: ['10.20.0.9', '10.20.0.3', '10.20.0.7'] });
    expect(drain(range, occupancyOf({ 3: 'sandbox' }))).toEqual([9, 7]);
  });

  test.each([
    ['free', '10.20.0.77', 77],
    ['taken', '10.20.0.5', 1],
    ['held through another pool', '10.20.0.6', 1],
    ['excluded', '10.20.0.50', 1],
    ['of the other family, with a value in the range', '::a14:4d', 1],
  ])('with a preferred one that is %s', (_, preferred, expected) => {
    const range = rangeOf({ exclude: ['10.20.0.50'] });
    expect(hostOf(firstFree(range, occupancyOf({ 5: 'sandbox' }, [6]), parseAddress(preferred)))).toBe(
      expected,
    );
  });

  test('is never a held one, of a known kind or not, unless its rest is over', () => {
    const ids = { 1: 'hold:sticky:c', 2: 'hold:new:0:0', 3: resting(0, NOW_MS + 1), 4: resting(0, NOW_MS) };
    expect(drain(rangeOf({ range_end: '10.20.0.5' }), occupancyOf(ids))).toEqual([4, 5]);
  });
});

test('a full range falls back on the address that has rested longest among those it may hand out', () => {
  const range = rangeOf({ exclude: ['10.20.0.2'] });
  const rests = { 2: resting(1, 9000), 3: resting(2, 9000), 4: resting(4, 5000), 5: resting(3, 9000) };
  expect(hostOf(longestCooled(range, occupancyOf({ 1: 'hold:sticky:c', ...rests }, [3])))).toBe(5);
  expect(longestCooled(range, occupancyOf({ 1: 'hold:sticky:c', 2: 'sandbox' }))).toBeUndefined();
});

describe('what an attachment needs', () => {
  const [A, B, C] = ['10.20.0.0/24', 'fd00::/64', '10.21.0.0/24'];
  const sources = parse({ ipRanges: [A, B, C].map((range) => ({ range })) }).ranges.map((range) => ({
    range,
    pool: poolRef({ subnet: range.subnet, networkName: '', reservations: true }),
  }));
  const plan = (selection, requested) =>
    planRequests(sources, selection, requested.map(parseAddress)).map(({ exact, sources }) =>
      exact ? formatAddress(exact) : sources.map(({ range }) => formatCidr(range.subnet)).join(' or '),
    );

  test.each([
    ['all', [], [A, B, C]],
    ['first-available', [], [`${A} or ${C}`, B]],
    ['all', ['10.21.0.7'], [A, B, '10.21.0.7']],
    ['first-available', ['10.21.0.7'], ['10.21.0.7', B]],
    ['all', ['10.20.0.8', '10.20.0.7'], ['10.20.0.8', '10.20.0.7', B, C]],
  ])('under %s, requesting %j', (selection, requested, expected) => {
    expect(plan(selection, requested)).toEqual(expected);
  });

  test('cannot be an address that no range offers', () => {
    expect(refusal(() => plan('all', ['10.22.0.1']))).toEqual({
      code: 7,
      message: expect.stringContaining('10.22.0.1'),
    });
  });
});

describe('slices', () => {
  test("intersect with bounds, exclusions and picks, and keep the whole range's prefix", () => {
    const range = rangeOf({ range_start: '10.20.0.20', exclude: ['10.20.0.24/30'] });
    const narrowed = narrowToSlice(range, parseCidr('10.20.0.16/28'));
    expect(allowedOf({ ranges: [narrowed] })).toEqual(['10.20.0.20-10.20.0.23 10.20.0.28-10.20.0.30']);
    expect(narrowed.subnet.prefix).toBe(24);
    const picking = rangeOf({ pick_addresses: ['10.20.0.40', '10.20.0.18'] });
    expect(drain(narrowToSlice(picking, parseCidr('10.20.0.16/28')), occupancyOf({}))).toEqual([18]);
  });

  test("the active one is the node's own, inside the range, and of the configured size if there is one", () => {
    const own = ['10.99.0.0/28', 'nonsense', '10.20.0.0/16', '10.20.0.64/27', '10.20.0.16/28'];
    const allocations = [
      { nodeName: 'other', sliceRange: '10.20.0.0/28' },
      ...own.map((sliceRange) => ({ nodeName: 'own', sliceRange })),
    ];
    const active = (node, prefix) =>
      activeSlice(slicesOfNode({ status: { allocations } }, node), parseCidr(RANGE), prefix);
    expect(formatCidr(active('own', 28))).toBe('10.20.0.16/28');
    expect(formatCidr(active('own', 26))).toBe('10.20.0.64/27');
    expect(active('new', 28)).toBeUndefined();
  });
});
