import { NEARLY_FULL } from '../../lib/inventory/pool-usage.ts';
import type { Records } from '../../lib/inventory/snapshot.ts';
import { POOL_LIMIT_BYTES, POOL_WARNING_BYTES } from '../../lib/store/pool.ts';
import { counted, some } from '../../lib/words.ts';
import { isInUse, mirrorsPool } from '../pools/network.ts';
import { type PoolSummary, readSummaries } from '../pools/summary.ts';
import type { Session } from '../session.ts';
import { error, type Finding, orOk, warning } from './finding.ts';

export async function checkPools(session: Session, records: Promise<Records>): Promise<Finding[]> {
  const { summaries, networks, fallbackFree, unreadable } = await readSummaries(session, records);
  // A pool may fill up while its networks go on to another range.
  const needed = summaries.filter(({ name }) => !fallbackFree.get(name));
  const findings = [
    ...unreadable.map((name) =>
      error(`${name} has no readable range`, `kubectl -n ${session.namespace} edit ippool ${name}`),
    ),
    ...needed.flatMap((pool) => shortage(pool.name, pool, pool.networks)),
    ...networks
      .filter((network) => isInUse(network) && !mirrorsPool(network, needed))
      .flatMap((network) => shortage(`Network ${network.name}`, network, network.ranges)),
    ...summaries.flatMap(findingsOn),
  ];
  return orOk(findings, `${counted(summaries.length, 'pool')}, none near a limit`);
}

function shortage(
  subject: string,
  { usage, free, capacity }: Pick<PoolSummary, 'usage' | 'free' | 'capacity'>,
  details: readonly string[],
): Finding[] {
  if (usage < NEARLY_FULL) return [];
  return [
    (free === 0n ? error : warning)(
      `${subject} has ${free} of ${counted(capacity, 'address')} free${details.length > 0 ? ` (${some(details, 3)})` : ''}`,
      'Look for leaks with "check". Widen the bounds, or add a range with "range_selection": "first-available"',
    ),
  ];
}

function findingsOn({ name, bytes, terminating }: PoolSummary): Finding[] {
  const findings: Finding[] = [];
  if (bytes >= POOL_WARNING_BYTES) {
    findings.push(
      (bytes >= POOL_LIMIT_BYTES ? error : warning)(
        `${name} takes ${Math.floor((100 * bytes) / POOL_LIMIT_BYTES)}% of what etcd stores in one object`,
        'Use the address layout ("migrate --to address"), or spread the addresses with node_slice_size or smaller ranges',
      ),
    );
  }
  if (terminating) {
    findings.push(
      error(
        `${name} is being deleted, and gives out no addresses`,
        `The operator lets it go once its addresses are free: see "pools ${name}"`,
      ),
    );
  }
  return findings;
}
