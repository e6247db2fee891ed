import { whyNotAddressLayout } from '../../lib/config/layout.ts';
import type { Records } from '../../lib/inventory/snapshot.ts';
import { allocationsIn, countIn, listPools } from '../../lib/store/listing.ts';
import { planMigration } from '../layout/plan.ts';
import { installedLayouts, olderPrograms } from '../layout/readers.ts';
import { counted, some } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import type { Workload } from '../workloads.ts';
import { type Finding, note, orOk, warning } from './finding.ts';

/** Where the cluster stands between the two layouts. */
export async function checkLayout(
  session: Session,
  records: Records,
  workloads: readonly Workload[],
): Promise<Finding[]> {
  const pools = listPools(records);
  const [entries = 0, sole = 0] = (['ippool', 'address'] as const).map((layout) =>
    pools.reduce((sum, pool) => sum + countIn(pool, layout), 0),
  );
  const isDefault = installedLayouts(workloads).includes('address');
  const isWanted = [...(records.definitions?.values() ?? [])]
    .flatMap(({ networks }) => networks)
    .some(
      (each) => each.layout === 'address' || (isDefault && each.defaultLayout && !whyNotAddressLayout(each)),
    );
  if (sole === 0 && !isWanted && !isDefault)
    return orOk([], `${counted(entries, 'address')}, all in the ippool layout`);

  const findings: Finding[] = [];
  const older = await olderPrograms(session, workloads);
  if (older.length > 0)
    findings.push(
      warning(
        `The address layout is in use, and unknown to ${some(older, 3)}`,
        'Upgrade or remove them, or go back with "migrate --to ippool"',
      ),
    );
  const halfWay = pools.flatMap(allocationsIn).filter(({ migrating }) => migrating).length;
  if (halfWay > 0)
    findings.push(
      note(
        `A migration is under way, or was cut short, at ${counted(halfWay, 'address')}`,
        'Run "migrate" again',
      ),
    );
  const movable = planMigration(records, 'address').filter(
    ({ addresses, obstacle }) => addresses.length > 0 && !obstacle,
  );
  if (movable.length > 0 && halfWay === 0)
    findings.push(
      note(
        `IPPools still hold addresses: ${some(
          movable.map(({ pool }) => pool.name),
          3,
        )}`,
        'To move them, run "migrate --to address"',
      ),
    );
  const state = `${counted(sole, 'address')} in the address layout and ${entries} in the ippool layout`;
  const summary = `${state}; the installer's default is ${isDefault ? 'address' : 'ippool'}`;
  return older.length > 0 ? [note(summary), ...findings] : orOk(findings, summary);
}
