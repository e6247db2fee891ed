import { Exit } from '../exit.ts';
import type { Column, Text } from '../output/page.ts';
import { shortCount, some } from '../output/words.ts';
import type { Session } from '../session.ts';
import { NEARLY_FULL, type PoolSummary, readSummaries } from './summary.ts';

const BAR_CELLS = 10;

/** Only an empty pool has an empty bar, and only a full one a full bar. */
export function usageBar({ usage, free, capacity }: PoolSummary): Text {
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
];

export async function listPools(session: Session): Promise<Exit> {
  const { namespace, terminal } = session;
  const { summaries: pools, unreadable } = await readSummaries(session);
  terminal.show({
    data: { namespace, pools, unreadable },
    draw: (page) => pools.length > 0 && page.table(COLUMNS, pools),
  });
  for (const name of unreadable) terminal.error(`pool ${name} has no readable spec.range`);
  if (pools.length + unreadable.length === 0) terminal.note(`No pools in namespace ${namespace}.`);
  return unreadable.length > 0 ? Exit.problems : Exit.healthy;
}
