import { Exit, Refusal } from '../exit.ts';
import type { Column, Text } from '../output/page.ts';
import { shortCount, some } from '../output/words.ts';
import type { Session } from '../session.ts';
import { isInUse, mirrorsPool, type NetworkSummary } from './network.ts';
import { NEARLY_FULL, type PoolSummary, readSummaries } from './summary.ts';

const BAR_CELLS = 10;

/** Only an empty pool has an empty bar, and only a full one a full bar. */
export function usageBar({ usage, free, capacity }: PoolSummary | NetworkSummary): Text {
  const cells = free === 0n ? BAR_CELLS : Math.max(Math.floor(usage * BAR_CELLS), free < capacity ? 1 : 0);
  const percent = usage < 0.01 && free < capacity ? '<1' : String(Math.floor(usage * 100 + 1e-9));
  return {
    text: `[${'#'.repeat(cells).padEnd(BAR_CELLS, '.')}] ${percent.padStart(3)}%`,
    tone: free === 0n ? 'bad' : usage >= NEARLY_FULL ? 'warning' : 'good',
  };
}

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

export async function listPools(session: Session): Promise<Exit> {
  const { namespace, terminal } = session;
  const { summaries: pools, networks: defined, unreadable } = await readSummaries(session);
  const networks = defined.filter(isInUse);
  terminal.show({
    data: { namespace, pools, networks, unreadable },
    draw(page) {
      if (pools.length > 0) page.table(COLUMNS, pools);
      if (networks.every((network) => mirrorsPool(network, pools))) return;
      page.gap();
      page.table(NETWORK_COLUMNS, networks);
    },
  });
  for (const name of unreadable) terminal.error(`pool ${name} has no readable spec.range`);
  if (pools.length + unreadable.length === 0) terminal.note(`No pools in namespace ${namespace}.`);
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
