import * as fc from 'fast-check';

export const seeded = { seed: 263, numRuns: 500 };

const v4 = fc.bigInt(0n, 2n ** 32n - 1n).map((value) => ({ family: 4 as const, value }));
// Mostly zero groups: a "::" at either end is what makes a name illegal. Below 0xffff, none is IPv4-mapped.
const v6 = fc
  .array(fc.oneof(fc.constant(0n), fc.constant(0n), fc.bigInt(0n, 0xfffen)), { minLength: 8, maxLength: 8 })
  .map((groups) => ({ family: 6 as const, value: groups.reduce((sum, one) => (sum << 16n) | one) }));
export const address = fc.oneof(v4, v6);

export const subnet = address.chain((base) =>
  fc.nat(base.family === 4 ? 32 : 128).map((prefix) => ({ ...base, prefix })),
);

/** Names as people choose them, and as they should not. */
export const anyName = fc.oneof(
  fc.constantFrom('', 'blue', 'blue-net', 'Blue_Net', '-', '.', 'a..b', 'a/b', 'a.'),
  fc.string({ unit: 'binary' }),
  fc.integer({ min: 200, max: 300 }).map((length) => 'n'.repeat(length)),
  fc.string({ unit: fc.constantFrom(...'a0-._Z '), maxLength: 300, size: 'max' }),
);
