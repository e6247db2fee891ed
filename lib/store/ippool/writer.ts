import { ApiError, isApiError } from '../../kube/api-error.ts';
import type { Api } from '../../kube/api.ts';
import { backoffMs, type Budget, overrun } from '../../kube/budget.ts';
import type { Clock } from '../../kube/transport.ts';
import type { ParsedPool } from '../format/ippool.ts';
import type { PoolRef } from '../pool.ts';
import type { StoreOptions, WriteObserver } from '../store.ts';
import { PoolDraft } from './draft.ts';
import { REMEMBER_MS, RemotePool, type WriteOutcome } from './remote-pool.ts';

/** For a budget that names none, as in any other request. */
const ATTEMPTS = 12;
const LONGEST_PAUSE_MS = 1500;
/** With doubling, the unluckiest node of a burst sleeps on long after the others are done. */
const PAUSE_GROWTH = 1.4;

export interface ChangeOptions {
  /** The change adds an entry, so a missing pool is created for it. */
  readonly allocates?: boolean;
  /** The change leaves the draft alone, so a read answers it, whatever becomes of the write that follows. */
  readonly onlyReads?: boolean;
  /** `sleep_for_race`. */
  readonly pauseMs?: number;
}

interface Job extends ChangeOptions {
  readonly ref: PoolRef;
  readonly budget: Budget;
  /** Decides, and returns the function that delivers the outcome once it is known to hold. */
  readonly decide: (draft: PoolDraft | undefined) => () => void;
  readonly fail: (error: unknown) => void;
  /** How many writes that carried it have failed. */
  failures: number;
  /** The version at which a write that carried it may still be stored. */
  inFlightAt?: string;
}

/** Commits all changes that wait on one pool in one conditional write. */
export class PoolWriter {
  readonly #queues = new Map<string, PoolQueue>();
  readonly #api: Api;
  readonly #namespace: string;
  readonly #options: StoreOptions;

  constructor(api: Api, namespace: string, options: StoreOptions = {}) {
    this.#api = api;
    this.#namespace = namespace;
    this.#options = options;
  }

  /**
   * Runs `decide` on the pool, again after each conflict. Its outcome, value or exception, is delivered only when the
   * API server has vouched for the version it saw, at some moment after this call: by storing the batch, or by an
   * uncached read. `decide` must not change the draft and then throw.
   */
  change<T>(
    ref: PoolRef,
    budget: Budget,
    decide: (draft: PoolDraft | undefined) => T,
    options: ChangeOptions,
  ) {
    const queue =
      this.#queues.get(ref.name) ??
      new PoolQueue(new RemotePool(this.#api, this.#namespace), this.#api.clock, this.#options.observer);
    this.#queues.set(ref.name, queue);
    const { promise, resolve, reject: fail } = Promise.withResolvers<T>();
    const attempt: Job['decide'] = (draft) => {
      try {
        const outcome = decide(draft);
        return () => resolve(outcome);
      } catch (error) {
        return () => fail(error);
      }
    };
    const job = { ...options, ref, budget, decide: attempt, fail, failures: 0 };
    queue.submit(job, () => void this.#forget(ref.name, queue));
    return promise;
  }

  /** The pool as it was last seen, or else as it is. A change that follows at once needs no read of its own. */
  async peek(ref: PoolRef, budget: Budget): Promise<ParsedPool | undefined> {
    const known = this.#queues.get(ref.name)?.pool.known;
    return known ?? this.change(ref, budget, (draft) => draft?.stored, { onlyReads: true });
  }

  async #forget(name: string, queue: PoolQueue): Promise<void> {
    const { submitted } = queue;
    if (this.#options.remember) await this.#api.clock.sleep(REMEMBER_MS);
    if (queue.submitted === submitted) this.#queues.delete(name);
  }
}

class PoolQueue {
  submitted = 0;
  readonly #waiting = new Set<Job>();
  readonly pool: RemotePool;
  readonly #clock: Clock;
  readonly #observer: WriteObserver | undefined;
  #running = false;
  #conflicts = 0;
  #batchLimit = Infinity;

  constructor(pool: RemotePool, clock: Clock, observer: WriteObserver | undefined) {
    this.pool = pool;
    this.#clock = clock;
    this.#observer = observer;
  }

  submit(job: Job, onIdle: () => void): void {
    this.submitted++;
    this.#waiting.add(job);
    if (!this.#running) void this.#drain(onIdle);
  }

  async #drain(onIdle: () => void): Promise<void> {
    this.#running = true;
    let mustRead = false;
    for (let jobs = this.#liveJobs(); jobs[0]; jobs = this.#liveJobs()) {
      const involved = new Set(jobs);
      try {
        mustRead = await this.#round(jobs[0].ref, involved, mustRead);
      } catch (error) {
        mustRead = true;
        this.#recover(error, [...involved]);
      }
    }
    this.#running = false;
    this.#conflicts = 0;
    this.#batchLimit = Infinity;
    onIdle();
  }

  /** One read at most and one write at most. Returns whether the next round must read. */
  async #round(ref: PoolRef, involved: Set<Job>, mustRead: boolean): Promise<boolean> {
    const startedMs = this.#clock.now();
    const reads = mustRead || this.pool.needsRead;
    // A read vouches only for the jobs that were waiting when it began.
    const vouched = new Set(reads ? involved : []);
    const allocates = vouched.values().some((job) => job.allocates);
    if (reads && !(await this.pool.read(ref, sharedBudget([...involved]), allocates))) return true;

    for (const job of vouched) {
      if (job.onlyReads) this.#settle(job, job.decide(this.#draft()));
    }
    const batch = this.#nextBatch();
    involved.clear();
    for (const job of batch) involved.add(job);
    const draft = this.#draft();
    const decided = batch.map((job) => ({ job, deliver: job.decide(draft) }));
    // A job that now decides otherwise must not be answered while its earlier decision can still be stored.
    if (batch.some((job) => job.inFlightAt === draft?.stored.metadata.resourceVersion)) draft?.fence();
    const outcome = draft?.changed ? await this.#write(ref, draft, batch) : 'unchanged';
    if (outcome === 'conflict' && reads)
      await this.#clock.sleep(this.#pauseAfterConflict(this.#clock.now() - startedMs));
    if (outcome === 'conflict' || outcome === 'unknown') return true;

    const settled = outcome === 'stored' ? decided : decided.filter(({ job }) => vouched.has(job));
    for (const { job, deliver } of settled) this.#settle(job, deliver);
    return settled.length < decided.length;
  }

  #draft(): PoolDraft | undefined {
    return this.pool.known && new PoolDraft(this.pool.known);
  }

  #settle(job: Job, deliver: () => void): void {
    this.#waiting.delete(job);
    deliver();
  }

  async #write(ref: PoolRef, draft: PoolDraft, batch: readonly Job[]): Promise<WriteOutcome['kind']> {
    const pauseMs = batch.reduce((longest, job) => Math.max(longest, job.pauseMs ?? 0), 0);
    const outcome = await this.pool.write(ref, sharedBudget(batch), draft, pauseMs);
    if (outcome.kind === 'unknown') {
      for (const job of batch) job.inFlightAt = draft.stored.metadata.resourceVersion;
      if (outcome.failure) await this.#backOff(batch, outcome.failure);
    } else if (outcome.kind === 'conflict') {
      this.#observer?.conflict();
    } else {
      this.#conflicts = 0;
      this.#observer?.batch(batch.length);
    }
    return outcome.kind;
  }

  async #backOff(batch: readonly Job[], failure: ApiError): Promise<void> {
    for (const job of batch) if (++job.failures >= attemptsOf(job)) this.#fail(job, failure);
    const left = [...this.#waiting];
    const failures = left.reduce((fewest, job) => Math.min(fewest, job.failures), Infinity);
    if (left.length > 0) await this.#clock.sleep(backoffMs(this.#clock, failures, 25, 2000));
  }

  /** Scaled by what a round costs now, so that rivals spread out as far as the pool's size and the load demand. */
  #pauseAfterConflict(roundMs: number): number {
    const windowMs = 2 * Math.max(roundMs, 5) * PAUSE_GROWTH ** this.#conflicts++;
    return this.#clock.random() * Math.min(windowMs, Math.max(LONGEST_PAUSE_MS, roundMs * 2));
  }

  /** Releases come first, so that a split batch makes room before it asks for any. */
  #nextBatch(): Job[] {
    const jobs = this.#liveJobs();
    return [...jobs.filter((job) => !job.allocates), ...jobs.filter((job) => job.allocates)].slice(
      0,
      this.#batchLimit,
    );
  }

  #liveJobs(): Job[] {
    for (const job of this.#waiting) {
      const stop = overrun(job.budget, this.#clock, `change pool ${job.ref.name}`);
      if (stop) this.#fail(job, stop);
    }
    return [...this.#waiting];
  }

  #recover(error: unknown, jobs: readonly Job[]): void {
    if (isApiError(error, 'rejected', 'too-large') && jobs.length > 1 && this.#batchLimit > 1) {
      this.#batchLimit = Math.ceil(Math.min(jobs.length, this.#batchLimit) / 2);
      return;
    }
    // A round has the time of its most hurried job. The others get another.
    const late = jobs.filter((job) => overrun(job.budget, this.#clock, 'go on'));
    const timedOut = error instanceof ApiError && error.kind === 'unavailable' && late.length > 0;
    for (const job of timedOut ? late : jobs) this.#fail(job, error);
  }

  #fail(job: Job, error: unknown): void {
    this.#waiting.delete(job);
    job.fail(error);
  }
}

const attemptsOf = ({ budget }: Job): number => budget.attempts ?? ATTEMPTS;

/** A request that runs out of attempts fails all its jobs, so it has those of the most patient. */
const sharedBudget = (jobs: readonly Job[]): Budget => ({
  deadlineMs: jobs.reduce((soonest, { budget }) => Math.min(soonest, budget.deadlineMs), Infinity),
  attempts: jobs.reduce((most, job) => Math.max(most, attemptsOf(job)), 1),
  ...(jobs.every(({ budget }) => budget.abandoned) && {
    abandoned: () => jobs.every(({ budget }) => budget.abandoned?.()),
  }),
});
