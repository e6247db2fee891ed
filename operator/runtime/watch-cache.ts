import { isDeepStrictEqual } from 'node:util';
import { isApiError, isForbidden } from '../../lib/kube/api-error.ts';
import type { Api } from '../../lib/kube/api.ts';
import { backoffMs } from '../../lib/kube/budget.ts';
import { type KubeObject, type Metadata, pathOf, type Resource } from '../../lib/kube/resource.ts';
import { type Watch, type WatchEvent, WatchRefused } from '../../lib/kube/watch.ts';
import type { Logger } from '../../lib/log.ts';
import { messageOf } from '../../lib/unknown.ts';
import { repeat } from './pause.ts';
import { isOlder, RollbackDetector, serverCacheVersion } from './rollback.ts';

/** The net under a watch that the server keeps open but no longer feeds. */
const RELIST_MS = 15 * 60_000;
const SHORTEST_RELIST_MS = 5000;
const LONGEST_PAUSE_MS = 5000;
const ROLLBACK_CHECK_MS = 5000;

/** What to cache. Controllers that pass the same spec object share one cache. */
export interface CacheSpec<T extends KubeObject, Kept> {
  readonly resource: Resource<T>;
  /** The `resource` label of its metrics, which no two caches may share. By default the resource's plural. */
  readonly label?: string;
  /** All namespaces unless given. */
  readonly namespace?: string;
  /** Has the server send nothing but metadata. */
  readonly metadataOnly?: boolean;
  /** The part worth its memory. Undefined leaves the object out of the cache. */
  readonly trim: (object: T) => Kept | undefined;
}

/** One of `old` and `now` is always set. */
export interface Change<Kept> {
  readonly key: string;
  /** Undefined for a new object. After a deletion, the object's final state, as far as it was seen. */
  readonly old: Kept | undefined;
  /** Undefined after a deletion. */
  readonly now: Kept | undefined;
}

/** `absent`: the server has no such kind. That and `forbidden` are tried again every few seconds. */
export type CacheState = 'loading' | 'listed' | 'absent' | 'forbidden';

export interface CacheHost {
  readonly api: Api;
  readonly watch: Watch;
  readonly watchSeconds: number;
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly onContact: () => void;
  readonly onRestart: (reason: 'expired' | 'failed') => void;
  /** When the store was last found to have gone back, if ever. */
  readonly rolledBackAtMs?: number;
  readonly onRollback: (evidence: string) => void;
}

export const keyOf = (namespace: string | undefined, name: string): string =>
  namespace ? `${namespace}/${name}` : name;

/** A lagging copy of one kind of object, by `namespace/name`. It may suggest; only the API server decides. */
export class WatchCache<Kept> {
  /** Resolves when the state is no longer `loading`. */
  readonly settled: Promise<void>;
  readonly #settle: () => void;
  readonly #spec: CacheSpec<KubeObject, Kept>;
  readonly #host: CacheHost;
  readonly #items = new Map<string, { kept: Kept; version?: string; uid?: string }>();
  readonly #handlers: ((change: Change<Kept>) => void)[] = [];
  readonly #detector: RollbackDetector;
  #state: CacheState = 'loading';
  /** Where to resume watching. Undefined when a list must come first. */
  #version: string | undefined;
  #relistAtMs = 0;
  #rolledBackAtMs: number;
  /** The API server feeds watches from a cache that it filled before a restore. */
  #serverIsStale = false;
  #failures = 0;

  static start<T extends KubeObject, Kept>(spec: CacheSpec<T, Kept>, host: CacheHost): WatchCache<Kept> {
    const cache = new WatchCache({ ...spec, trim: (object) => spec.trim(object as T) }, host);
    void repeat(host.signal, () => cache.#step());
    void repeat(host.signal, () => cache.#checkHistory().then(() => ROLLBACK_CHECK_MS));
    return cache;
  }

  private constructor(spec: CacheSpec<KubeObject, Kept>, host: CacheHost) {
    this.#spec = spec;
    this.#host = host;
    this.#detector = new RollbackDetector(host.api, spec.resource);
    this.#rolledBackAtMs = host.rolledBackAtMs ?? -Infinity;
    const { promise, resolve } = Promise.withResolvers<undefined>();
    this.settled = promise;
    this.#settle = () => resolve(undefined);
  }

  get state(): CacheState {
    return this.#state;
  }

  get(key: string): Kept | undefined {
    return this.#items.get(key)?.kept;
  }

  keys(): IteratorObject<string> {
    return this.#items.keys();
  }

  values(): IteratorObject<Kept> {
    return this.#items.values().map(({ kept }) => kept);
  }

  /** The handler first hears of everything cached already. An object made again under its name is two changes. */
  onChange(handler: (change: Change<Kept>) => void): void {
    this.#handlers.push(handler);
    for (const [key, { kept }] of this.#items) handler({ key, old: undefined, now: kept });
  }

  async #step(): Promise<number> {
    const { api, watch, watchSeconds, signal, onContact, onRestart } = this.#host;
    const { resource, namespace, metadataOnly } = this.#spec;
    try {
      if (api.clock.now() >= this.#relistAtMs) this.#version = undefined;
      const resourceVersion = (this.#version ??= await this.#list());
      const startedMs = api.clock.now();
      if (this.#serverIsStale) return Math.max(this.#relistAtMs - startedMs, 0);
      const seconds = Math.max(Math.min(watchSeconds, Math.ceil((this.#relistAtMs - startedMs) / 1000)), 1);
      const request = { path: pathOf(resource, namespace), resourceVersion, metadataOnly, seconds, signal };
      if ((await watch(request, (event) => this.#apply(event))) === 'expired') {
        this.#version = undefined;
        onRestart('expired');
      } else onContact();
      // A server that ends each watch at once must not be asked in a tight loop.
      if (api.clock.now() - startedMs >= 1000) return (this.#failures = 0);
    } catch (error) {
      if (error instanceof WatchRefused) this.#version = undefined;
      if (!signal.aborted) this.#failed(error);
    }
    this.#detector.interrupted();
    return backoffMs(api.clock, ++this.#failures, 200, LONGEST_PAUSE_MS);
  }

  async #checkHistory(): Promise<void> {
    // The watch meets the same failures, and reports them.
    const evidence = await this.#detector.check().catch(() => undefined);
    if (evidence) this.#wentBack(evidence);
  }

  #wentBack(evidence: string): void {
    if (!this.#host.signal.aborted) this.#host.onRollback(evidence);
  }

  #failed(error: unknown): void {
    const { log, onContact, onRestart } = this.#host;
    if (isApiError(error, 'no-such-kind')) {
      if (this.#state !== 'absent') log.info('the server has no such kind: waiting for its CRD');
      onContact();
      this.#enter('absent');
      return;
    }
    onRestart('failed');
    if (!isForbidden(error)) {
      log.warn({ error: messageOf(error) }, 'the watch broke: starting again');
      return;
    }
    if (this.#state !== 'forbidden') log.error(messageOf(error));
    this.#enter('forbidden');
  }

  #enter(state: CacheState): void {
    this.#state = state;
    this.#settle();
  }

  async #list(): Promise<string> {
    const { api, onContact } = this.#host;
    const { resource, namespace, metadataOnly } = this.#spec;
    this.#detector.interrupted();
    await this.#checkHistory();
    // Before the list, so that it can be the newer of the two only if the store has gone back.
    const serverVersion = await serverCacheVersion(api, resource);
    const startedMs = api.clock.now();
    const unseen = new Set(this.#items.keys());
    let version = '';
    let newest: Metadata | undefined;
    for await (const { items, metadata } of api.pages(resource, namespace, { metadataOnly })) {
      for (const object of items) {
        unseen.delete(this.#put(object));
        if (!isOlder(object.metadata.resourceVersion, newest?.resourceVersion)) newest = object.metadata;
      }
      version = metadata.resourceVersion ?? '';
    }
    for (const key of unseen) this.#remove(key);
    this.#detector.listed(version, newest);
    this.#planRelist(isOlder(version, serverVersion), api.clock.now() - startedMs);
    onContact();
    this.#enter('listed');
    return version;
  }

  /**
   * An API server that ran through a restore feeds no watch until the old version is passed, and never reports the
   * deletion of an object that its cache missed. So lists are frequent after a restore, and thin out with time.
   */
  #planRelist(serverIsStale: boolean, listMs: number): void {
    const { clock } = this.#host.api;
    if (serverIsStale && !this.#serverIsStale)
      this.#host.log.warn(
        "the API server's cache is from before an etcd restore: polling; restart every API server",
      );
    this.#serverIsStale = serverIsStale;
    if (serverIsStale) this.#rolledBackAtMs = clock.now();
    const afterRestoreMs = Math.max((clock.now() - this.#rolledBackAtMs) / 4, SHORTEST_RELIST_MS, 4 * listMs);
    this.#relistAtMs = clock.now() + Math.min(afterRestoreMs, RELIST_MS * (1 + clock.random()));
  }

  #apply(event: WatchEvent): void {
    const object = event.object as KubeObject;
    const { namespace, name, resourceVersion } = object.metadata;
    if (event.type === 'DELETED') this.#remove(keyOf(namespace, name), this.#trim(object));
    else if (event.type !== 'BOOKMARK') this.#put(object);
    this.#version = resourceVersion;
    this.#detector.watched(event.type, object.metadata);
    this.#host.onContact();
  }

  #put(object: KubeObject): string {
    const { namespace, name, uid, resourceVersion: version } = object.metadata;
    const key = keyOf(namespace, name);
    if (this.#items.get(key)?.uid !== uid) this.#remove(key);
    const old = this.#items.get(key);
    if (isOlder(version, old?.version))
      this.#wentBack(`${key} went from version ${old?.version} back to ${version}`);
    const kept = this.#trim(object);
    // After a restore, a version can come again with other content.
    if (old && old.version === version && isDeepStrictEqual(old.kept, kept)) return key;
    if (kept === undefined) this.#remove(key);
    else {
      this.#items.set(key, { kept, version, uid });
      this.#announce({ key, old: old?.kept, now: kept });
    }
    return key;
  }

  #remove(key: string, final?: Kept): void {
    const old = final ?? this.get(key);
    this.#items.delete(key);
    if (old !== undefined) this.#announce({ key, old, now: undefined });
  }

  #trim(object: KubeObject): Kept | undefined {
    return this.#contained(object.metadata.name, () => this.#spec.trim(object));
  }

  #announce(change: Change<Kept>): void {
    for (const handler of this.#handlers) this.#contained(change.key, () => handler(change));
  }

  /** One object that cannot be handled must not stop the watch of all the others. */
  #contained<Result>(key: string, work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      this.#host.log.error({ key, error: messageOf(error) }, 'cannot handle a change');
      return undefined;
    }
  }
}
