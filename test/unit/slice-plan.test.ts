import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Cidr, formatCidr, masked, overlaps, parseCidr } from '../../lib/address/cidr.ts';
import { narrowToSlice } from '../../lib/allocation/slice.ts';
import { assignSlices, type Occupant, slicesIn, standingOf } from '../../lib/allocation/slice-plan.ts';
import { Slicing } from '../../lib/allocation/slicing.ts';
import { networksIn } from '../../lib/config/definition.ts';

const RUNS = { seed: 4, numRuns: 500 };
const NODES = ['a', 'b', 'c', 'd', 'e'];

function rangeOf(ipam) {
  const [found] = networksIn(JSON.stringify({ ipam: { type: 'whereabouts', ...ipam } }), 'net');
  if ('error' in found) throw found.error;
  return found.network.ranges[0];
}

const block = (host: number, prefix: number): Cidr => masked(parseCidr(`10.0.0.${host}/${prefix}`)!);
const blocks = fc
  .tuple(fc.nat(127), fc.integer({ min: 27, max: 32 }))
  .map(([host, prefix]) => block(host, prefix));
const assignments = fc.record({ node: fc.constantFrom(...NODES), slice: blocks });
const occupants = fc.array(
  fc
    .tuple(assignments, fc.constantFrom<Occupant['state']>('live', 'listed', 'leaving'))
    .map(([each, state]) => ({ ...each, state })),
  { maxLength: 5 },
);

test('the free slices are exactly those in which the plugin would find an address, less the taken ones', async () => {
  const picks = fc.array(
    fc.nat(63).map((host) => `10.0.0.${host}`),
    { maxLength: 3 },
  );
  const some = fc.array(blocks, { maxLength: 6 });
  await fc.assert(
    fc.property(
      some,
      some,
      picks,
      fc.integer({ min: 26, max: 32 }),
      (excluded, taken, pick_addresses, prefix) => {
        const range = rangeOf({ range: '10.0.0.0/26', exclude: excluded.map(formatCidr), pick_addresses });
        const size = 2 ** (32 - prefix);
        const usable = Array.from({ length: 64 / size }, (_, at) => block(at * size, prefix)).filter(
          (slice) => {
            const { allowed, picks } = narrowToSlice(range, slice);
            return (picks ?? allowed).length > 0;
          },
        );
        const slicing = new Slicing(range, prefix);
        expect(slicing.total).toBe(BigInt(usable.length));
        expect([...slicing.free(taken)]).toEqual(
          usable.filter((slice) => !taken.some((each) => overlaps(each, slice))),
        );
      },
    ),
    RUNS,
  );
});

test("an assignment keeps what was listed, overlaps nothing of another's, and leaves no node waiting beside a free slice", async () => {
  const slicing = new Slicing(rangeOf({ range: '10.0.0.0/26' }), 29);
  await fc.assert(
    fc.property(
      fc.array(assignments, { maxLength: 4 }),
      occupants,
      fc.subarray(NODES),
      (listed, occupied, names) => {
        const nodes = new Set(names);
        const result = assignSlices(listed, occupied, nodes, slicing);
        expect(result.slice(0, listed.length)).toEqual(listed);
        for (const added of result.slice(listed.length)) {
          expect(names).toContain(added.node);
          expect(result.filter(({ slice }) => overlaps(slice, added.slice))).toEqual([added]);
          for (const other of occupied.filter(({ slice }) => overlaps(slice, added.slice))) {
            expect(other).toMatchObject(added);
            expect(other.state).not.toBe('leaving');
          }
        }
        if (standingOf(result, nodes, slicing).waiting.length > 0) {
          expect(slicing.countFree(slicesIn([...result, ...occupied]))).toBe(0n);
        }
      },
    ),
    RUNS,
  );
});
