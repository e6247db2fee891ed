import { compareValues } from '../../lib/address/spans.ts';
import { spacesIn } from '../../lib/inventory/pool-usage.ts';
import type { Allocation } from '../../lib/store/allocation.ts';
import { type AllocationRow, AllocationRows } from '../allocation-rows.ts';
import { Exit, Refusal } from '../exit.ts';
import { takeInventory } from '../inventory.ts';
import type { Page } from '../output/page.ts';
import { spansData, spansText } from '../output/spans.ts';
import { shortCount, some } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import { choosePool } from './choose.ts';
import { addressColumns, usageBar } from './columns.ts';
import { drawMap, type Mark } from './map.ts';
import { showAddressPool } from './show-address-pool.ts';
import { type PoolSummary, summarise } from './summary.ts';

export async function showPool(session: Session, wanted: string): Promise<Exit> {
  const { namespace, terminal } = session;
  const inventory = await takeInventory(session);
  const named = inventory.snapshot.addressPools?.get(wanted);
  if (named) return showAddressPool(session, inventory, named);
  if (inventory.index.unreadable.some(({ name }) => name === wanted)) {
    throw new Refusal(`pool ${wanted} has no readable spec.range`);
  }
  const space = choosePool(spacesIn(inventory.snapshot, inventory.index.pools), wanted, namespace);
  const { offered, unavailable } = space;
  const { ref: pool, allocations } = space.pool;
  const describer = new AllocationRows(inventory);
  const rows = [...allocations.values()]
    .sort((a, b) => compareValues(a.address.value, b.address.value))
    .flatMap((allocation) => {
      const row = describer.ofAllocation(allocation);
      return row ? [{ allocation, row }] : [];
    });
  const marks = new Map<bigint, Mark>([
    ...unavailable.map((value) => [value, 'unavailable'] as const),
    ...rows.map(({ allocation, row }) => [allocation.address.value, markOf(allocation, row)] as const),
  ]);
  const summary = {
    ...summarise(space, inventory.snapshot.definitions),
    offers: spansData(pool.subnet.family, offered),
  };
  const addresses = rows.map(({ row }) => row);
  terminal.show({
    data: { namespace, pool: summary, addresses },
    draw(page) {
      drawSummary(page, summary, spansText(summary.offers, page));
      page.gap();
      drawMap(page, pool.subnet, offered, marks);
      if (addresses.length === 0) return;
      page.gap();
      page.table(addressColumns(inventory.nowMs), addresses);
    },
  });
  return Exit.healthy;
}

const markOf = ({ state }: Allocation, { problem }: AllocationRow): Mark =>
  problem ? 'problem' : state === 'cooling' ? 'resting' : state === 'attached' ? 'used' : 'held';

function drawSummary(page: Page, pool: PoolSummary, offers: string): void {
  const { name, capacity, used, held, free, resting, unavailable, outOfBounds } = pool;
  page.fields({
    Pool: { text: name + (pool.terminating ? ' (being deleted)' : ''), tone: 'strong' },
    Range: pool.range,
    Node: pool.node,
    Layout: pool.layout === 'ippool' ? undefined : pool.layout,
    Networks: some(pool.networks, page.layout.wide ? Infinity : 5) || 'none known, so no bounds are applied',
    Offers: offers,
    Usage: usageBar(pool),
    Addresses: [
      `${used} used, ${held} held, ${shortCount(free)} free of ${shortCount(capacity)}`,
      resting > 0 && `${resting} resting, which count as free`,
      unavailable > 0 && `${unavailable} taken by an overlapping pool or a malformed entry`,
      outOfBounds > 0 && `${outOfBounds} taken but no longer offered`,
    ]
      .filter(Boolean)
      .join('; '),
  });
}
