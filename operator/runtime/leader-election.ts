import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Api } from '../../lib/kube/api.ts';
import type { Logger } from '../../lib/log.ts';
import { type Lease, LEASE_NAME, LEASES } from '../../lib/records/lease.ts';
import { messageOf } from '../../lib/unknown.ts';
import type { Flags } from '../flags.ts';
import { repeat } from './repeat.ts';
import { isOlder } from './rollback.ts';

const RELEASE_LIMIT_MS = 3000;

/** One stretch of leadership. */
export interface Term {
  readonly signal: AbortSignal;
  /** Asks the clock, so it is right even when the process has just been thawed and no timer has fired yet. */
  holds(): boolean;
}

interface ElectionOptions {
  readonly api: Api;
  readonly namespace: string;
  /** Written with each renewal. */
  readonly annotations: ReadonlyMap<string, string>;
  readonly flags: Pick<Flags, 'leaseDurationMs' | 'renewDeadlineMs' | 'retryPeriodMs'>;
  readonly log: Logger;
  /** Ends the term, if there is one, and the election. */
  readonly stop: AbortSignal;
  readonly lead: (term: Term) => void;
  readonly onRollback: (evidence: string) => void;
}

/** Leader election by Lease. Times are taken from this process's monotonic clock, never from the Lease. */
export class LeaderElector {
  readonly #options: ElectionOptions;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  #seen: { record: string; atMs: number } | undefined;
  #term: { ending: AbortController; untilMs: number; timer?: NodeJS.Timeout } | undefined;
  #mayHold = false;
  #version: string | undefined;

  constructor(options: ElectionOptions) {
    this.#options = options;
  }

  /** Stands for election until stopped, also after a lost term, and then hands the Lease over. */
  async run(): Promise<void> {
    const { stop, flags, log } = this.#options;
    const report = (error: unknown): void => log.warn({ lease: LEASE_NAME }, messageOf(error));
    stop.addEventListener('abort', () => this.#resign('shutting down'));
    await repeat(stop, async () => {
      await this.#attempt().catch(report);
      return flags.retryPeriodMs * (this.#term ? 1 : 1 + Math.random() / 5);
    });
    if (this.#mayHold) await this.#release().catch(report);
  }

  async #attempt(): Promise<void> {
    const { namespace, flags, stop } = this.#options;
    // Short enough for a second attempt within the deadline, should this one meet a dead connection.
    const api = this.#apiFor(flags.renewDeadlineMs / 2);
    const lease = await api.get(LEASES, namespace, LEASE_NAME);
    this.#noteVersion(lease);
    if (lease && this.#heldByAnother(lease)) {
      this.#resign(`${lease.spec?.holderIdentity ?? ''} has the Lease`);
      return;
    }
    if (stop.aborted) return;
    // Others count from when they see the write, which is later than this.
    const sentMs = performance.now();
    const spec = this.#claim(lease?.spec);
    this.#mayHold = true;
    const annotations = { ...lease?.metadata.annotations, ...Object.fromEntries(this.#options.annotations) };
    const write = lease
      ? await api.update(LEASES, { metadata: { ...lease.metadata, annotations }, spec })
      : await api.create(LEASES, { metadata: { namespace, name: LEASE_NAME }, spec });
    if (write.kind !== 'stored') return;
    this.#version = write.object.metadata.resourceVersion;
    this.#extend(sentMs + flags.renewDeadlineMs);
  }

  /** The Lease is written every few seconds, so a restore takes it back however much else is written afterwards. */
  #noteVersion(lease: Lease | undefined): void {
    const [before, now] = [this.#version, lease?.metadata.resourceVersion];
    this.#version = now;
    if (before && !lease) this.#options.onRollback('the Lease is gone');
    if (isOlder(now, before))
      this.#options.onRollback(`the Lease went from version ${before} back to ${now}`);
  }

  #heldByAnother({ spec }: Lease): boolean {
    const record = JSON.stringify(spec);
    if (!this.#seen || this.#seen.record !== record) this.#seen = { record, atMs: performance.now() };
    if (!spec?.holderIdentity || spec.holderIdentity === this.#identity) return false;
    const durationMs = (spec.leaseDurationSeconds ?? 0) * 1000 || this.#options.flags.leaseDurationMs;
    return performance.now() - this.#seen.atMs < durationMs;
  }

  #claim(old: Lease['spec']): Lease['spec'] {
    // The API server insists on six decimals.
    const now = new Date().toISOString().replace('Z', '000Z');
    const leaseDurationSeconds = Math.ceil(this.#options.flags.leaseDurationMs / 1000);
    const renewed = { ...old, holderIdentity: this.#identity, leaseDurationSeconds, renewTime: now };
    if (old?.holderIdentity === this.#identity) return renewed;
    return { ...renewed, acquireTime: now, leaseTransitions: old ? (old.leaseTransitions ?? 0) + 1 : 0 };
  }

  #extend(untilMs: number): void {
    const { stop, log, lead } = this.#options;
    const expire = (): void => this.#resign('the Lease was not renewed in time');
    if (this.#term && performance.now() >= this.#term.untilMs) expire();
    if (stop.aborted || performance.now() >= untilMs) return;
    const isNew = !this.#term;
    const term = (this.#term ??= { ending: new AbortController(), untilMs });
    clearTimeout(term.timer);
    term.untilMs = untilMs;
    term.timer = setTimeout(expire, untilMs - performance.now());
    if (!isNew) return;
    const { signal } = term.ending;
    log.info({ identity: this.#identity }, 'started leading');
    lead({ signal, holds: () => !signal.aborted && performance.now() < term.untilMs });
  }

  #resign(reason: string): void {
    if (!this.#term) return;
    clearTimeout(this.#term.timer);
    this.#term.ending.abort();
    this.#term = undefined;
    this.#options.log.info({ reason }, 'stopped leading');
  }

  async #release(): Promise<void> {
    const api = this.#apiFor(RELEASE_LIMIT_MS);
    const lease = await api.get(LEASES, this.#options.namespace, LEASE_NAME);
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    await api.update(LEASES, {
      ...lease,
      spec: { ...lease.spec, holderIdentity: '', leaseDurationSeconds: 1 },
    });
  }

  #apiFor(limitMs: number): Api {
    const { api } = this.#options;
    return api.within({ deadlineMs: api.clock.now() + limitMs, attempts: 2 });
  }
}
