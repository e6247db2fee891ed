import { contains, formatCidr, overlaps, sameSubnet } from '../lib/address/cidr.ts';
import { slicesOfNode } from '../lib/allocation/slice.ts';
import { inParallel } from '../lib/concurrency.ts';
import type { Network } from '../lib/config/network.ts';
import { rangesIn } from '../lib/inventory/networks.ts';
import type { Metadata } from '../lib/kube/resource.ts';
import { isUsable } from '../lib/pools/pool.ts';
import { keyOf, poolName } from '../lib/records/names.ts';
import { releaseMarks } from '../lib/records/release-mark.ts';
import type { Pool } from '../lib/store/listing.ts';
import { openStore } from '../lib/store/open.ts';
import { POOLS_AT_ONCE, type PoolRef } from '../lib/store/pool.ts';
import { isIdle, retirePool } from '../lib/store/retire.ts';
import { counted } from '../lib/words.ts';
import { Exit, Refusal } from './exit.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import { choosePool } from './pools/choose.ts';
import type { Session } from './session.ts';

export interface PruneFlags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

interface Stored {
  readonly pool: Pool;
  readonly metadata: Metadata;
}

interface Row {
  readonly name: string;
  readonly range: string;
  readonly result: 'unused' | 'removed' | 'kept';
  readonly reason?: string;
}

export async function prune(session: Session, wanted: string | undefined, flags: PruneFlags): Promise<Exit> {
  const { api, namespace, terminal } = session;
  const inventory = await takeInventory(session);
  const candidates = candidatesIn(inventory, wanted);
  const unused = candidates.filter(({ reason }) => reason === undefined);
  const kept = candidates.flatMap(({ pool, reason }) =>
    reason === undefined ? [] : rowOf(pool, 'kept', reason),
  );
  const report = (rows: readonly Row[], summary: string): void =>
    terminal.show({
      data: { namespace, pools: [...rows, ...kept] },
      draw(page) {
        for (const { name, reason } of [...rows, ...kept])
          if (reason) page.paragraph(`${name}: ${reason}`, { text: 'kept: ', tone: 'warning' });
        page.paragraph(summary);
      },
    });

  const plan = unused.map(({ pool }) => rowOf(pool, 'unused'));
  if (plan.length === 0) {
    report([], 'No pool can be removed.');
    return Exit.healthy;
  }
  terminal.draw((page) =>
    page.table<Row>(
      [
        { title: 'POOL', cell: ({ name }) => name },
        { title: 'RANGE', cell: ({ range }) => range },
      ],
      plan,
    ),
  );
  const what = counted(plan.length, 'empty pool');
  if (flags.dryRun) {
    report(plan, `Would remove ${what}.`);
    return Exit.healthy;
  }
  if (!flags.yes && !(await terminal.confirm(`Remove ${what}?`))) {
    report(plan, 'Nothing was changed. To remove them without being asked, add --yes.');
    return Exit.problems;
  }
  const store = openStore(api, namespace);
  const rows = await inParallel(unused, POOLS_AT_ONCE, async ({ pool, metadata }) => {
    terminal.progress(`Removing pool ${pool.name}`);
    const removed = await retirePool(store, pool, metadata);
    return removed ? rowOf(pool, 'removed') : rowOf(pool, 'kept', 'it has been used meanwhile');
  });
  const removed = rows.filter(({ result }) => result === 'removed').length;
  report(rows, `Removed ${counted(removed, 'empty pool')}.`);
  return removed < rows.length ? Exit.problems : Exit.healthy;
}

const rowOf = ({ name, ref }: Pool, result: Row['result'], reason?: string): Row => ({
  name,
  range: formatCidr(ref.subnet),
  result,
  reason,
});

/** The empty IPPools of no known network, each with any reason to keep it. To name one answers the doubts about it. */
function candidatesIn(inventory: Inventory, wanted: string | undefined): (Stored & { reason?: string })[] {
  const { snapshot, index } = inventory;
  const stored = index.pools.flatMap((pool): Stored[] => {
    const metadata = snapshot.pools.get(keyOf(pool))?.content?.metadata;
    return metadata ? [{ pool, metadata }] : [];
  });
  if (wanted === undefined)
    return stored
      .filter(({ pool }) => whyInUse(pool, inventory) === undefined)
      .map((each) => ({ ...each, reason: obstacleTo(each, inventory) ?? doubtAbout(each, inventory) }));
  const chosen = choosePool(stored, wanted, snapshot.namespace);
  const reason = whyInUse(chosen.pool, inventory) ?? obstacleTo(chosen, inventory);
  if (reason) throw new Refusal(`pool ${chosen.pool.name} stays: ${reason}`);
  return [chosen];
}

function whyInUse(pool: Pool, { snapshot, nowMs }: Inventory): string | undefined {
  const { ref } = pool;
  if (!isIdle(pool, nowMs)) return 'it is not empty';
  const definition = Iterator.from(snapshot.definitions?.values() ?? []).find(({ networks }) =>
    networks.some((network) => mayUse(network, ref)),
  );
  if (definition) return `network ${keyOf(definition)} uses it`;
  const named = Iterator.from(snapshot.addressPools?.values() ?? [])
    .filter(isUsable)
    .find(
      (each) =>
        each.networkName === ref.networkName &&
        each.ranges.some(({ subnet }) => sameSubnet(subnet, ref.subnet)),
    );
  return named && `AddressPool ${named.name} has its range`;
}

/** The name of a Go plugin's empty pool can be read in several ways, so it is compared whole, or by its front. */
const mayUse = (network: Network, pool: PoolRef): boolean =>
  rangesIn(network, pool).length > 0 ||
  network.ranges.some(
    ({ subnet }) =>
      poolName(network.networkName, subnet) === pool.name ||
      (network.slice &&
        pool.guessed &&
        pool.name.startsWith(network.networkName) &&
        overlaps(subnet, pool.subnet)),
  );

function obstacleTo({ pool, metadata }: Stored, { index }: Inventory): string | undefined {
  if (metadata.finalizers?.length)
    return `its finalizer ${metadata.finalizers.join(', ')} would leave it half deleted, and closed to ADDs`;
  const remnant = index.remnants.find(({ poolName: its }) => its === pool.name);
  return remnant && `reservation ${remnant.metadata.name} names it, so an entry may be lost: see "check"`;
}

function doubtAbout({ pool, metadata }: Stored, { snapshot, index }: Inventory): string | undefined {
  const { ref } = pool;
  const report = index.unexplained.find(({ address }) => contains(ref.subnet, address));
  const rangeless = Iterator.from(snapshot.definitions?.values() ?? []).find(({ networks }) =>
    networks.some(
      ({ ranges, pools, networkName }) =>
        ranges.length + pools.length === 0 && networkName === ref.networkName,
    ),
  );
  const slices = Iterator.from(snapshot.slices?.values() ?? []).find(
    (each) =>
      ref.node !== undefined && slicesOfNode(each, ref.node).some((slice) => sameSubnet(slice, ref.subnet)),
  );
  const doubt = [
    !snapshot.definitions && 'NetworkAttachmentDefinitions cannot be read, so its network may exist',
    report && `pod ${keyOf(report.pod)} reports an address in its range that has no record`,
    rangeless && `network ${keyOf(rangeless)} has its range in a file on the nodes`,
    slices && `NodeSlicePool ${slices.metadata.name} lists its slice`,
    pool.unreserved && 'it keeps the address layout out of the range of a network without reservations',
    releaseMarks(metadata).length > 0 &&
      'it tells a node that was away not to restore an address that was released',
  ].find((each) => typeof each === 'string');
  return doubt && `${doubt} (name the pool to remove it all the same)`;
}
