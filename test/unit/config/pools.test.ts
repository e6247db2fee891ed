import { expect, test } from 'vitest';
import { reviewAddressPool } from '../../../ctl/validate/address-pool.ts';
import { readDocument } from '../../../lib/config/document.ts';
import { parseFlatFile } from '../../../lib/config/flat-file.ts';
import { parseNetwork } from '../../../lib/config/parse.ts';

const parse = (ipam, flat = {}) =>
  parseNetwork(
    readDocument(JSON.stringify({ name: 'n', ipam: { type: 'whereabouts', ...ipam } })),
    parseFlatFile('/flat', JSON.stringify(flat)),
  );

test("a network's pools go before the flat file's ranges and layout, and its range before the flat file's pools", () => {
  const flat = {
    range: '10.0.0.0/24',
    layout: 'ippool',
    enable_overlapping_ranges: false,
    network_name: 'x',
  };
  expect(parse({ pools: ['a', 'b', 'a'] }, flat)).toMatchObject({
    pools: ['a', 'b'],
    ranges: [],
    layout: 'address',
    reservations: true,
    warnings: [],
  });
  expect(parse({ range: '10.0.0.0/24' }, { pools: ['a'] })).toMatchObject({ pools: [], ranges: [{}] });
  expect(parse({}, { pools: ['a'] }).pools).toEqual(['a']);
});

test.each([
  [{ range: '10.0.0.0/24' }, 'range "10.0.0.0/24": it cannot stand beside pools ["a"]'],
  [{ ipRanges: [{ range: '10.0.0.0/24' }] }, 'cannot stand beside'],
  [{ exclude: ['10.0.0.1'] }, 'cannot stand beside'],
  [{ network_name: 'x' }, 'cannot stand beside'],
  [{ layout: 'ippool' }, 'it is always address'],
  [{ enable_overlapping_ranges: false }, 'it is always true'],
  [{ pools: [] }, 'it is empty'],
  [{ pools: 'a' }, 'not a list'],
  [{ pools: ['../a'] }, 'pools[0] "../a": not the name of an AddressPool'],
  [{ pools: Array(257).fill('a') }, 'the limit is 256'],
])('pools with %j is code 7', (ipam, words) =>
  expect(() => parse({ pools: ['a'], ...ipam })).toThrow(
    expect.objectContaining({ code: 7, message: expect.stringContaining(words) }),
  ),
);

const cidr = '10.0.0.0/24';

test.each([
  [undefined, 'spec.ranges []: it is empty'],
  [{ ranges: cidr }, 'spec.ranges "10.0.0.0/24": not a list'],
  [{ ranges: [{ cidr, start: '10.0.0.9', end: '10.0.0.2' }] }, 'there is no host from start to end'],
  [
    { ranges: [{ cidr }, { cidr: '10.0.0.0/25' }] },
    'spec.ranges[1].cidr "10.0.0.0/25": it overlaps spec.ranges[0]',
  ],
  [{ ranges: [{ cidr, exclude: ['10.1.0.1'] }] }, 'spec.ranges[0].exclude[0] "10.1.0.1": it is outside'],
  [
    { ranges: [{ cidr, gatway: '10.0.0.1' }] },
    'unknown field "spec.ranges[0].gatway": did you mean "gateway"?',
  ],
  [{ ranges: [{ cidr }], podSelector: { app: 'db' } }, 'unknown field "spec.podSelector.app"'],
  [{ ranges: [{ cidr }], nodeSelector: { matchLabels: { 'a b': 'c' } } }, 'not a label key'],
  [{ ranges: [{ cidr }], quota: { perNamespace: -1 } }, 'spec.quota.perNamespace -1: it is negative'],
  [{ ranges: [{ cidr }], reserved: ['10.0.0.1'] }, 'spec.reserved[0] "10.0.0.1": not an object'],
])('validate refuses the AddressPool %j', (spec, words) =>
  expect(reviewAddressPool({ metadata: { name: 'a' }, spec })).toEqual({
    status: 'invalid',
    messages: [expect.stringContaining(words)],
  }),
);
