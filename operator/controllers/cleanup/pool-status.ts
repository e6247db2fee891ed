import { formatAddress } from '../../../lib/address/address.ts';
import { spanOf, usableSpan } from '../../../lib/address/cidr.ts';
import { compareValues } from '../../../lib/address/spans.ts';
import type { PoolAudit } from '../../../lib/cleanup/audit-pool.ts';
import { type Finding, isDue, isOrphan } from '../../../lib/cleanup/finding.ts';
import { capacityOf, ownedIn, type PoolSpace } from '../../../lib/inventory/pool-usage.ts';
import type { Owners } from '../../../lib/inventory/snapshot.ts';
import { withCondition } from '../../../lib/records/conditions.ts';
import type { IPPool } from '../../../lib/records/kinds.ts';
import { asInt32, type Progress, reconciling, withProgress } from '../../runtime/status.ts';
import type { PoolCopy } from '../pool-copies.ts';

/** The status is part of the pool, so each line of it makes every allocation a little slower. */
const MOST_LISTED = 64;

export interface StatusInput {
  readonly copy: PoolCopy;
  readonly audit: PoolAudit;
  /** Undefined when the pool's range cannot be read. */
  readonly space: PoolSpace | undefined;
  readonly pods: Owners['pods'];
  readonly duplicates: readonly Finding[];
  /** Whether orphans were removed since the last status. */
  readonly cleaned: boolean;
}

/** The status that the pool should have. While nothing changes it is deeply equal to the stored one. */
export function poolStatus(input: StatusInput, nowMs: number): NonNullable<IPPool['status']> {
  const { copy, audit, space, pods } = input;
  const { generation: observedGeneration } = copy.metadata;
  const orphans = audit.findings.filter(isOrphan);
  const due = orphans.filter((each) => isDue(each, nowMs)).length;
  const pendingPods = [...audit.verdicts].filter(
    ([{ owner }, verdict]) =>
      verdict.kind === 'keep' && owner.kind === 'sandbox' && pods.get(owner.ref)?.phase === 'pending',
  ).length;
  const progress = progressOf(input, due, orphans.length - due, pendingPods);
  const stale =
    due > 0
      ? ({ status: 'True', reason: 'OrphansFound', message: `Entries without an owner: ${due}` } as const)
      : ({
          status: 'False',
          reason: 'NoOrphans',
          message: 'No entry is known to be without an owner',
        } as const);
  const conditions = withProgress(copy.status?.conditions, progress, nowMs, observedGeneration);
  return {
    ...copy.status,
    ...(space && countsOf(space, copy.l3)),
    orphanedIPs: due,
    pendingPods,
    overlappingReservations: [...audit.verdicts.keys()].filter(({ exclusive }) => exclusive).length,
    conditions: withCondition(conditions, { type: 'Stale', ...stale, observedGeneration }, nowMs),
  };
}

function progressOf(
  { copy, space, duplicates, cleaned }: StatusInput,
  due: number,
  doubted: number,
  pending: number,
): Progress {
  const [duplicate] = duplicates;
  if (!space) return { state: 'stalled', reason: 'InvalidRange', message: 'spec.range is not a CIDR' };
  if (duplicate)
    return { state: 'stalled', reason: 'DuplicateAddress', message: duplicate.message.slice(0, 1000) };
  if (due > 0) return reconciling('Removing orphaned entries');
  if (doubted > 0) return reconciling('Waiting for evidence against an entry to last');
  if (pending > 0) return reconciling('Waiting for pods to start');
  const ready = copy.status?.conditions?.find(({ type }) => type === 'Ready');
  // It stands until the pool changes again. Taking it back sooner would be a write while nothing happens.
  const stands = ready?.reason === 'OrphansCleaned' && ready.observedGeneration === copy.metadata.generation;
  return cleaned || stands
    ? { state: 'ready', reason: 'OrphansCleaned', message: 'Orphaned entries were removed' }
    : { state: 'ready', reason: 'Reconciled', message: 'No entry needs repair' };
}

function countsOf(space: PoolSpace, l3: boolean) {
  const range = space.pool.ref.subnet;
  const span = l3 ? spanOf(range) : usableSpan(range);
  const { total, free } = capacityOf(space.defined ? space : { ...space, offered: [span] });
  const lowest = [...space.pool.allocations.values()].sort((a, b) =>
    compareValues(a.address.value, b.address.value),
  );
  return {
    firstIP: formatAddress({ family: range.family, value: span.first }),
    lastIP: formatAddress({ family: range.family, value: span.last }),
    totalIPs: asInt32(total),
    usedIPs: ownedIn(space.pool).length,
    freeIPs: asInt32(free),
    allocatedIPs: lowest.slice(0, MOST_LISTED).map(({ address, owner }) => ({
      ip: formatAddress(address),
      podRef: owner.ref,
      ...(owner.ifName && { ifName: owner.ifName }),
    })),
  };
}
