import { formatCidr } from '../../lib/address/cidr.ts';
import { includes } from '../../lib/address/spans.ts';
import { usageOf } from '../../lib/inventory/network-usage.ts';
import { rangesIn } from '../../lib/inventory/networks.ts';
import { capacityOf, ownedIn, type PoolSpace, shareTaken, spacesIn } from '../../lib/inventory/pool-usage.ts';
import { readRecords, type Snapshot } from '../../lib/inventory/snapshot.ts';
import { keyOf } from '../../lib/records/names.ts';
import { countIn, listPools, listUnreadable } from '../../lib/store/listing.ts';
import type { Session } from '../session.ts';
import { summariseAddressPools } from './address-pool-summary.ts';
import { summariseNetwork } from './network.ts';

export type PoolSummary = ReturnType<typeof summarise>;

/** Without the pods, which cost most to read. */
export async function readSummaries({ api, namespace }: Session, reading = readRecords(api, namespace)) {
  const records = await reading;
  const pools = listPools(records);
  const { networks, fallbackFree } = usageOf(records, namespace, pools);
  return {
    summaries: spacesIn(records, pools).map((space) => summarise(space, records.definitions)),
    networks: networks.map(summariseNetwork),
    addressPools: summariseAddressPools(records, pools),
    fallbackFree,
    unreadable: listUnreadable(records).map(({ name }) => name),
  };
}

/** `networks` are the NetworkAttachmentDefinitions that allocate from the pool. */
export function summarise(space: PoolSpace, definitions: Snapshot['definitions']) {
  const { pool, offered, unavailable } = space;
  const { ref, allocations } = pool;
  const users = [...(definitions?.values() ?? [])].filter(({ networks }) =>
    networks.some((network) => rangesIn(network, ref).length > 0),
  );
  const owned = ownedIn(pool);
  const used = [...allocations.values()].filter(({ state }) => state === 'attached').length;
  const { total: capacity, free } = capacityOf(space);
  const [sole, entries] = [countIn(pool, 'address'), countIn(pool, 'ippool')];
  return {
    name: ref.name,
    range: formatCidr(ref.subnet),
    networkName: ref.networkName,
    node: ref.node,
    networks: users.map(keyOf),
    capacity,
    used,
    held: owned.length - used,
    free,
    resting: allocations.size - owned.length,
    unavailable: unavailable.length,
    outOfBounds: owned.filter((value) => !includes(offered, value)).length,
    usage: shareTaken({ total: capacity, free }),
    bytes: pool.bytes,
    terminating: pool.terminating,
    layout: sole === 0 ? 'ippool' : entries === 0 ? 'address' : 'both',
  };
}
