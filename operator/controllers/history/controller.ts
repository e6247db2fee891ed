import type { HistoryEvent } from '../../../lib/history/events.ts';
import { formatNote } from '../../../lib/history/stored.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { HISTORY_OBSERVED } from '../../../lib/records/address-history.ts';
import { messageOf } from '../../../lib/unknown.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { defineController } from '../../runtime/controller.ts';
import { repeat } from '../../runtime/repeat.ts';
import { PoolCopies } from '../pool-copies.ts';
import { Feed, type FeedCaches } from './feed.ts';
import { Keeper } from './keeper.ts';

/** Events are written together, at most this often. */
const BATCH_MS = 2000;
const AFTER_FAILURE_MS = 10_000;
/** Without a Lease to say that nothing has happened since, one more write follows the last event. */
const LAST_WORD_MS = 8000;

/** Logs each allocation and release, and keeps the recent ones in the API. */
export const history = defineController({
  name: 'history',
  caches: ['reservations', 'pools', 'slicePools'],
  start(context, caches) {
    const recorder = new Recorder(context, caches);
    void repeat(context.signal, () => recorder.step());
  },
});

class Recorder {
  readonly #context: OperatorContext;
  readonly #caches: FeedCaches;
  readonly #copies: PoolCopies;
  readonly #metrics;
  #feed: Feed | undefined;
  #keeper: Keeper | undefined;
  /** Since when nothing was missed, and whether a part says so yet. */
  #watching: { readonly from: string; isStored: boolean } | undefined;
  #lastWordAtMs = Infinity;
  #problem: string | undefined;

  constructor(context: OperatorContext, caches: FeedCaches) {
    const { counter, gauge } = context.metrics;
    this.#context = context;
    this.#caches = caches;
    this.#copies = new PoolCopies(context.api, caches.pools);
    this.#metrics = {
      events: counter(
        'whereabouts_history_events_total',
        'Allocations and releases that were logged.',
        'event',
      ),
      bytes: gauge('whereabouts_history_bytes', 'The size of the stored history.'),
      failing: gauge('whereabouts_history_failing', '1 while history should be stored and cannot be.'),
    };
    for (const event of ['allocated', 'released']) this.#metrics.events.inc({ event }, 0);
  }

  /** Gives the pause before the next step. */
  async step(): Promise<number> {
    const { reservations, pools } = this.#caches;
    if (reservations.state !== 'listed' || pools.state !== 'listed') {
      this.#watching = undefined;
      return BATCH_MS;
    }
    try {
      const feed =
        this.#feed && (this.#keeper || this.#context.flags.historySizeMiB === 0)
          ? this.#feed
          : await this.#begin();
      if (this.#keeper) await this.#save(this.#keeper, feed);
      this.#problem = undefined;
      this.#metrics.failing.set(0);
      return BATCH_MS;
    } catch (error) {
      this.#failed(error);
      return AFTER_FAILURE_MS;
    }
  }

  /** The log lines begin even if the stored history cannot be read. */
  async #begin(): Promise<Feed> {
    const { api, flags, lease } = this.#context;
    const options = {
      api,
      namespace: flags.namespace,
      leaseNamespace: lease?.namespace,
      limitBytes: flags.historySizeMiB * 2 ** 20,
    };
    const [loading] = await Promise.allSettled([flags.historySizeMiB > 0 ? Keeper.load(options) : undefined]);
    const isFirst = !this.#feed;
    if (isFirst) for (const key of [...this.#caches.pools.keys()]) await this.#copies.read(key);
    const feed = (this.#feed ??= new Feed(this.#context, this.#caches, this.#copies, (event) => {
      this.#log(event);
      this.#keeper?.add(event);
    }));
    if (loading.status === 'rejected') throw loading.reason;
    this.#keeper = loading.value;
    const missed = this.#keeper?.catchUp(feed, new Date(api.clock.now()).toISOString()) ?? [];
    if (isFirst) for (const event of missed) this.#log(event);
    return feed;
  }

  async #save(keeper: Keeper, feed: Feed): Promise<void> {
    const { api, lease } = this.#context;
    const nowMs = api.clock.now();
    const until = new Date(nowMs).toISOString();
    const { longBreak } = this.#caches.reservations;
    // A stalled watch is noticed late, when its time has been stored as observed.
    if (this.#watching && longBreak && longBreak.untilMs > Date.parse(this.#watching.from)) {
      this.#watching = undefined;
      lease?.annotations.set(HISTORY_OBSERVED, '');
      await keeper.retract(new Date(longBreak.fromMs).toISOString());
    }
    if (longBreak?.untilMs !== Infinity) this.#watching ??= { from: until, isStored: false };
    const watching = this.#watching;
    const period = watching && { from: watching.from, until };
    if (keeper.hasPending || watching?.isStored === false || nowMs >= this.#lastWordAtMs) {
      this.#lastWordAtMs = keeper.hasPending && !lease ? nowMs + LAST_WORD_MS : Infinity;
      await keeper.save(feed, period);
      this.#metrics.bytes.set(keeper.bytes);
    } else if (period) keeper.observe(period);
    if (!watching || !period) return;
    watching.isStored = true;
    lease?.annotations.set(HISTORY_OBSERVED, formatNote({ ...period, sequence: keeper.sequence }));
  }

  #log(event: HistoryEvent): void {
    this.#metrics.events.inc({ event: event.event });
    this.#context.log.info(event, `address ${event.event}`);
  }

  #failed(error: unknown): void {
    const { log, signal } = this.#context;
    const problem = messageOf(error);
    this.#keeper = this.#watching = undefined;
    // Under the Go projects' CRDs there is no history, which is no fault.
    const isAbsent = isApiError(error, 'no-such-kind');
    this.#metrics.failing.set(Number(!isAbsent));
    if (problem !== this.#problem && !signal.aborted)
      log[isAbsent ? 'info' : 'warn']({ problem }, 'cannot keep history');
    this.#problem = problem;
  }
}
