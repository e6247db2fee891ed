import { type Cidr, contains, parseCidr, usableSpan } from '../address/cidr.ts';
import { includes, intersect } from '../address/spans.ts';
import type { Range } from '../config/network.ts';
import type { NodeSlicePool } from '../records/kinds.ts';

/** The part of a range that lies in a slice. The subnet, and so the prefix in results, stays the whole range's. */
export function narrowToSlice(range: Range, slice: Cidr): Range {
  const allowed = intersect(range.allowed, usableSpan(slice));
  return { ...range, allowed, picks: range.picks?.filter((value) => includes(allowed, value)) };
}

/** Every slice listed for a node. After a network is edited, one that still has addresses stays listed. */
export const slicesOfNode = (pool: NodeSlicePool, node: string): Cidr[] =>
  (pool.status?.allocations ?? []).flatMap(({ nodeName, sliceRange }) =>
    nodeName === node ? (parseCidr(sliceRange) ?? []) : [],
  );

/** The slice that a node allocates from: inside the range, and of the configured size if it has one of that size. */
export function activeSlice(slices: readonly Cidr[], subnet: Cidr, prefix: number): Cidr | undefined {
  const inside = slices.filter((slice) => slice.prefix >= subnet.prefix && contains(subnet, slice));
  return inside.find((slice) => slice.prefix === prefix) ?? inside[0];
}
