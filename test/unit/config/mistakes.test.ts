import { expect, test } from 'vitest';
import { allowedOf, parse, RANGE, refusal } from './samples.ts';

test.each([
  { range: RANGE, range_start: '10.20.0.255' },
  { range: RANGE, range_end: '10.20.0.0' },
  { range: RANGE, range_start: '10.20.0.0', range_end: '10.20.0.0' },
  { range: '10.20.0.255-10.20.0.255/24' },
  { ipRanges: [{ range: 'fd00::/120', range_start: 'fd00::ff' }] },
])('the bounds of %j hold no host, unless enable_l3 makes it one', (ipam) => {
  expect(refusal(() => parse(ipam))).toEqual({ code: 7, message: expect.stringContaining('hold no host') });
  expect(allowedOf(parse({ ...ipam, enable_l3: true }))).toEqual([expect.stringMatching(/^[^- ]+$/)]);
});

test.each([
  [
    { exclude: ['10.20.0.0/25', '10.20.0.128/25'] },
    'exclude[0] "10.20.0.0/25", exclude[1] "10.20.0.128/25" together',
  ],
  [{ range_end: '10.20.0.1', gateway: '10.20.0.1' }, 'gateway "10.20.0.1" covers the whole range'],
  [{ ipRanges: [{ range: '10.21.0.0/24', exclude: ['10.20.0.5'] }] }, 'it is outside 10.21.0.0/24'],
  [{ ipRanges: [{ range: '10.21.0.0/24' }], exclude: ['10.21.0.5', '::a14:5'] }, '"::a14:5" has no effect'],
])('%j is warned of', (ipam, words) => {
  expect(parse({ range: RANGE, ...ipam }).warnings).toEqual([expect.stringContaining(words)]);
});

test.each([
  [{ range_start: '10.20.0.100', exclude: ['10.20.0.5'] }, undefined],
  [{}, { exclude: ['10.99.0.0/16'] }],
  [{ gateway: '10.99.0.1' }, undefined],
  [{ gateway: 'fe80::1', ipRanges: [{ range: 'fd00::/64' }] }, undefined],
  [{ gateway: '10.20.0.1', ipRanges: [{ range: '10.21.0.0/24', gateway: '10.20.0.1' }] }, undefined],
  [{ _note: 'x', '//': 'x', description: 'x' }, undefined],
])('%j with the flat file %j may be meant', (ipam, flat) => {
  expect(parse({ range: RANGE, ...ipam }, flat).warnings).toEqual([]);
});
