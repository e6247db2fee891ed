import { overlaps, usableSpan } from '../address/cidr.ts';
import { includes, sizeOf, type Span, type Spans, union } from '../address/spans.ts';
import { narrowToSlice } from '../allocation/slice.ts';
import type { Network } from '../config/network.ts';
import { candidateSpans } from '../config/ranges.ts';
import { listPools, type Pool } from '../store/listing.ts';
import type { PoolRef } from '../store/pool.ts';
import { networksOfPool, rangesIn } from './networks.ts';
import type { Records } from './snapshot.ts';

// How full a pool is.

export interface PoolSpace {
  readonly pool: Pool;
  /** Whether a definition says what it offers. */
  readonly defined: boolean;
  readonly offered: Spans;
  /** What it offers but cannot give: another pool of its network has it, or its own record is malformed. */
  readonly unavailable: readonly bigint[];
}

export interface Capacity {
  readonly total: bigint;
  /** A cooling address counts, since a full pool hands it out. */
  readonly free: bigint;
}

/** The share in use from which a pool or a network is reported. The alerts have the same threshold. */
export const NEARLY_FULL = 0.9;

/** From 0 to 1, rounded down to four places. */
export const shareTaken = ({ total, free }: Capacity): number =>
  total > 0n ? Number((10_000n * (total - free)) / total) / 10_000 : 1;

/** What the pool's networks can hand out, after bounds and exclusions. With no network known, all usable addresses. */
function offeredBy(ref: PoolRef, networks: readonly Network[]): Span[] {
  const offered = networks
    .flatMap((network) => rangesIn(network, ref))
    .map((range) => (ref.node === undefined ? range : narrowToSlice(range, ref.subnet)))
    .map(candidateSpans);
  return offered.length > 0 ? union(offered.flat()) : [usableSpan(ref.subnet)];
}

export function spacesIn(records: Records, pools: readonly Pool[] = listPools(records)): PoolSpace[] {
  const spaceName = ({ namespace, ref }: Pool): string => `${namespace}/${ref.networkName}`;
  const all = Map.groupBy(pools, spaceName);
  const unsliced = Map.groupBy(
    pools.filter(({ ref }) => ref.node === undefined),
    spaceName,
  );
  return pools.map((pool) => {
    // Slices do not overlap each other, and there may be thousands.
    const others = (pool.ref.node === undefined ? all : unsliced).get(spaceName(pool)) ?? [];
    const elsewhere = others.flatMap((other) =>
      other !== pool && overlaps(other.ref.subnet, pool.ref.subnet) ? [...other.allocations.keys()] : [],
    );
    return spaceOf(pool, records, elsewhere);
  });
}

/** `elsewhere` are addresses that the other pools of its network have. */
export function spaceOf(pool: Pool, records: Records, elsewhere: readonly bigint[]): PoolSpace {
  const networks = networksOfPool(records, pool.ref);
  const offered = offeredBy(pool.ref, networks);
  const apart = networks.length > 0 && networks.every(({ reservations }) => !reservations);
  const unavailable = [...new Set([...(apart ? [] : elsewhere), ...pool.blocked])].filter(
    (value) => !pool.allocations.has(value) && includes(offered, value),
  );
  return { pool, defined: networks.length > 0, offered, unavailable };
}

/** The addresses that have an owner. */
export const ownedIn = ({ allocations }: Pool): bigint[] =>
  [...allocations.values()].flatMap(({ state, address }) => (state === 'cooling' ? [] : address.value));

export function capacityOf({ pool, offered, unavailable }: PoolSpace): Capacity {
  const total = sizeOf(offered);
  const used = ownedIn(pool).filter((value) => includes(offered, value));
  return { total, free: total - BigInt(used.length + unavailable.length) };
}
