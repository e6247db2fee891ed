import { type Cidr, contains, formatCidr, masked, parseCidr, sameSubnet } from '../address/cidr.ts';
import { compareValues } from '../address/spans.ts';
import type { NodeSlicePool } from '../records/kinds.ts';
import type { Slicing } from './slicing.ts';

/** The Go controllers hand out only the slices listed as free, so these let nodes join after a roll-back. */
const FREE_SLICES_LISTED = 32;

export interface Assignment {
  readonly node: string;
  readonly slice: Cidr;
}

/** A slice that the NodeSlicePool does not list, though a node may be using it. */
export interface Occupant extends Assignment {
  /**
   * - `live`: the node's pool has entries.
   * - `listed`: another NodeSlicePool of the same addresses lists it, such as that from before an edit.
   * - `leaving`: the node's pool is being deleted.
   */
  readonly state: 'live' | 'listed' | 'leaving';
}

export interface Standing {
  /** The one slice that each node allocates from. */
  readonly current: readonly Assignment[];
  /** Slices of deleted nodes, and from before an edit. Each stays listed until its pool is empty. */
  readonly draining: readonly Assignment[];
  /** Nodes without a current slice, by name. */
  readonly waiting: readonly string[];
}

export const assignmentsIn = (pool: NodeSlicePool | undefined): Assignment[] =>
  (pool?.status?.allocations ?? []).flatMap(({ nodeName: node, sliceRange }) => {
    const slice = parseCidr(sliceRange);
    return node && slice ? [{ node, slice: masked(slice) }] : [];
  });

export const slicesIn = (assignments: readonly Assignment[]): Cidr[] => assignments.map(({ slice }) => slice);

export function standingOf(
  listed: readonly Assignment[],
  nodes: ReadonlySet<string>,
  slicing: Slicing,
): Standing {
  const waiting = new Set(nodes);
  const { current = [], draining = [] } = Object.groupBy(listed, ({ node, slice }) =>
    slicing.offers(slice) && waiting.delete(node) ? 'current' : 'draining',
  );
  return { current, draining, waiting: [...waiting].sort() };
}

/**
 * The list with a slice for each waiting node, as far as they last. A node gets back what it occupies. A new slice
 * overlaps nothing listed or occupied, not even the node's own: only within one pool are addresses sure to differ.
 */
export function assignSlices(
  listed: readonly Assignment[],
  occupants: readonly Occupant[],
  nodes: ReadonlySet<string>,
  slicing: Slicing,
): Assignment[] {
  const { subnet } = slicing;
  const lacking = new Set(standingOf(listed, nodes, slicing).waiting);
  const regained = undisputed(listed, occupants).filter(({ node, slice, state }) => {
    if (state === 'leaving' || !nodes.has(node)) return false;
    if (slicing.offers(slice) && lacking.delete(node)) return true;
    return state === 'live' && slice.prefix >= subnet.prefix && contains(subnet, slice);
  });
  const free = slicing.free(slicesIn([...listed, ...occupants]));
  const fresh = [...lacking].flatMap((node) => {
    const { value: slice } = free.next();
    return slice ? [{ node, slice }] : [];
  });
  return [...listed, ...regained.map(({ node, slice }) => ({ node, slice })), ...fresh];
}

/** The occupants that overlap no listed slice, and no occupant other than the same node in the same slice. */
function undisputed(listed: readonly Assignment[], occupants: readonly Occupant[]): Occupant[] {
  // Blocks are nested or apart, so in this order each group starts with the block that holds the rest.
  const groups: [Assignment | Occupant, ...(Assignment | Occupant)[]][] = [];
  for (const each of [...listed, ...occupants].sort(bySlice)) {
    const group = groups.at(-1);
    if (group && contains(group[0].slice, each.slice)) group.push(each);
    else groups.push([each]);
  }
  return groups.flatMap((group) => {
    const [{ node, slice }] = group;
    const alike = group.filter(
      (each): each is Occupant => 'state' in each && each.node === node && sameSubnet(each.slice, slice),
    );
    if (alike.length < group.length) return [];
    return alike.find(({ state }) => state !== 'listed') ?? alike.slice(0, 1);
  });
}

export const bySlice = ({ slice: a }: Assignment, { slice: b }: Assignment): number =>
  a.family - b.family || compareValues(a.value, b.value) || a.prefix - b.prefix;

export const allocationOf = ({ node, slice }: Assignment) => ({
  nodeName: node,
  sliceRange: formatCidr(slice),
});

/** `status.allocations`. Draining slices come last, because a plugin takes the first that it finds for its node. */
export function allocationsFor({ current, draining }: Standing, slicing: Slicing) {
  const free = slicing
    .free(slicesIn([...current, ...draining]))
    .take(FREE_SLICES_LISTED)
    .map((slice) => ({ node: '', slice }));
  return [...[...current, ...free].sort(bySlice), ...draining].map(allocationOf);
}
