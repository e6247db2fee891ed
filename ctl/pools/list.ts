import { Exit, Refusal } from '../exit.ts';
import type { Column } from '../output/page.ts';
import { shortCount, some } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import type { AddressPoolSummary } from './address-pool-summary.ts';
import { usageBar } from './columns.ts';
import { isInUse, mirrorsPool, type NetworkSummary } from './network.ts';
import { type PoolSummary, readSummaries } from './summary.ts';

const count = (key: 'capacity' | 'used' | 'held' | 'free' | 'resting' | 'bytes') =>
  ({ title: key.toUpperCase(), align: 'right', cell: (pool: PoolSummary) => shortCount(pool[key]) }) as const;

const COLUMNS: Column<PoolSummary>[] = [
  { title: 'NAME', cell: ({ name }) => name },
  { ...count('capacity'), show: 'if-room' },
  count('used'),
  count('held'),
  count('free'),
  { title: 'USAGE', cell: usageBar },
  { title: 'NETWORKS', cell: ({ networks }) => some(networks, 1), show: 'if-room' },
  { title: 'RANGE', cell: ({ range }) => range, show: 'wide' },
  { title: 'NODE', cell: ({ node }) => node, show: 'wide' },
  { ...count('resting'), show: 'wide' },
  { ...count('bytes'), show: 'wide' },
  { title: 'LAYOUT', cell: ({ layout }) => layout, show: 'wide' },
];

const NETWORK_COLUMNS: Column<NetworkSummary>[] = [
  { title: 'NETWORK', cell: ({ name }) => name },
  { title: 'CAPACITY', align: 'right', cell: ({ capacity }) => shortCount(capacity) },
  { title: 'FREE', align: 'right', cell: ({ free }) => shortCount(free) },
  { title: 'USAGE', cell: usageBar },
  { title: 'RANGES', cell: ({ ranges }) => some(ranges, 2), show: 'if-room' },
];

const ADDRESS_POOL_COLUMNS: Column<AddressPoolSummary>[] = [
  { title: 'ADDRESSPOOL', cell: ({ name }) => name },
  { title: 'STATE', cell: ({ state }) => ({ text: state, tone: state === 'ready' ? 'good' : 'warning' }) },
  { title: 'CAPACITY', align: 'right', cell: ({ capacity }) => shortCount(capacity), show: 'if-room' },
  { title: 'USED', align: 'right', cell: ({ used }) => String(used) },
  { title: 'HELD', align: 'right', cell: ({ held }) => String(held) },
  { title: 'FREE', align: 'right', cell: ({ free }) => shortCount(free) },
  { title: 'USAGE', cell: (pool) => (pool.problem ? undefined : usageBar(pool)) },
  { title: 'RANGES', cell: ({ ranges }) => some(ranges, 2), show: 'if-room' },
  { title: 'NETWORKS', cell: ({ networks }) => some(networks, 2), show: 'wide' },
];

export async function listPools(session: Session): Promise<Exit> {
  const { namespace, terminal } = session;
  const { summaries: pools, networks: defined, addressPools, unreadable } = await readSummaries(session);
  const networks = defined.filter(isInUse);
  terminal.show({
    data: { namespace, pools, networks, unreadable, ...(addressPools.length > 0 && { addressPools }) },
    draw(page) {
      if (addressPools.length > 0) page.table(ADDRESS_POOL_COLUMNS, addressPools);
      page.gap();
      if (pools.length > 0) page.table(COLUMNS, pools);
      if (networks.every((network) => mirrorsPool(network, pools))) return;
      page.gap();
      page.table(NETWORK_COLUMNS, networks);
    },
  });
  for (const name of unreadable) terminal.error(`pool ${name} has no readable spec.range`);
  if (pools.length + addressPools.length + unreadable.length === 0)
    terminal.note(`No pools in namespace ${namespace}.`);
  return unreadable.length > 0 ? Exit.problems : Exit.healthy;
}

/** `wanted` is a NetworkAttachmentDefinition's `namespace/name`. */
export async function listPoolsOfNetwork(session: Session, wanted: string): Promise<Exit> {
  const { namespace, terminal } = session;
  const { summaries, networks } = await readSummaries(session);
  const network = networks.find(({ name }) => name === wanted);
  if (!network) {
    const known = some(networks.map(({ name }) => name)) || 'none';
    throw new Refusal(`found no Whereabouts network ${wanted} with a valid range (found ${known})`);
  }
  const pools = summaries.filter(({ name }) => network.pools.includes(name));
  terminal.show({
    data: { namespace, network, pools },
    draw(page) {
      page.table(NETWORK_COLUMNS, [network]);
      if (pools.length === 0) return;
      page.gap();
      page.table(COLUMNS, pools);
    },
  });
  if (pools.length === 0) terminal.note(`It has no pool in namespace ${namespace} yet.`);
  return Exit.healthy;
}
