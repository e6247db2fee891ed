import { isIP } from 'node:net';
import * as fc from 'fast-check';
import { IPv4, IPv6 } from 'ip-num';
import { describe, expect, test } from 'vitest';
import { formatAddress, fullGroups, parseAddress } from '../../lib/address/address.ts';
import { contains, formatCidr, masked, parseCidr } from '../../lib/address/cidr.ts';
import { includes, intersect, sizeOf, subtract } from '../../lib/address/spans.ts';

const seeded = { seed: 20, numRuns: 1000 };
const v4 = fc.bigInt(0n, 2n ** 32n - 1n).map((value) => ({ family: 4 as const, value }));
// Mostly zero groups, where the compression rules matter.
const v6 = fc
  .array(fc.oneof(fc.constant(0), fc.integer({ min: 0, max: 0xfffe })), { minLength: 8, maxLength: 8 })
  .map((groups) => ({
    family: 6 as const,
    value: groups.reduce((sum, one) => (sum << 16n) | BigInt(one), 0n),
  }));

describe('addresses', () => {
  test.each([
    ['010.0.0.08', '10.0.0.8'],
    [' 10.0.0.1\r\n', '10.0.0.1'],
    ['2001:0DB8:0000:0000:0000:0000:0000:0010', '2001:db8::10'],
    ['1:0:0:2:0:0:3:4', '1::2:0:0:3:4'],
    ['1:0:0:2:0:0:0:4', '1:0:0:2::4'],
    ['1:0:2:3:4:5:6:7', '1:0:2:3:4:5:6:7'],
    ['::ffff:10.0.0.1', '10.0.0.1'],
    ['64:ff9b::10.0.0.1', '64:ff9b::a00:1'],
    ['::', '::'],
  ])('%j is %s', (text, canonical) => expect(formatAddress(parseAddress(text))).toBe(canonical));

  test.each([
    ...['', '10.0.0', '10.0.0.256', '10.0.0.1.', '0x0a.0.0.1', '10.0.0.-1', '10.0.0.1/24', '10.0.0.1 0'],
    ...['fe80::1%eth0', '1::2::3', ':::', '1:2:3:4:5:6:7', '1:2:3:4:5:6:7:8:9', '12345::', '[::1]'],
  ])('%j is not an address', (text) => expect(parseAddress(text)).toBeUndefined());

  test('ip-num alone would refuse leading zeros, accept a zone and take a mapped address for IPv6', () => {
    expect(() => new IPv4('010.0.0.08')).toThrow('invalid Octet');
    expect(() => new IPv6('64:ff9b::010.0.0.1')).toThrow();
    expect(formatAddress(parseAddress('64:ff9b::010.0.0.1'))).toBe('64:ff9b::a00:1');
    expect(new IPv6('fe80::1%eth0').zoneId).toBe('eth0');
    expect(new IPv6('::ffff:10.0.0.1').toString()).toBe('0:0:0:0:0:ffff:a00:1');
  });

  test('every address survives printing and reading', async () => {
    await fc.assert(
      fc.property(fc.oneof(v4, v6), (address) => {
        expect(parseAddress(formatAddress(address))).toEqual(address);
      }),
      seeded,
    );
  });

  test('IPv6 is read in full and in upper case, and printed as the URL standard prints it', async () => {
    await fc.assert(
      fc.property(v6, (address) => {
        const full = fullGroups(address.value).join(':').toUpperCase();
        expect(parseAddress(full)).toEqual(address);
        expect(`[${formatAddress(address)}]`).toBe(new URL(`http://[${full}]`).hostname);
      }),
      seeded,
    );
  });

  test('without leading zeros, text is an address exactly when Node.js says so', async () => {
    const piece = fc.constantFrom('1', 'ffff', 'Ab', ':', ':', '::', '1:2:3:', '1.2.3.4', '.', '256', 'g');
    await fc.assert(
      fc.property(fc.string({ unit: piece, maxLength: 9 }), (text) => {
        expect(parseAddress(text) !== undefined).toBe(isIP(text) !== 0);
      }),
      { ...seeded, numRuns: 10_000 },
    );
  });
});

describe('subnets', () => {
  test.each([
    '10.0.0.0',
    '10.0.0.0/',
    '10.0.0.0/33',
    '::/129',
    '10.0.0.0/-1',
    '10.0.0.0/8/8',
    '::ffff:1.2.3.4/95',
  ])('%j is not one', (text) => expect(parseCidr(text)).toBeUndefined());

  test('a subnet survives printing and reading, and holds the address it was masked from', async () => {
    await fc.assert(
      fc.property(fc.oneof(v4, v6), fc.nat(128), (address, length) => {
        const cidr = { ...address, prefix: address.family === 4 ? length % 33 : length };
        expect(parseCidr(formatCidr(cidr))).toEqual(cidr);
        expect(contains(masked(cidr), address)).toBe(true);
      }),
      seeded,
    );
  });
});

test('spans subtract, intersect and count as sets do', async () => {
  const span = fc
    .tuple(fc.bigInt(0n, 40n), fc.bigInt(0n, 20n))
    .map(([first, more]) => ({ first, last: first + more }));
  const universe = Array.from({ length: 64 }, (_, index) => BigInt(index));
  const within = ({ first, last }, value) => first <= value && value <= last;
  await fc.assert(
    fc.property(span, fc.array(span, { maxLength: 4 }), span, (whole, holes, limit) => {
      const spans = intersect(subtract(whole, holes), limit);
      const expected = universe.filter(
        (value) => within(whole, value) && within(limit, value) && !holes.some((hole) => within(hole, value)),
      );
      expect(universe.filter((value) => includes(spans, value))).toEqual(expected);
      expect(sizeOf(spans)).toBe(BigInt(expected.length));
    }),
    seeded,
  );
});
