import { type Cidr, formatCidr, overlaps, parseCidr } from '../../lib/address/cidr.ts';
import { type Assignment, assignmentsIn, bySlice } from '../../lib/allocation/slice-plan.ts';
import type { NodeSlicePool } from '../../lib/records/kinds.ts';
import type { Inventory } from '../inventory.ts';
import { counted, some } from '../../lib/words.ts';

/** Only the operator changes slices, so these are reported and never repaired. */
export interface SliceFinding {
  readonly kind: 'slice-overlap' | 'slice-unlisted' | 'slice-orphan' | 'slice-missing' | 'malformed';
  readonly message: string;
}

const keyOf = (node: string, subnet: Cidr): string => `${node} ${formatCidr(subnet)}`;

/** `nodes` is empty when they cannot be listed. */
export function auditSlices({ snapshot, index }: Inventory, nodes: ReadonlySet<string>): SliceFinding[] {
  if (!snapshot.slices) return [];
  const occupied = new Map(
    index.pools.flatMap(({ ref, allocations }) =>
      ref.node !== undefined && allocations.size > 0 ? [[keyOf(ref.node, ref.subnet), ref] as const] : [],
    ),
  );
  const listed = new Set<string>();
  const findings = [...snapshot.slices.values()].flatMap((pool) => {
    const slices = assignmentsIn(pool);
    for (const { node, slice } of slices) listed.add(keyOf(node, slice));
    const served = new Set(slices.map(({ node }) => node));
    const waiting = [...nodes].filter((node) => !served.has(node));
    const idle = slices.filter(
      ({ node, slice }) => nodes.size > 0 && !nodes.has(node) && !occupied.has(keyOf(node, slice)),
    );
    const say = (kind: SliceFinding['kind'], fault: string) => ({
      kind,
      message: `NodeSlicePool ${pool.metadata.name} ${fault}`,
    });
    return [
      ...unreadableIn(pool).map((text) =>
        say('malformed', `lists the slice ${JSON.stringify(text)}, which is not a subnet`),
      ),
      ...overlapping(slices).map((pair) =>
        say(
          'slice-overlap',
          `gives ${pair.map(({ node, slice }) => `${formatCidr(slice)} to ${node}`).join(' and ')}`,
        ),
      ),
      ...idle.map(({ node, slice }) =>
        say('slice-orphan', `keeps ${formatCidr(slice)} for ${node}, which is no node`),
      ),
      ...(waiting.length > 0
        ? [say('slice-missing', `has no slice for ${counted(waiting.length, 'node')}: ${some(waiting)}`)]
        : []),
    ];
  });
  for (const [key, { name, node = '' }] of occupied) {
    const message = `pool ${name} has addresses, but no NodeSlicePool gives its slice to ${node}`;
    if (!listed.has(key)) findings.push({ kind: 'slice-unlisted', message });
  }
  return findings;
}

const unreadableIn = ({ status }: NodeSlicePool): string[] =>
  (status?.allocations ?? []).flatMap(({ nodeName, sliceRange }) =>
    nodeName && !parseCidr(sliceRange) ? [sliceRange] : [],
  );

/** Subnets nest or lie apart, so in this order each one need only be compared with the last that was not nested. */
function overlapping(slices: readonly Assignment[]): [Assignment, Assignment][] {
  const pairs: [Assignment, Assignment][] = [];
  let outer: Assignment | undefined;
  for (const each of slices.toSorted(bySlice)) {
    if (!outer || !overlaps(outer.slice, each.slice)) outer = each;
    else if (outer.node !== each.node) pairs.push([outer, each]);
  }
  return pairs;
}
