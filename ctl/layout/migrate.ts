import { formatAddress } from '../../lib/address/address.ts';
import { whyNotAddressLayout } from '../../lib/config/layout.ts';
import type { Layout } from '../../lib/config/network.ts';
import { networksOfPool } from '../../lib/inventory/networks.ts';
import { type Records, readRecords } from '../../lib/inventory/snapshot.ts';
import { openStore } from '../../lib/store/open.ts';
import { Exit, Refusal } from '../exit.ts';
import type { Page } from '../output/page.ts';
import { counted, some } from '../../lib/words.ts';
import { choosePool } from '../pools/choose.ts';
import type { Session } from '../session.ts';
import { findWorkloads, type Workload } from '../workloads.ts';
import { planMigration, type PoolPlan } from './plan.ts';
import { installedLayouts, olderPrograms } from './readers.ts';

export interface MigrateFlags {
  readonly to: Layout;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

/** Pods that start meanwhile may still get the other layout, and an ADD under way is in no list yet. */
const PASSES = 3;
const MOST_NAMED = 10;

interface Left {
  readonly pool: string;
  readonly address: string;
  readonly reason: string;
}

export async function migrate(
  session: Session,
  wanted: string | undefined,
  flags: MigrateFlags,
): Promise<Exit> {
  const { api, namespace, terminal } = session;
  const { to } = flags;
  const workloads = await findWorkloads(session);
  if (to === 'address') await refuseOlderPrograms(session, workloads);
  terminal.progress('Reading the records');
  const records = await readRecords(api, namespace);
  const all = planMigration(records, to);
  const plans = wanted === undefined ? all : [choosePool(all, wanted, namespace)];
  const refused = plans.filter(({ obstacle }) => obstacle && (wanted !== undefined || to === 'ippool'));
  if (refused.length > 0)
    throw new Refusal(
      'nothing was moved:',
      refused.map(({ pool, obstacle = '' }) => `pool ${pool.name}: ${obstacle}`),
    );

  const total = countOf(plans);
  const notes = notesOn(to, plans, records, workloads);
  const report = (summary: string, moved = 0, left: readonly Left[] = []): void =>
    terminal.show({
      data: {
        namespace,
        to,
        pools: plans.map(({ pool, addresses, obstacle }) => ({
          name: pool.name,
          addresses: addresses.length,
          obstacle,
        })),
        moved,
        left,
        notes,
      },
      draw(page) {
        for (const { pool, address, reason } of left.slice(0, MOST_NAMED))
          page.paragraph(`${address} in pool ${pool}: ${reason}`, { text: 'left: ', tone: 'bad' });
        page.paragraph(summary);
        for (const note of notes) page.paragraph(note, { text: 'note: ', tone: 'warning' });
      },
    });

  terminal.draw((page) => drawPlans(page, plans));
  const what = `${counted(total, 'address')} to the ${to} layout`;
  if (total === 0 || flags.dryRun) {
    report(total === 0 ? `No address needs moving to the ${to} layout.` : `Would move ${what}.`);
    return Exit.healthy;
  }
  if (!flags.yes && !(await terminal.confirm(`Move ${what}?`))) {
    report('Nothing was changed. To move them without being asked, add --yes.');
    return Exit.problems;
  }
  const { moved, left } = await carryOut(session, plans, to);
  const rest = left.length > 0 ? ` ${left.length} could not be moved: see to that, and run this again.` : '';
  report(`Moved ${counted(moved, 'address')} to the ${to} layout.${rest}`, moved, left);
  return left.length > 0 ? Exit.problems : Exit.healthy;
}

async function refuseOlderPrograms(session: Session, workloads: readonly Workload[]): Promise<void> {
  const older = await olderPrograms(session, workloads);
  if (older.length === 0) return;
  const more = older.length > MOST_NAMED ? [`and ${older.length - MOST_NAMED} more`] : [];
  throw new Refusal(
    'nothing was moved, because these do not know the address layout. Upgrade or remove them first:',
    [...older.slice(0, MOST_NAMED), ...more],
  );
}

const countOf = (plans: readonly PoolPlan[]): number =>
  plans.reduce((sum, { addresses, obstacle }) => sum + (obstacle ? 0 : addresses.length), 0);

async function carryOut({ api, namespace, terminal }: Session, first: readonly PoolPlan[], to: Layout) {
  const store = openStore(api, namespace);
  const names = new Set(first.map(({ pool }) => pool.name));
  const left = new Map<string, Left>();
  let [plans, moved] = [first, 0];
  for (let pass = 1; countOf(plans) > 0; pass++) {
    const total = moved + countOf(plans);
    for (const { pool, addresses } of plans.filter(({ obstacle }) => !obstacle)) {
      const onProgress = (more: number) =>
        terminal.progress(`Moved ${moved + more} of ${total}, now in pool ${pool.name}`);
      onProgress(0);
      const late = () => ({
        moved: 0,
        left: addresses.map((address) => ({ address, reason: 'new addresses still get the other layout' })),
      });
      const outcome =
        pass <= PASSES ? await store.migrate({ pool: pool.ref, to, addresses, onProgress }) : late();
      moved += outcome.moved;
      for (const each of outcome.left) {
        const address = formatAddress(each.address);
        left.set(`${pool.name} ${address}`, { pool: pool.name, address, reason: each.reason });
      }
    }
    plans = planMigration(await readRecords(api, namespace), to)
      .filter(({ pool }) => names.has(pool.name) && pass <= PASSES)
      .map((plan) => ({
        ...plan,
        addresses: plan.addresses.filter((each) => !left.has(`${plan.pool.name} ${formatAddress(each)}`)),
      }));
  }
  return { moved, left: [...left.values()] };
}

function drawPlans(page: Page, plans: readonly PoolPlan[]): void {
  const shown = plans.filter(({ addresses }) => addresses.length > 0);
  const moving = shown.filter(({ obstacle }) => !obstacle);
  if (moving.length > 0)
    page.table<PoolPlan>(
      [
        { title: 'POOL', cell: ({ pool }) => pool.name },
        { title: 'TO MOVE', align: 'right', cell: ({ addresses }) => String(addresses.length) },
      ],
      moving,
    );
  const staying = shown.filter(({ obstacle }) => obstacle);
  for (const { pool, obstacle = '' } of staying.slice(0, MOST_NAMED))
    page.paragraph(`Pool ${pool.name} stays as it is: ${obstacle}.`);
  if (staying.length > MOST_NAMED) page.line(`So do ${staying.length - MOST_NAMED} more.`);
}

/** A migration moves what exists. Which layout new addresses get is for the configs to say. */
function notesOn(
  to: Layout,
  plans: readonly PoolPlan[],
  records: Records,
  workloads: readonly Workload[],
): string[] {
  const [installed = 'ippool'] = installedLayouts(workloads);
  const others = plans
    .filter(({ obstacle }) => !obstacle)
    .flatMap(({ pool }) => networksOfPool(records, pool.ref))
    .filter(
      (network) =>
        !whyNotAddressLayout(network) && (network.defaultLayout ? installed : network.layout) !== to,
    )
    .map(({ name }) => name);
  const remedy = `set the chart's value layout, or "layout" in their ipam blocks, to ${to}`;
  return others.length > 0
    ? [`New addresses of ${some([...new Set(others)])} may still get the other layout: ${remedy}.`]
    : [];
}
