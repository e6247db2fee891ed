import { expect, test } from 'vitest';
import { formatAddress } from '../../../lib/address/address.ts';
import { formatCidr } from '../../../lib/address/cidr.ts';
import { sortRequested } from '../../../lib/config/requested.ts';
import { parse, RANGE, refusal } from './samples.ts';

const network = parse({
  range: RANGE,
  range_end: '10.20.0.99',
  exclude: ['10.20.0.50'],
  gateway: '10.20.0.1',
  ipRanges: [{ range: 'fd00::/64', pick_addresses: ['fd00::5'] }],
});

function sort(ips, gateways = [], on = network) {
  const { requested, statics } = sortRequested(on, ips, gateways);
  return {
    requested: requested.map(formatAddress),
    statics: statics.map(
      ({ address, gateway }) => formatCidr(address) + (gateway ? ` via ${formatAddress(gateway)}` : ''),
    ),
  };
}

test('an address that a range could hand out is requested once, however it is spelt', () => {
  expect(sort(['10.20.0.7/24', 'FD00:0::5', '10.20.0.07', '10.20.0.7/16'])).toEqual({
    requested: ['10.20.0.7', 'fd00::5'],
    statics: [],
  });
});

test("one that is excluded, out of bounds or not picked is static, with the subnet's prefix and no gateway", () => {
  expect(sort(['10.20.0.50', '10.20.0.200', 'fd00::6'])).toEqual({
    requested: [],
    statics: ['10.20.0.50/24', '10.20.0.200/24', 'fd00::6/64'],
  });
});

test('one outside every subnet needs a prefix length in one of its spellings', () => {
  expect(sort(['10.9.0.5', '10.9.0.5/16', '10.9.0.5']).statics).toEqual(['10.9.0.5/16']);
  expect(refusal(() => sort(['10.9.0.5']))).toEqual({
    code: 7,
    message: expect.stringContaining('needs a prefix'),
  });
});

test('configured addresses come first, once, and GATEWAY goes to each static address whose subnet holds it', () => {
  const addresses = [
    { address: '10.8.0.5/24', gateway: '10.8.0.1' },
    { address: '10.9.0.5/24', gateway: '10.9.0.1' },
  ];
  expect(
    sort(['10.9.0.6/24', '10.8.0.5', '10.7.0.5/24'], ['10.9.0.254'], parse({ addresses })).statics,
  ).toEqual([
    '10.8.0.5/24 via 10.8.0.1',
    '10.9.0.5/24 via 10.9.0.254',
    '10.9.0.6/24 via 10.9.0.254',
    '10.7.0.5/24',
  ]);
});

test('a malformed request, or one for too many addresses, is refused', () => {
  expect(refusal(() => sort(['10.20.0'])).message).toContain('invalid requested address "10.20.0"');
  const many = Array.from({ length: 257 }, (_, n) => `fd01::${n}/64`);
  expect(refusal(() => sort(many)).message).toContain('too many requested addresses');
});
