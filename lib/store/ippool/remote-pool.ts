import { formatCidr } from '../../address/cidr.ts';
import { type ApiError, isApiError } from '../../kube/api-error.ts';
import type { Api } from '../../kube/api.ts';
import { type Budget, overrun } from '../../kube/budget.ts';
import { IP_POOLS } from '../../records/kinds.ts';
import { type ParsedPool, readPool } from '../format/ippool.ts';
import type { PoolRef } from '../pool.ts';
import { describePool, type PoolDraft } from './draft.ts';

/** Longer than the gaps in a burst of calls, and shorter than a restore of etcd, which a script does in a second. */
export const REMEMBER_MS = 500;
/** From this size on it pays to ask first whether a pool has changed at all. */
const LARGE_POOL_BYTES = 20_000;
/** After this long without an answer, the first try of a request is given up. */
const SILENCE_MS = 5000;

/** `unknown`: the write may have happened, or may yet. One that was only told to wait has no `failure`. */
export type WriteOutcome =
  { readonly kind: 'stored' | 'conflict' } | { readonly kind: 'unknown'; readonly failure?: ApiError };

/**
 * One IPPool on the API server, and the version of it that was seen last.
 *
 * A restored etcd gives out its versions a second time, so a version stands for its content only while the server
 * cannot have been restored: until a request or a connection breaks, and for `REMEMBER_MS` at most, since an API
 * server may keep its connections through a restore.
 */
export class RemotePool {
  readonly #api: Api;
  readonly #namespace: string;
  #known: ParsedPool | undefined;
  #isFresh = (): boolean => false;
  /** Whether someone else wrote between our last two looks. If so, a read is cheaper than a write that fails. */
  #shared = false;
  /** Whether the last write met silence. */
  #slow = false;

  constructor(api: Api, namespace: string) {
    this.#api = api;
    this.#namespace = namespace;
  }

  /** It only suggests: a write made from it is conditional. */
  get known(): ParsedPool | undefined {
    return this.#known;
  }

  get needsRead(): boolean {
    return this.#shared || !this.#known || !this.#isFresh();
  }

  /** False when another writer created the pool first. */
  async read(ref: PoolRef, budget: Budget, create: boolean): Promise<boolean> {
    const api = this.#api.within(budget);
    const version = this.#known?.metadata.resourceVersion;
    if (!this.needsRead && (this.#known?.bytes ?? 0) > LARGE_POOL_BYTES) {
      const head = await api.getMetadata(IP_POOLS, this.#namespace, ref.name);
      if (head?.metadata.resourceVersion === version && this.#isFresh()) {
        this.#remember(this.#known);
        return true;
      }
    }
    let object = await api.get(IP_POOLS, this.#namespace, ref.name);
    if (!object && create) {
      // Created empty: a create cannot be fenced, so one that lands late must carry no entry.
      const metadata = { name: ref.name, namespace: this.#namespace, annotations: describePool(ref) };
      const spec = { range: formatCidr(ref.subnet), allocations: {} };
      const created = await api.create(IP_POOLS, { metadata, spec });
      if (created.kind === 'conflict') return false;
      object = created.object;
    }
    const sameVersion = object?.metadata.resourceVersion === version;
    this.#shared = version !== undefined && !sameVersion;
    this.#remember(sameVersion && this.#isFresh() ? this.#known : object && readPool(object));
    return true;
  }

  /**
   * A write is not sent again after a failure, which could be a restore: the caller reads first. Only when the server
   * has met one write with silence and then answered that read is the next repeated, with more time for each try.
   */
  async write(ref: PoolRef, budget: Budget, draft: PoolDraft, pauseMs: number): Promise<WriteOutcome> {
    const { clock, interruptions } = this.#api;
    const interrupted = (): boolean => this.#api.interruptions !== interruptions;
    if (pauseMs > 0) await clock.sleep(pauseMs);
    if (interrupted()) return { kind: 'unknown' };

    const startedMs = clock.now();
    const mayRepeat = this.#slow ? () => true : freshFromNow(this.#api);
    const api = this.#api.within({ ...budget, mayRepeat });
    this.#slow = false;
    try {
      const written = await api.patch(IP_POOLS, draft.stored.metadata, draft.patchFor(ref));
      if (written.kind === 'stored') this.#remember(draft.storedAs(written.object.metadata));
      else this.#shared = true;
      return written;
    } catch (error) {
      if (!isApiError(error, 'unavailable') || mayRepeat() || overrun(budget, clock, 'go on')) throw error;
      this.#slow = interrupted() && clock.now() - startedMs >= SILENCE_MS;
      return { kind: 'unknown', failure: interrupted() ? error : undefined };
    }
  }

  #remember(pool: ParsedPool | undefined): void {
    this.#known = pool;
    this.#isFresh = freshFromNow(this.#api);
  }
}

function freshFromNow(api: Api): () => boolean {
  const { clock, interruptions } = api;
  const sinceMs = clock.now();
  return () => api.interruptions === interruptions && Math.abs(clock.now() - sinceMs) < REMEMBER_MS;
}
