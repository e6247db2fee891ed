import { formatCidr } from '../address/cidr.ts';
import type { Api } from '../kube/api.ts';
import { ApiError, isApiError } from '../kube/api-error.ts';
import { type Budget, overrun } from '../kube/budget.ts';
import { IP_POOLS } from '../records/kinds.ts';
import { type Pool, type PoolRef, readPool } from '../records/pool.ts';
import { describePool, PoolDraft } from '../records/pool-draft.ts';
import type { Observer } from './observer.ts';

const LONGEST_PAUSE_MS = 1500;
/** With doubling, the unluckiest node of a burst sleeps on long after the others are done. */
const PAUSE_GROWTH = 1.4;
/** From this size on it pays to ask first whether a pool has changed at all. */
const LARGE_POOL_BYTES = 20_000;
/** A pause in which the operator may have written the pool's status. */
const REST_MS = 2000;

export interface WriterOptions {
  readonly observer?: Observer;
  /** Keep each pool between changes, so that the next one can start without a read. */
  readonly remember?: boolean;
}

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
}

/** Commits all changes that wait on one pool in one conditional write. */
export class PoolWriter {
  readonly #queues = new Map<string, PoolQueue>();
  readonly #api: Api;
  readonly #namespace: string;
  readonly #options: WriterOptions;

  constructor(api: Api, namespace: string, options: WriterOptions = {}) {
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
      this.#queues.get(ref.name) ?? new PoolQueue(this.#api, this.#namespace, this.#options.observer);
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
    queue.submit({ ...options, ref, budget, decide: attempt, fail }, () => {
      if (!this.#options.remember) this.#queues.delete(ref.name);
    });
    return promise;
  }
}

class PoolQueue {
  readonly #waiting = new Set<Job>();
  readonly #api: Api;
  readonly #namespace: string;
  readonly #observer: Observer | undefined;
  #running = false;
  /** The last version seen. It only suggests: a write made from it is conditional. */
  #known: Pool | undefined;
  /** Whether someone else wrote between our last two looks. If so, a read is cheaper than a write that fails. */
  #shared = false;
  /** The same for the last rest. A run of our own changes says nothing of the rest that follows it. */
  #sharedAtRest = false;
  #idleSinceMs = -Infinity;
  #conflicts = 0;
  #batchLimit = Infinity;

  constructor(api: Api, namespace: string, observer: Observer | undefined) {
    this.#api = api;
    this.#namespace = namespace;
    this.#observer = observer;
  }

  submit(job: Job, onIdle: () => void): void {
    this.#waiting.add(job);
    if (!this.#running) void this.#drain(onIdle);
  }

  async #drain(onIdle: () => void): Promise<void> {
    this.#running = true;
    let rested = this.#api.clock.now() - this.#idleSinceMs >= REST_MS;
    this.#shared ||= rested && this.#sharedAtRest;
    let mustRead = false;
    for (let jobs = this.#liveJobs(); jobs[0]; jobs = this.#liveJobs()) {
      const involved = new Set(jobs);
      try {
        mustRead = await this.#round(jobs[0].ref, involved, mustRead);
      } catch (error) {
        mustRead = true;
        this.#recover(error, [...involved]);
      }
      if (rested) this.#sharedAtRest = this.#shared;
      rested = false;
    }
    this.#running = false;
    this.#idleSinceMs = this.#api.clock.now();
    this.#conflicts = 0;
    this.#batchLimit = Infinity;
    onIdle();
  }

  /** One read at most and one write at most. Returns whether the next round must read. */
  async #round(ref: PoolRef, involved: Set<Job>, mustRead: boolean): Promise<boolean> {
    const { clock } = this.#api;
    const startedMs = clock.now();
    const reads = mustRead || this.#shared || !this.#known;
    // A read vouches only for the jobs that were waiting when it began.
    const vouched = new Set(reads ? involved : []);
    if (reads && !(await this.#read(ref, [...involved]))) return true;

    for (const job of vouched) {
      if (job.onlyReads) this.#settle(job, job.decide(this.#draft()));
    }
    const batch = this.#nextBatch();
    involved.clear();
    for (const job of batch) involved.add(job);
    const draft = this.#draft();
    const decided = batch.map((job) => ({ job, deliver: job.decide(draft) }));
    if (draft?.changed && !(await this.#write(ref, draft, batch))) {
      if (reads) await clock.sleep(this.#pauseAfterConflict(clock.now() - startedMs));
      return true;
    }
    const settled = draft?.changed ? decided : decided.filter(({ job }) => vouched.has(job));
    for (const { job, deliver } of settled) this.#settle(job, deliver);
    return settled.length < decided.length;
  }

  #draft(): PoolDraft | undefined {
    return this.#known && new PoolDraft(this.#known);
  }

  #settle(job: Job, deliver: () => void): void {
    this.#waiting.delete(job);
    deliver();
  }

  /** False when another writer created the pool first. */
  async #read(ref: PoolRef, jobs: readonly Job[]): Promise<boolean> {
    const api = this.#api.within(sharedBudget(jobs));
    if (this.#known && this.#known.bytes > LARGE_POOL_BYTES && !this.#shared) {
      const head = await api.getMetadata(IP_POOLS, this.#namespace, ref.name);
      if (head?.metadata.resourceVersion === this.#known.metadata.resourceVersion) return true;
    }
    let object = await api.get(IP_POOLS, this.#namespace, ref.name);
    const allocating = jobs.filter((job) => job.allocates);
    if (!object && allocating.length > 0) {
      // Created empty: a create cannot be fenced, so one that lands late must carry no entry.
      const metadata = { name: ref.name, namespace: this.#namespace, annotations: describePool(ref) };
      const created = await api.create(IP_POOLS, {
        metadata,
        spec: { range: formatCidr(ref.subnet), allocations: {} },
      });
      if (created.kind === 'conflict') return false;
      object = created.object;
    }
    const unchanged = object?.metadata.resourceVersion === this.#known?.metadata.resourceVersion;
    this.#shared = this.#known !== undefined && !unchanged;
    if (!unchanged) this.#known = object && readPool(object);
    return true;
  }

  async #write(ref: PoolRef, draft: PoolDraft, batch: readonly Job[]): Promise<boolean> {
    const pauseMs = batch.reduce((longest, job) => Math.max(longest, job.pauseMs ?? 0), 0);
    if (pauseMs > 0) await this.#api.clock.sleep(pauseMs);
    const written = await this.#api
      .within(sharedBudget(batch))
      .patch(IP_POOLS, draft.stored.metadata, draft.patchFor(ref));
    if (written.kind === 'conflict') {
      this.#shared = true;
      this.#observer?.conflict();
      return false;
    }
    this.#known = draft.storedAs(written.object.metadata);
    this.#conflicts = 0;
    this.#observer?.batch(batch.length);
    return true;
  }

  /** Scaled by what a round costs now, so that rivals spread out as far as the pool's size and the load demand. */
  #pauseAfterConflict(roundMs: number): number {
    const windowMs = 2 * Math.max(roundMs, 5) * PAUSE_GROWTH ** this.#conflicts++;
    return this.#api.clock.random() * Math.min(windowMs, Math.max(LONGEST_PAUSE_MS, roundMs * 2));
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
      const stop = overrun(job.budget, this.#api.clock, `change pool ${job.ref.name}`);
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
    const late = jobs.filter((job) => overrun(job.budget, this.#api.clock, 'go on'));
    const timedOut = error instanceof ApiError && error.kind === 'unavailable' && late.length > 0;
    for (const job of timedOut ? late : jobs) this.#fail(job, error);
  }

  #fail(job: Job, error: unknown): void {
    this.#waiting.delete(job);
    job.fail(error);
  }
}

const sharedBudget = (jobs: readonly Job[]): Budget => ({
  deadlineMs: jobs.reduce((soonest, { budget }) => Math.min(soonest, budget.deadlineMs), Infinity),
  abandoned: () => jobs.every(({ budget }) => budget.abandoned?.()),
});
