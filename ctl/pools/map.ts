import { formatAddress, widthOf } from '../../lib/address/address.ts';
import { type Cidr, formatCidr, masked, spanOf } from '../../lib/address/cidr.ts';
import { compareValues, intersect, sizeOf, type Spans } from '../../lib/address/spans.ts';
import type { Page, Tone } from '../output/page.ts';
import { counted } from '../../lib/words.ts';

/** Beside the longest IPv6 address, a row still fits in 80 columns. */
const ROW_CELLS = 32;
const GROUP_CELLS = 8;
const MOST_CELL_BITS = 9;
const LEAST_ZOOM_BITS = 8;

/** Of several in one cell, the first shows. */
const MARKS = {
  problem: { text: '!', tone: 'bad' },
  'partly used': { text: '+', tone: 'good' },
  used: { text: '#', tone: 'good' },
  held: { text: 'h', tone: 'warning' },
  resting: { text: 'r', tone: 'warning' },
  unavailable: { text: 'x', tone: 'faint' },
  free: { text: '.', tone: 'faint' },
  'not offered': { text: '-', tone: 'faint' },
} as const satisfies Record<string, { text: string; tone: Tone }>;
export type Mark = keyof typeof MARKS;
const ORDER = Object.keys(MARKS) as Mark[];

export function drawMap(page: Page, subnet: Cidr, offered: Spans, marks: ReadonlyMap<bigint, Mark>): void {
  const block = zoom(subnet, [...marks.keys()].sort(compareValues), offered);
  const hostBits = widthOf(block.family) - block.prefix;
  const cellBits = BigInt(Math.max(0, hostBits - MOST_CELL_BITS));
  const byCell = Map.groupBy(marks, ([value]) => (value - block.value) >> cellBits);
  const startOf = (cell: number): bigint => block.value + (BigInt(cell) << cellBits);
  const cells = Array.from({ length: 2 ** Math.min(hostBits, MOST_CELL_BITS) }, (_, cell): Mark => {
    const present = byCell.get(BigInt(cell))?.map(([, mark]) => mark) ?? [];
    const room = sizeOf(intersect(offered, { first: startOf(cell), last: startOf(cell + 1) - 1n }));
    if (present.length === 0) return room > 0n ? 'free' : 'not offered';
    if (present.length < room) present.push('partly used');
    return ORDER.find((mark) => present.includes(mark)) ?? 'used';
  });

  const rows = [...Map.groupBy(cells, (_, cell) => cell - (cell % ROW_CELLS))].map(([cell, row]) => ({
    label: formatAddress({ family: block.family, value: startOf(cell) }),
    row,
  }));
  const labelWidth = Math.max(...rows.map(({ label }) => label.length)) + 1;
  for (const { label, row } of rows) {
    page.line(
      label.padEnd(labelWidth),
      ...row.flatMap((mark, cell) => [cell % GROUP_CELLS ? '' : ' ', MARKS[mark]]),
    );
  }
  const legend = ORDER.filter((mark) => cells.includes(mark)).map((mark) => `${MARKS[mark].text} ${mark}`);
  page.gap();
  page.paragraph({ text: legend.join('   '), tone: 'faint' });
  if (cellBits > 0n)
    page.line({ text: `Each mark stands for ${counted(1n << cellBits, 'address')}.`, tone: 'faint' });
  if (block.prefix > subnet.prefix)
    page.paragraph({ text: `Nothing is taken outside ${formatCidr(block)}.`, tone: 'faint' });
}

/** A wide range is mostly empty, so only the block around what is taken is drawn. */
function zoom(subnet: Cidr, taken: readonly bigint[], offered: Spans): Cidr {
  const width = widthOf(subnet.family);
  if (width - subnet.prefix <= MOST_CELL_BITS) return subnet;
  const value = taken[0] ?? offered[0]?.first ?? subnet.value;
  let block = masked({ family: subnet.family, value, prefix: width - LEAST_ZOOM_BITS });
  while (spanOf(block).last < (taken.at(-1) ?? value)) block = masked({ ...block, prefix: block.prefix - 1 });
  return block;
}
