import { addressPoolUsage } from '../../lib/inventory/address-pool-usage.ts';
import { isUsable, type NamedPool, type ReadPool } from '../../lib/pools/pool.ts';
import { formatRequirement } from '../../lib/pools/selector.ts';
import { shortCount, some } from '../../lib/words.ts';
import { AllocationRows } from '../allocation-rows.ts';
import { Exit, Refusal } from '../exit.ts';
import type { Inventory } from '../inventory.ts';
import type { Column, Page } from '../output/page.ts';
import { spansData, spansText } from '../output/spans.ts';
import type { Session } from '../session.ts';
import { type AddressPoolSummary, summariseAddressPool } from './address-pool-summary.ts';
import { addressColumns, usageBar } from './columns.ts';

const NAMESPACE_COLUMNS: Column<AddressPoolSummary['namespaces'][number]>[] = [
  { title: 'NAMESPACE', cell: ({ name }) => name },
  { title: 'USED', align: 'right', cell: ({ used }) => String(used) },
  { title: 'QUOTA', align: 'right', cell: ({ quota }) => quota?.toString() },
];

export function showAddressPool(
  { namespace, terminal }: Session,
  inventory: Inventory,
  pool: ReadPool,
): Exit {
  if (!isUsable(pool)) throw new Refusal(`AddressPool ${pool.name} cannot be used: ${pool.problem}`);
  const usage = addressPoolUsage(pool, inventory.index.pools);
  const reserved = pool.reserved.flatMap((each) =>
    spansData(each.family, [each]).map((span) => ({ ...span, description: each.description })),
  );
  const summary = { ...summariseAddressPool(pool, inventory.snapshot, usage), reserved };
  const rows = new AllocationRows(inventory);
  const addresses = usage.allocations.flatMap((each) => rows.ofAllocation(each) ?? []);
  terminal.show({
    data: { namespace, addressPool: summary, addresses },
    draw(page) {
      drawSummary(page, pool, summary, reserved.length > 0 ? spansText(reserved, page) : undefined);
      page.gap();
      if (summary.namespaces.length > 0) page.table(NAMESPACE_COLUMNS, summary.namespaces);
      page.gap();
      if (addresses.length > 0) page.table(addressColumns(inventory.nowMs), addresses);
    },
  });
  return Exit.healthy;
}

function drawSummary(
  page: Page,
  { selectors }: NamedPool,
  summary: AddressPoolSummary,
  reserved?: string,
): void {
  const { name, state, ranges, networks, used, held, free, capacity, outside, overlaps } = summary;
  const most = page.layout.wide ? Infinity : 5;
  page.fields({
    AddressPool: { text: name, tone: 'strong' },
    State: state,
    Ranges: some(ranges, most),
    Reserved: reserved,
    Networks: some(networks, most) || 'none known',
    Nodes: selectors.node.map(formatRequirement).join(),
    Namespaces: selectors.namespace.map(formatRequirement).join(),
    Pods: selectors.pod.map(formatRequirement).join(),
    Usage: usageBar(summary),
    Addresses: `${used} used, ${held} held, ${shortCount(free)} free of ${shortCount(capacity)}`,
    Outside: some(
      outside.map(({ address, reason }) => `${address} (${reason})`),
      most,
    ),
    Overlaps: some(overlaps, most),
  });
}
