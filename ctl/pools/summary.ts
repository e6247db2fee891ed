import { formatCidr, overlaps } from '../../lib/address/cidr.ts';
import { includes, sizeOf, type Spans } from '../../lib/address/spans.ts';
import { isResting } from '../../lib/allocation/choose.ts';
import { offeredBy } from '../../lib/cleanup/capacity.ts';
import { definitionFacts, keyOf } from '../../lib/cleanup/facts.ts';
import { identifyPool, networksOfPool, rangesIn } from '../../lib/cleanup/pool-identity.ts';
import { ifReadable, listTable, type Snapshot, storedPool } from '../../lib/cleanup/snapshot.ts';
import { DEFINITIONS } from '../../lib/records/definition.ts';
import { isHold } from '../../lib/records/hold.ts';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { type Pool, POOL_ANNOTATIONS, type PoolRef } from '../../lib/records/pool.ts';
import { readReservation } from '../../lib/records/reservation.ts';
import type { Session } from '../session.ts';

/** The share in use from which a pool is reported. The alert has the same threshold. */
export const NEARLY_FULL = 0.9;

type Records = Pick<Snapshot, 'pools' | 'reservations' | 'slices' | 'definitions'>;
export type PoolSummary = ReturnType<typeof summarise>;

export interface PoolSpace {
  readonly pool: Pool;
  readonly ref: PoolRef;
  /** The NetworkAttachmentDefinitions that allocate from it. */
  readonly networks: readonly string[];
  readonly offered: Spans;
  /** What it offers but cannot give: another pool of its network has it, or its own entry is malformed. */
  readonly unavailable: readonly bigint[];
}

/** Without the pods, which cost most to read. */
export async function readSummaries({ api, namespace }: Session) {
  const pools = await listTable(api, IP_POOLS, storedPool, namespace);
  // Only a Go plugin's pool needs other records to tell which network and node it is for.
  const vague = pools
    .values()
    .some(({ content }) => content?.metadata.annotations?.[POOL_ANNOTATIONS.networkName] === undefined);
  const [definitions, reservations = new Map<never, never>(), slices] = await Promise.all([
    ifReadable(listTable(api, DEFINITIONS, definitionFacts)),
    vague ? ifReadable(listTable(api, RESERVATIONS, readReservation, namespace)) : undefined,
    vague ? ifReadable(listTable(api, NODE_SLICE_POOLS, (each) => each, namespace)) : undefined,
  ]);
  return {
    summaries: spacesIn({ pools, definitions, reservations, slices }).map(summarise),
    unreadable: [...pools.values()].flatMap(({ name, content }) => (content ? [] : [name])),
  };
}

export function spacesIn(records: Records): PoolSpace[] {
  const pools = [...records.pools.values()].flatMap(({ content: pool }) =>
    pool ? [{ pool, ref: identifyPool(pool, records) }] : [],
  );
  const definitions = [...(records.definitions?.values() ?? [])];
  const byNetwork = Map.groupBy(pools, ({ ref }) => ref.networkName);
  const unsliced = Map.groupBy(
    pools.filter(({ ref }) => ref.node === undefined),
    ({ ref }) => ref.networkName,
  );
  return pools.map(({ pool, ref }) => {
    const networks = networksOfPool(records, ref);
    const offered = offeredBy(ref, networks);
    const apart = networks.length > 0 && networks.every(({ reservations }) => !reservations);
    // Slices do not overlap each other, and there may be thousands.
    const others = apart ? [] : ((ref.node === undefined ? byNetwork : unsliced).get(ref.networkName) ?? []);
    const rivals = others.flatMap((other) =>
      other.pool !== pool && overlaps(other.ref.subnet, ref.subnet) ? [...other.pool.entries.keys()] : [],
    );
    const unavailable = [...new Set([...rivals, ...pool.blocked])].filter(
      (value) => !pool.entries.has(value) && includes(offered, value),
    );
    const users = definitions.filter((each) =>
      each.networks.some((network) => rangesIn(network, ref).length > 0),
    );
    return { pool, ref, networks: users.map(keyOf), offered, unavailable };
  });
}

/** A resting address counts as free, since a full range hands it out. */
export function summarise({ pool, ref, networks, offered, unavailable }: PoolSpace) {
  const entries = [...pool.entries.values()].filter((entry) => !isResting(entry));
  const held = entries.filter(({ id }) => isHold(id)).length;
  const inside = entries.filter(({ address }) => includes(offered, address.value)).length;
  const capacity = sizeOf(offered);
  const taken = inside + unavailable.length;
  return {
    name: ref.name,
    range: formatCidr(ref.subnet),
    networkName: ref.networkName,
    node: ref.node,
    networks,
    capacity,
    used: entries.length - held,
    held,
    free: capacity - BigInt(taken),
    resting: pool.entries.size - entries.length,
    unavailable: unavailable.length,
    outOfBounds: entries.length - inside,
    usage: capacity > 0n ? Math.floor((10_000 * taken) / Number(capacity)) / 10_000 : 1,
    bytes: pool.bytes,
    terminating: pool.metadata.deletionTimestamp !== undefined,
  };
}
