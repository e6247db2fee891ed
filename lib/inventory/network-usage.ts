// What a network can still hand out, across its ranges and pools. `pool-usage.ts` counts one pool.
import { overlaps } from '../address/cidr.ts';
import { includes, sizeOf, union } from '../address/spans.ts';
import { narrowToSlice } from '../allocation/slice.ts';
import type { Network, Range } from '../config/network.ts';
import { candidateSpans } from '../config/ranges.ts';
import { isUsable } from '../pools/pool.ts';
import { keyOf } from '../records/names.ts';
import { listPools, type Pool } from '../store/listing.ts';
import { rangesIn } from './networks.ts';
import { type Capacity, ownedIn, shareTaken } from './pool-usage.ts';
import type { Records } from './snapshot.ts';

/** A NetworkAttachmentDefinition's usage. A pod may need several addresses: the figures are for the scarcest. */
export interface NetworkUsage extends Capacity {
  /** `namespace/name`. */
  readonly name: string;
  /** The names of its pools that exist. */
  readonly pools: readonly string[];
  /** The ranges that the figures are for. */
  readonly ranges: readonly Range[];
}

export interface Usage {
  readonly networks: readonly NetworkUsage[];
  /** By pool name: what its networks can still take from other pools once it is full. Absent for an unknown pool. */
  readonly fallbackFree: ReadonlyMap<string, bigint>;
}

/** A range, the pool that records it once it has been used, and the addresses that it cannot give. */
interface Supply {
  readonly range: Range;
  readonly pool?: string;
  readonly taken: readonly bigint[];
}

/** `namespace` is where the plugin keeps its records. */
export function usageOf(
  records: Records,
  namespace: string,
  known: readonly Pool[] = listPools(records),
): Usage {
  const byNetworkName = Map.groupBy(known, ({ ref }) => ref.networkName);
  const fallbackFree = new Map<string, bigint>();
  const networks = [...(records.definitions?.values() ?? [])].flatMap((definition) => {
    const supplies = (network: Network) =>
      suppliesOf(network, byNetworkName.get(network.networkName) ?? [], namespace);
    const { inline = [], named = [] } = Object.groupBy(definition.networks, ({ pools }) =>
      pools.length > 0 ? 'named' : 'inline',
    );
    const open = named.filter((network) => !isDraining(network, records));
    const groups = [
      ...inline.flatMap((network) => alternativesIn(network, supplies(network))),
      ...Map.groupBy(
        (open.length > 0 ? open : named).flatMap(supplies),
        ({ range }) => range.subnet.family,
      ).values(),
    ];
    const measured = groups.map((group) => ({ group, ...measure(group) }));
    for (const { group, free } of measured) {
      for (const [pool, own] of Map.groupBy(group, (supply) => supply.pool)) {
        if (pool === undefined) continue;
        const elsewhere = own.length === group.length ? 0n : free - measure(own).free;
        const least = fallbackFree.get(pool) ?? elsewhere;
        fallbackFree.set(pool, elsewhere < least ? elsewhere : least);
      }
    }
    const [fullest] = measured.sort((a, b) => shareTaken(b) - shareTaken(a) || Number(a.free - b.free));
    if (!fullest) return [];
    const { group, total, free } = fullest;
    const pools = [...new Set(groups.flat().flatMap(({ pool }) => pool ?? []))];
    return [{ name: keyOf(definition), total, free, pools, ranges: group.map(({ range }) => range) }];
  });
  return { networks, fallbackFree };
}

function isDraining({ pools: [name = ''] }: Network, { addressPools }: Records): boolean {
  const pool = addressPools?.get(name);
  return isUsable(pool) && pool.draining;
}

function suppliesOf(network: Network, candidates: readonly Pool[], home: string): Supply[] {
  const used = candidates.filter(({ ref }) => rangesIn(network, ref).length > 0);
  // Pools in different namespaces know nothing of each other, and a network allocates in only one.
  const namespace = used.some((each) => each.namespace === home) ? home : (used[0]?.namespace ?? home);
  const own = used.filter((each) => each.namespace === namespace);
  // Slices do not overlap each other, and there may be thousands.
  const rivals = candidates.filter(
    (each) => network.reservations && each.namespace === namespace && !(network.slice && each.ref.node),
  );
  const supply = (range: Range, known?: Pool): Supply => ({
    range,
    pool: known?.ref.name,
    taken: [
      ...(known ? [...ownedIn(known), ...known.blocked] : []),
      ...rivals
        .filter((each) => each !== known && overlaps(each.ref.subnet, known?.ref.subnet ?? range.subnet))
        .flatMap(({ allocations }) => [...allocations.keys()]),
    ],
  });
  const poolsOfRange = Map.groupBy(
    own.flatMap((known) => rangesIn(network, known.ref).map((range) => ({ range, known }))),
    ({ range }) => range,
  );
  return network.ranges.flatMap(
    (range) =>
      poolsOfRange
        .get(range)
        ?.map(({ known }) => supply(network.slice ? narrowToSlice(range, known.ref.subnet) : range, known)) ??
      supply(range),
  );
}

/** The groups from each of which a pod on some node needs one address. */
function alternativesIn({ rangeSelection, slice }: Network, supplies: readonly Supply[]): Supply[][] {
  if (rangeSelection === 'all' || slice) return supplies.map((supply) => [supply]);
  return [...Map.groupBy(supplies, ({ range }) => range.subnet.family).values()].flatMap((ofFamily) => {
    const bySelector = Map.groupBy(ofFamily, ({ range }) => JSON.stringify(range.nodeSelector));
    const everywhere = ofFamily.filter(({ range }) => range.nodeSelector.length === 0);
    return [...bySelector.values()].map((same) => [...new Set([...same, ...everywhere])]);
  });
}

function measure(group: readonly Supply[]): Capacity {
  const offered = union(group.flatMap(({ range }) => candidateSpans(range)));
  const taken = new Set(group.flatMap(({ taken }) => taken.filter((value) => includes(offered, value))));
  const total = sizeOf(offered);
  return { total, free: total - BigInt(taken.size) };
}
