import { overlaps, usableSpan } from '../address/cidr.ts';
import { includes, sizeOf, type Span, type Spans, union } from '../address/spans.ts';
import { isResting } from '../allocation/choose.ts';
import { narrowToSlice } from '../allocation/slice.ts';
import type { Network } from '../config/network.ts';
import { candidateSpans } from '../config/ranges.ts';
import type { Pool, PoolRef } from '../records/pool.ts';
import { identifyPool, networksOfPool, rangesIn } from './pool-identity.ts';
import type { Snapshot } from './snapshot.ts';

export type Records = Pick<Snapshot, 'pools' | 'reservations' | 'slices' | 'definitions'>;

export interface PoolSpace {
  readonly pool: Pool;
  readonly ref: PoolRef;
  /** Whether a definition says what it offers. */
  readonly defined: boolean;
  readonly offered: Spans;
  /** What it offers but cannot give: another pool of its network has it, or its own entry is malformed. */
  readonly unavailable: readonly bigint[];
}

export interface Capacity {
  readonly total: bigint;
  /** A resting address counts, since a full pool hands it out. */
  readonly free: bigint;
}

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

export function spacesIn(records: Records): PoolSpace[] {
  const pools = [...records.pools.values()].flatMap(({ namespace, content: pool }) => {
    if (!pool) return [];
    const ref = identifyPool(pool, records);
    return [{ pool, ref, network: `${namespace}/${ref.networkName}` }];
  });
  const byNetwork = Map.groupBy(pools, ({ network }) => network);
  const unsliced = Map.groupBy(
    pools.filter(({ ref }) => ref.node === undefined),
    ({ network }) => network,
  );
  return pools.map(({ pool, ref, network }) => {
    // Slices do not overlap each other, and there may be thousands.
    const others = (ref.node === undefined ? byNetwork : unsliced).get(network) ?? [];
    const elsewhere = others.flatMap((other) =>
      other.pool !== pool && overlaps(other.ref.subnet, ref.subnet) ? [...other.pool.entries.keys()] : [],
    );
    return spaceOf(pool, ref, records, elsewhere);
  });
}

/** `elsewhere` are addresses that the other pools of its network have. */
export function spaceOf(
  pool: Pool,
  ref: PoolRef,
  records: Pick<Snapshot, 'definitions'>,
  elsewhere: readonly bigint[],
): PoolSpace {
  const networks = networksOfPool(records, ref);
  const offered = offeredBy(ref, networks);
  const apart = networks.length > 0 && networks.every(({ reservations }) => !reservations);
  const unavailable = [...new Set([...(apart ? [] : elsewhere), ...pool.blocked])].filter(
    (value) => !pool.entries.has(value) && includes(offered, value),
  );
  return { pool, ref, defined: networks.length > 0, offered, unavailable };
}

export function capacityOf({ pool, offered, unavailable }: PoolSpace): Capacity {
  const total = sizeOf(offered);
  const used = pool.entries
    .values()
    .filter((entry) => !isResting(entry) && includes(offered, entry.address.value));
  return { total, free: used.reduce((left) => left - 1n, total - BigInt(unavailable.length)) };
}
