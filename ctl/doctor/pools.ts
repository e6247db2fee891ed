import { POOL_LIMIT_BYTES, POOL_WARNING_BYTES } from '../../lib/records/pool.ts';
import { counted } from '../output/words.ts';
import { NEARLY_FULL, type PoolSummary, readSummaries } from '../pools/summary.ts';
import type { Session } from '../session.ts';
import { error, type Finding, orOk, warning } from './finding.ts';

export async function checkPools(session: Session): Promise<Finding[]> {
  const { summaries, unreadable } = await readSummaries(session);
  const findings = [
    ...unreadable.map((name) =>
      error(`${name} has no readable range`, `kubectl -n ${session.namespace} edit ippool ${name}`),
    ),
    ...summaries.flatMap(findingsOn),
  ];
  return orOk(findings, `${counted(summaries.length, 'pool')}, none near a limit`);
}

function findingsOn({ name, usage, free, capacity, bytes, terminating }: PoolSummary): Finding[] {
  const findings: Finding[] = [];
  if (usage >= NEARLY_FULL) {
    findings.push(
      (free === 0n ? error : warning)(
        `${name} has ${free} of ${counted(capacity, 'address')} free`,
        'Look for leaks with "check". Widen the bounds, or add a range with "range_selection": "first-available"',
      ),
    );
  }
  if (bytes >= POOL_WARNING_BYTES) {
    findings.push(
      (bytes >= POOL_LIMIT_BYTES ? error : warning)(
        `${name} takes ${Math.floor((100 * bytes) / POOL_LIMIT_BYTES)}% of what etcd stores in one object`,
        'Spread the addresses over several pools, with node_slice_size or with smaller ranges',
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
