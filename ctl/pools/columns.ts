import { NEARLY_FULL } from '../../lib/inventory/pool-usage.ts';
import { shortDuration } from '../../lib/words.ts';
import { type AllocationRow, STATES } from '../allocation-rows.ts';
import type { Column, Text } from '../output/page.ts';
import type { NetworkSummary } from './network.ts';

const BAR_CELLS = 10;

/** Only an empty pool has an empty bar, and only a full one a full bar. */
export function usageBar({
  usage,
  free,
  capacity,
}: Pick<NetworkSummary, 'usage' | 'free' | 'capacity'>): Text {
  const cells = free === 0n ? BAR_CELLS : Math.max(Math.floor(usage * BAR_CELLS), free < capacity ? 1 : 0);
  const percent = usage < 0.01 && free < capacity ? '<1' : String(Math.floor(usage * 100 + 1e-9));
  return {
    text: `[${'#'.repeat(cells).padEnd(BAR_CELLS, '.')}] ${percent.padStart(3)}%`,
    tone: free === 0n ? 'bad' : usage >= NEARLY_FULL ? 'warning' : 'good',
  };
}

export const addressColumns = (nowMs: number): Column<AllocationRow>[] => [
  { title: 'ADDRESS', cell: ({ address }) => address },
  { title: 'STATE', cell: ({ state }) => ({ text: state, tone: STATES[state] }) },
  { title: 'OWNER', cell: ({ owner }) => owner },
  { title: 'AGE', cell: ({ since }) => since && shortDuration(nowMs - Date.parse(since)), show: 'if-room' },
  { title: 'INTERFACE', cell: (row) => row.interface, show: 'if-room' },
  { title: 'NODE', cell: ({ node }) => node, show: 'if-room' },
  { title: 'NETWORK', cell: ({ network }) => network, show: 'wide' },
  { title: 'CONTAINER', cell: ({ containerId }) => containerId, show: 'wide' },
];
