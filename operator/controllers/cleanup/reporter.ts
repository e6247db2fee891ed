import { formatAddress } from '../../../lib/address/address.ts';
import {
  type Finding,
  isLostRecord,
  isOrphan,
  isRepairable,
  type Orphan,
} from '../../../lib/cleanup/finding.ts';
import type { Outcome } from '../../../lib/cleanup/repair.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { IP_POOLS, RESERVATIONS } from '../../../lib/records/kinds.ts';
import { PODS } from '../../../lib/records/pod.ts';
import { parseOwnerRef } from '../../../lib/store/owner-ref.ts';
import { messageOf } from '../../../lib/unknown.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { EventRecorder, EventText } from '../../runtime/events.ts';
import type { CleanupMetrics } from './metrics.ts';
import type { View } from './view.ts';

/** Of one kind at one time. `whereaboutsctl check` lists them all. */
const MOST_EVENTS = 10;
/** One for every pod of a lost node would cost the API server as much as the clean-up itself. */
const MOST_POD_EVENTS = 3;
const CHECK = 'see "whereaboutsctl check"';

const WARNINGS = {
  duplicate: { reason: 'DuplicateAddress', remedy: 'delete all of these pods but one' },
  malformed: { reason: 'MalformedEntry', remedy: `it is left as it is; ${CHECK}` },
  'unproven-reservation': { reason: 'ReservationWithoutEntry', remedy: CHECK },
};

/** Turns findings and repairs into events, log lines and counts. */
export class Reporter {
  readonly #context: OperatorContext;
  readonly #view: View;
  readonly #metrics: CleanupMetrics;
  readonly #events: Record<'pool' | 'reservation' | 'pod', EventRecorder>;

  constructor(context: OperatorContext, view: View, metrics: CleanupMetrics) {
    this.#context = context;
    this.#view = view;
    this.#metrics = metrics;
    this.#events = {
      pool: context.events('ippool-controller'),
      reservation: context.events('overlappingrange-controller'),
      pod: context.events('pod-ip-controlloop'),
    };
  }

  onPool(pool: Metadata, event: EventText): void {
    this.#events.pool.record(IP_POOLS, pool, event);
  }

  /** Warns of what is left to a person. */
  warn(findings: readonly Finding[]): void {
    const left = Map.groupBy(
      findings.filter((each) => !isRepairable(each)),
      ({ kind }): string => kind,
    );
    for (const [kind, { reason, remedy }] of Object.entries(WARNINGS)) {
      for (const finding of left.get(kind)?.slice(0, MOST_EVENTS) ?? [])
        this.#about(finding, { type: 'Warning', reason, message: `${finding.message}: ${remedy}` });
    }
  }

  /** Throws the first failure, once all are reported, so that the queue tries again. */
  outcomes(outcomes: readonly Outcome[]): void {
    const repaired = outcomes.filter(({ result }) => result === 'repaired').map(({ finding }) => finding);
    for (const { kind, namespace, poolName: pool, message } of repaired)
      this.#context.log.info({ finding: kind, namespace, pool }, `repaired: ${message}`);
    for (const orphans of Map.groupBy(repaired.filter(isOrphan), ({ poolName }) => poolName).values())
      this.#freed(orphans);
    repaired.forEach((finding, index) => this.#mended(finding, index < MOST_EVENTS));

    const failed = outcomes.filter(({ result }) => result === 'failed');
    const [first] = failed;
    if (!first) return;
    const { finding, error } = first;
    const message = `could not repair that ${finding.message}: ${messageOf(error)}`;
    this.#about(finding, { type: 'Warning', reason: 'OverlappingReservationCleanupFailed', message });
    this.#onPod(finding, { type: 'Warning', reason: 'IPAddressGarbageCollectionFailed', message });
    throw new Error(`${failed.length} of ${outcomes.length} repairs failed; the first: ${messageOf(error)}`);
  }

  /** All of one pool. */
  #freed(orphans: readonly Orphan[]): void {
    const [first] = orphans;
    if (!first) return;
    for (const { allocation } of orphans) this.#metrics.countFreed(allocation.pool.name);
    const shown = orphans.slice(0, MOST_EVENTS);
    const list = shown
      .map(({ allocation: { address, owner } }) => `${formatAddress(address)} (${owner.ref})`)
      .join(', ');
    const message = `orphaned entries released: ${orphans.length}: ${list}${orphans.length > shown.length ? ', ...' : ''}`;
    this.#about(first, { type: 'Normal', reason: 'OrphanedAllocationsCleaned', message });
    for (const orphan of orphans.slice(0, MOST_POD_EVENTS))
      this.#onPod(orphan, {
        type: 'Normal',
        reason: 'IPAddressGarbageCollected',
        message: `released: ${orphan.message}`,
      });
  }

  #mended(finding: Finding, withEvent: boolean): void {
    const message = `repaired: ${finding.message}`;
    if (finding.kind === 'lone-reservation') {
      this.#metrics.reservationsCleaned.inc();
      const event = { type: 'Normal', reason: 'OrphanedReservationDeleted', message } as const;
      if (withEvent) this.#events.reservation.record(RESERVATIONS, finding.remnant.metadata, event);
    } else if (isLostRecord(finding)) {
      this.#metrics.restored.inc({ pool: finding.pool.name });
      if (withEvent) this.#about(finding, { type: 'Normal', reason: 'RecordRestored', message });
    }
  }

  /** On its pool, or else on its pod. */
  #about(finding: Finding, event: EventText): void {
    const pool = this.#view.heads.get(`${finding.namespace}/${finding.poolName ?? ''}`);
    if (pool) this.onPool(pool, event);
    else this.#onPod(finding, event);
  }

  #onPod({ podref = '' }: Finding, event: EventText): void {
    const owner = parseOwnerRef(podref);
    if (owner?.kind !== 'pod') return;
    this.#events.pod.record(PODS, { ...owner, uid: this.#view.pods.get(podref)?.uid }, event);
  }
}
