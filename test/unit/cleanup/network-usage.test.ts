import { expect, test } from 'vitest';
import { usageOf } from '../../../lib/inventory/network-usage.ts';
import { POOL, world } from './world.ts';

const TWO = { range_end: '10.0.0.2' };
const NEXT = { range: '10.1.0.0/29' };
const FIRST_AVAILABLE = { ...TWO, range_selection: 'first-available' };
const full = () => world().pool({ 1: {}, 2: {} });

function figures({ snapshot }) {
  const {
    networks: [{ total, free }],
    fallbackFree,
  } = usageOf(snapshot, 'n');
  return [total, free, fallbackFree.get(POOL)].map((each) => (each === undefined ? each : Number(each)));
}

test.each([
  ['every range is needed', { ...TWO, ipRanges: [NEXT] }, [2, 0, 0]],
  ['the next range has room', { ...FIRST_AVAILABLE, ipRanges: [NEXT] }, [8, 6, 6]],
  [
    'the next range is of another family',
    { ...FIRST_AVAILABLE, ipRanges: [{ range: 'fd00::/64' }] },
    [2, 0, 0],
  ],
  ['the next range overlaps it', { ...FIRST_AVAILABLE, ipRanges: [{ range: '10.0.0.0/29' }] }, [6, 4, 4]],
  [
    'the next range is for other nodes',
    {
      ...FIRST_AVAILABLE,
      node_selector: { rack: 'a' },
      ipRanges: [{ ...NEXT, node_selector: { rack: 'b' } }],
    },
    [2, 0, 0],
  ],
  [
    'the next range is for all nodes',
    { ...FIRST_AVAILABLE, node_selector: { rack: 'a' }, ipRanges: [NEXT] },
    [8, 6, 6],
  ],
  ['it has no pool yet, and another has its addresses', { range: '10.0.0.0/30' }, [2, 0, undefined]],
  [
    'the same without reservations',
    { range: '10.0.0.0/30', enable_overlapping_ranges: false },
    [2, 2, undefined],
  ],
  ['the same in another address space', { range: '10.0.0.0/30', network_name: 'blue' }, [2, 2, undefined]],
])('a network whose first range is taken: %s', (_what, ipam, expected) => {
  expect(figures(full().define(ipam))).toEqual(expected);
});

test('a pool has no fallback while one of its networks has none', () => {
  expect(
    figures(
      full()
        .define({ ...FIRST_AVAILABLE, ipRanges: [NEXT] })
        .define(TWO, 'other'),
    ),
  ).toEqual([8, 6, 0]);
});

test('a resting address is free, and one outside the bounds takes nothing', () => {
  expect(
    figures(
      world()
        .pool({ 1: { id: 'hold:rest:0:9' }, 9: {} })
        .define(TWO),
    ),
  ).toEqual([2, 2, 0]);
});

test('a sliced network is as full as its fullest slice', () => {
  const cluster = world()
    .define({ node_slice_size: '/30' })
    .slice('b', '10.0.0.4/30')
    .pool({ 1: {} }, 'b-10.0.0.4-30', '10.0.0.4/30');
  expect(figures(cluster)).toEqual([2, 1, undefined]);
});
