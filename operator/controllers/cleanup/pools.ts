import { isDeepStrictEqual } from 'node:util';
import { auditPool, type PoolAudit, unreadablePool } from '../../../lib/cleanup/audit-pool.ts';
import { type Finding, isDue, isOrphan } from '../../../lib/cleanup/finding.ts';
import { repair } from '../../../lib/cleanup/repair.ts';
import { capacityOf, type PoolSpace, spaceOf } from '../../../lib/inventory/pool-usage.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { IP_POOLS } from '../../../lib/records/kinds.ts';
import { countIn, listPool, listRecordPool } from '../../../lib/store/listing.ts';
import { wasWritten } from '../../../lib/store/pool.ts';
import type { Change } from '../../runtime/watch-cache.ts';
import type { WorkQueue } from '../../runtime/work-queue.ts';
import { PATIENCE_MS, QUIET_MS } from './activity.ts';
import type { Parts } from './parts.ts';
import { dropForkFinalizer, hasForkFinalizer, warnOfServiceOverlap } from './pool-metadata.ts';
import { poolStatus, type StatusInput } from './pool-status.ts';
import { reservationStatus } from './reservation-status.ts';
import { StatusWriter } from './status-writer.ts';

/** For a status that can wait no longer, in a pool that changes all the time. */
const OVERDUE_ATTEMPTS = 8;

/** What only a sweep can tell of a pool, since it takes the others too. */
interface Swept {
  duplicates: readonly Finding[];
  unavailable: PoolSpace['unavailable'];
}

interface State extends Swept {
  /** When a look, and a status, that wait for quiet go ahead without it. */
  lookByMs: number;
  statusByMs: number;
  cleaned: boolean;
}

/** Keeps each pool's entries, status and metrics right. */
export class PoolReconciler {
  readonly #parts: Parts;
  readonly #queue: WorkQueue;
  readonly #status: StatusWriter;
  readonly #markReservations: (audit: PoolAudit) => void;
  readonly #states = new Map<string, State>();

  constructor(parts: Parts) {
    const { context, view, activity } = parts;
    this.#parts = parts;
    this.#queue = context.queue('ippool', (key) => this.#reconcile(key));
    this.#status = new StatusWriter(context, IP_POOLS);
    this.#markReservations = reservationStatus(context, view, activity);
    view.heads.onChange((change) => this.#changed(change));
    view.onRecordChange((key) => {
      activity.touch(key);
      if (this.#track(key)) this.lookSoon(key);
    });
    for (const key of view.records.poolKeys()) if (this.#track(key)) this.lookSoon(key);
  }

  /** A look at the next quiet moment, or within `patienceMs`. */
  lookSoon(
    key: string,
    patienceMs = Math.min(PATIENCE_MS, this.#parts.context.flags.reconcileIntervalMs),
  ): void {
    const { context, activity } = this.#parts;
    const state = this.#states.get(key);
    if (!state) return;
    state.lookByMs = Math.min(state.lookByMs, context.api.clock.now() + patienceMs);
    this.#queue.add(key, activity.waitMs(key, state.lookByMs));
  }

  /** The pools that have an IPPool or a sole record. */
  keys(): IteratorObject<string> {
    return this.#states.keys();
  }

  setSwept(key: string, swept: Swept): void {
    const state = this.#states.get(key);
    if (state) Object.assign(state, swept);
  }

  /** Whether the pool exists. */
  #track(key: string): boolean {
    const { view, activity, metrics, rules } = this.#parts;
    if (view.heads.get(key) ?? view.records.hasPool(key)) {
      const fresh = {
        lookByMs: Infinity,
        statusByMs: Infinity,
        cleaned: false,
        duplicates: [],
        unavailable: [],
      };
      if (!this.#states.has(key)) this.#states.set(key, fresh);
      return true;
    }
    this.#states.delete(key);
    activity.forget(key);
    metrics.forgetPool(key);
    rules.grace.note(key, []);
    return false;
  }

  #changed({ key, old, now }: Change<Metadata>): void {
    const { view, activity } = this.#parts;
    if (this.#track(key) && !now) this.lookSoon(key);
    if (!now) return;
    // A pool that appears while we watch is about to get its first entries.
    const busy = old ? wasWritten(old, now) : this.#isNew(now);
    if (busy) activity.touch(key);
    if (hasForkFinalizer(now)) this.#queue.add(key);
    if (now.resourceVersion !== view.copies.get(key)?.metadata.resourceVersion) this.lookSoon(key);
  }

  #isNew({ creationTimestamp = '' }: Metadata): boolean {
    return this.#parts.context.api.clock.now() - Date.parse(creationTimestamp) < QUIET_MS;
  }

  async #reconcile(key: string): Promise<void> {
    const { context, view, activity, metrics } = this.#parts;
    const [head, state] = [view.heads.get(key), this.#states.get(key)];
    if (!state) return;
    if (head && hasForkFinalizer(head)) await dropForkFinalizer(context.api, head);
    const waitMs = activity.waitMs(key, Math.min(state.lookByMs, state.statusByMs));
    if (waitMs > 0) {
      this.#queue.add(key, waitMs);
      return;
    }
    const stopTimer = metrics.durations.startTimer();
    state.lookByMs = Infinity;
    try {
      await this.#look(key, state);
    } catch (error) {
      // So that the retry does not wait for quiet.
      state.lookByMs = 0;
      metrics.errors.inc({ pool: key.slice(key.indexOf('/') + 1) });
      throw error;
    } finally {
      stopTimer();
    }
  }

  async #look(key: string, state: State): Promise<void> {
    const { context, view, rules, reporter } = this.#parts;
    const copy = await view.copies.read(key);
    const snapshot = view.snapshot();
    if (!snapshot || this.#states.get(key) !== state) return;
    const nowMs = context.api.clock.now();
    const records = view.records.inPool(key);
    const pool = (copy && listPool(copy, snapshot, records)) ?? listRecordPool(records);
    const audit: PoolAudit = pool
      ? auditPool(pool, snapshot, rules, nowMs)
      : { verdicts: new Map(), findings: copy ? [unreadablePool(copy)] : [] };
    const space = pool && spaceOf(pool, snapshot, state.unavailable);
    this.#measure(key, space, state);
    this.#markReservations(audit);
    reporter.warn(audit.findings);
    for (const { gracePeriod } of audit.findings)
      if (gracePeriod && gracePeriod.dueMs > nowMs) this.#queue.add(key, gracePeriod.dueMs - nowMs);

    // A status that cannot be written must not keep an address from being freed.
    const [published] = await Promise.allSettled([
      copy && this.#publish(key, { copy, audit, space, pods: snapshot.pods }, state),
    ]);
    const due = audit.findings.filter((each) => isDue(each, nowMs));
    const outcomes = await repair(context.api, due, rules);
    const repaired = outcomes.filter(({ result }) => result === 'repaired').map(({ finding }) => finding);
    state.cleaned ||= repaired.some(isOrphan);
    // The status is behind now, and a freed entry may have become a hold that has ended already.
    if (repaired.length > 0) this.#queue.add(key, QUIET_MS);
    reporter.outcomes(outcomes);
    if (published.status === 'rejected') throw published.reason;
    if (copy && pool && due.length === 0) await warnOfServiceOverlap(this.#parts, copy.metadata, pool.ref);
  }

  #measure(key: string, space: PoolSpace | undefined, state: State): void {
    const { metrics } = this.#parts;
    if (!space) {
      metrics.forgetPool(key);
      return;
    }
    const { total, free } = capacityOf(space);
    metrics.setPool(key, {
      name: space.pool.name,
      allocations: space.pool.allocations.size,
      soleRecords: countIn(space.pool, 'address'),
      capacity: Number(total),
      free: Number(free),
      bytes: space.pool.bytes,
      duplicates: state.duplicates.length,
    });
  }

  /** The status shares the pool's version, so each write of it costs a plugin that is under way one more round. */
  async #publish(key: string, seen: Omit<StatusInput, keyof State>, state: State): Promise<void> {
    const { context, activity } = this.#parts;
    const nowMs = context.api.clock.now();
    const { copy } = seen;
    const status = poolStatus({ ...seen, ...state }, nowMs);
    const { statusByMs } = state;
    state.statusByMs = Infinity;
    if (!this.#status.possible || isDeepStrictEqual(status, copy.status)) return;

    const overdue = statusByMs <= nowMs;
    const ready = overdue || activity.waitMs(key) === 0;
    const written =
      ready && (await this.#status.write(copy.metadata, status, overdue ? OVERDUE_ATTEMPTS : 1));
    if (!written) {
      state.statusByMs = overdue ? nowMs + QUIET_MS : Math.min(statusByMs, nowMs + PATIENCE_MS);
      this.#queue.add(key, QUIET_MS);
      return;
    }
    state.cleaned = false;
    // After a retry the write went over a version that the copy has not seen.
    if (!overdue) Object.assign(copy, { status, metadata: { ...written, managedFields: undefined } });
  }
}
