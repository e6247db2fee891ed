import { formatCidr } from '../../lib/address/cidr.ts';
import { includes } from '../../lib/address/spans.ts';
import { isResting } from '../../lib/allocation/choose.ts';
import { capacityOf, type PoolSpace, shareTaken, spacesIn } from '../../lib/cleanup/capacity.ts';
import { definitionFacts, keyOf } from '../../lib/cleanup/facts.ts';
import { usageOf } from '../../lib/cleanup/network-usage.ts';
import { rangesIn } from '../../lib/cleanup/pool-identity.ts';
import { ifReadable, listTable, type Snapshot, storedPool } from '../../lib/cleanup/snapshot.ts';
import { DEFINITIONS } from '../../lib/records/definition.ts';
import { isHold } from '../../lib/records/hold.ts';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { POOL_ANNOTATIONS } from '../../lib/records/pool.ts';
import { readReservation } from '../../lib/records/reservation.ts';
import type { Session } from '../session.ts';
import { summariseNetwork } from './network.ts';

/** The share in use from which a pool or a network is reported. The alerts have the same threshold. */
export const NEARLY_FULL = 0.9;

export type PoolSummary = ReturnType<typeof summarise>;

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
  const records = { pools, definitions, reservations, slices };
  const { networks, fallbackFree } = usageOf(records, namespace);
  return {
    summaries: spacesIn(records).map((space) => summarise(space, definitions)),
    networks: networks.map(summariseNetwork),
    fallbackFree,
    unreadable: [...pools.values()].flatMap(({ name, content }) => (content ? [] : [name])),
  };
}

/** `networks` are the NetworkAttachmentDefinitions that allocate from the pool. */
export function summarise(space: PoolSpace, definitions: Snapshot['definitions']) {
  const { pool, ref, offered, unavailable } = space;
  const users = [...(definitions?.values() ?? [])].filter(({ networks }) =>
    networks.some((network) => rangesIn(network, ref).length > 0),
  );
  const entries = [...pool.entries.values()].filter((entry) => !isResting(entry));
  const held = entries.filter(({ id }) => isHold(id)).length;
  const inside = entries.filter(({ address }) => includes(offered, address.value)).length;
  const { total: capacity, free } = capacityOf(space);
  return {
    name: ref.name,
    range: formatCidr(ref.subnet),
    networkName: ref.networkName,
    node: ref.node,
    networks: users.map(keyOf),
    capacity,
    used: entries.length - held,
    held,
    free,
    resting: pool.entries.size - entries.length,
    unavailable: unavailable.length,
    outOfBounds: entries.length - inside,
    usage: shareTaken({ total: capacity, free }),
    bytes: pool.bytes,
    terminating: pool.metadata.deletionTimestamp !== undefined,
  };
}
