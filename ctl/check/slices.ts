import { type Cidr, formatCidr, overlaps, parseCidr, spanOf } from '../../lib/address/cidr.ts';
import { compareValues } from '../../lib/address/spans.ts';
import type { NodeSlicePool } from '../../lib/records/kinds.ts';
import type { Inventory } from '../inventory.ts';
import { counted, some } from '../output/words.ts';

/** Only the operator changes slices, so these are reported and never repaired. */
export interface SliceFinding {
  readonly kind: 'slice-overlap' | 'slice-unlisted' | 'slice-orphan' | 'slice-missing' | 'malformed';
  readonly message: string;
}

interface Slice {
  readonly node: string;
  readonly subnet: Cidr;
}

const keyOf = (node: string, subnet: Cidr): string => `${node} ${formatCidr(subnet)}`;

/** `nodes` is empty when they cannot be listed. */
export function auditSlices({ snapshot, ledger }: Inventory, nodes: ReadonlySet<string>): SliceFinding[] {
  if (!snapshot.slices) return [];
  const occupied = new Map(
    ledger.pools.flatMap(({ ref, holdings }) =>
      ref?.node !== undefined && holdings.length > 0 ? [[keyOf(ref.node, ref.subnet), ref] as const] : [],
    ),
  );
  const listed = new Set<string>();
  const findings = [...snapshot.slices.values()].flatMap((pool) => {
    const { slices, unreadable } = slicesOf(pool);
    for (const { node, subnet } of slices) listed.add(keyOf(node, subnet));
    const served = new Set(slices.map(({ node }) => node));
    const waiting = [...nodes].filter((node) => !served.has(node));
    const idle = slices.filter(
      ({ node, subnet }) => nodes.size > 0 && !nodes.has(node) && !occupied.has(keyOf(node, subnet)),
    );
    const say = (kind: SliceFinding['kind'], fault: string) => ({
      kind,
      message: `NodeSlicePool ${pool.metadata.name} ${fault}`,
    });
    return [
      ...unreadable.map((text) =>
        say('malformed', `lists the slice ${JSON.stringify(text)}, which is not a subnet`),
      ),
      ...overlapping(slices).map((pair) =>
        say(
          'slice-overlap',
          `gives ${pair.map(({ node, subnet }) => `${formatCidr(subnet)} to ${node}`).join(' and ')}`,
        ),
      ),
      ...idle.map(({ node, subnet }) =>
        say('slice-orphan', `keeps ${formatCidr(subnet)} for ${node}, which is no node`),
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

function slicesOf({ status }: NodeSlicePool): { slices: Slice[]; unreadable: string[] } {
  const [slices, unreadable] = [new Array<Slice>(), new Array<string>()];
  for (const { nodeName: node, sliceRange } of status?.allocations ?? []) {
    if (node === '') continue;
    const subnet = parseCidr(sliceRange);
    if (subnet) slices.push({ node, subnet });
    else unreadable.push(sliceRange);
  }
  return { slices, unreadable };
}

/** Subnets nest or lie apart, so in this order each one need only be compared with the last that was not nested. */
function overlapping(slices: readonly Slice[]): [Slice, Slice][] {
  const sorted = slices.toSorted(
    ({ subnet: a }, { subnet: b }) =>
      a.family - b.family || compareValues(spanOf(a).first, spanOf(b).first) || a.prefix - b.prefix,
  );
  const pairs: [Slice, Slice][] = [];
  let outer: Slice | undefined;
  for (const slice of sorted) {
    if (!outer || !overlaps(outer.subnet, slice.subnet)) outer = slice;
    else if (outer.node !== slice.node) pairs.push([outer, slice]);
  }
  return pairs;
}
