import { isDeepStrictEqual } from 'node:util';
import { isApiError, isForbidden } from '../../lib/kube/api-error.ts';
import type { Api } from '../../lib/kube/api.ts';
import { backoffMs } from '../../lib/kube/budget.ts';
import { type KubeObject, type Metadata, pathOf, type Resource } from '../../lib/kube/resource.ts';
import {
  type Watch,
  type WatchEvent,
  WatchRefused,
  type WatchRequest,
  WatchSilent,
} from '../../lib/kube/watch.ts';
import type { Logger } from '../../lib/log.ts';
import { messageOf } from '../../lib/unknown.ts';
import { repeat } from './repeat.ts';
import { isOlder, RollbackDetector, serverCacheVersion } from './rollback.ts';
import type { Scope } from './scope.ts';
import { type Break, WatchBreaks } from './watch-breaks.ts';

/** The net under a watch that the server keeps open but no longer feeds. */
const RELIST_MS = 15 * 60_000;
const SHORTEST_RELIST_MS = 5000;
const LONGEST_PAUSE_MS = 5000;
const ROLLBACK_CHECK_MS = 5000;

export interface CacheSpec<Item> {
  readonly resource: Resource<KubeObject>;
  /** The part worth its memory. Undefined leaves the object out of the cache. */
  readonly transform: (object: KubeObject) => Item | undefined;
  readonly metadataOnly?: boolean;
  readonly labelSelector?: string;
  /** Its name in metrics and logs, for a second cache of one kind. */
  readonly label?: string;
}

export type CacheSpecs = Readonly<Record<string, CacheSpec<unknown>>>;

export type CachesOf<Specs> = {
  readonly [Name in keyof Specs]: Specs[Name] extends CacheSpec<infer Item> ? Cache<Item> : never;
};

export const cacheSpec = <T extends KubeObject, Item>(
  resource: Resource<T>,
  transform: (object: T) => Item | undefined,
  options?: Pick<CacheSpec<Item>, 'metadataOnly' | 'labelSelector' | 'label'>,
): CacheSpec<Item> => ({ resource, transform: (object) => transform(object as T), ...options });

/** One of `old` and `now` is always set. */
export interface Change<Item> {
  readonly key: string;
  /** Undefined for a new object. After a deletion, the object's final state, as far as it was seen. */
  readonly old: Item | undefined;
  /** Undefined after a deletion. */
  readonly now: Item | undefined;
}

/** `absent`: the server has no such kind. That and `forbidden` are tried again every few seconds. */
export type CacheState = 'loading' | 'listed' | 'absent' | 'forbidden';

export interface CacheOptions {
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
export interface Cache<Item> {
  readonly state: CacheState;
  /** The last time in which no watch ran for seconds. */
  readonly longBreak: Break | undefined;
  /** Resolves when the state is no longer `loading`. */
  readonly synced: Promise<unknown>;
  get(key: string): Item | undefined;
  keys(): IteratorObject<string>;
  entries(): IteratorObject<[string, Item]>;
  values(): IteratorObject<Item>;
  /** The handler first hears of everything cached already. An object made again under its name is two changes. */
  onChange(handler: (change: Change<Item>) => void): void;
}

/** Lists and watches one kind, for all the controllers that read it. */
export class WatchCache<Item> {
  readonly #synced = Promise.withResolvers<undefined>();
  readonly synced = this.#synced.promise;
  readonly spec: CacheSpec<Item>;
  readonly #options: CacheOptions;
  readonly #items = new Map<string, { item: Item; version?: string; uid?: string }>();
  readonly #handlers = new Set<(change: Change<Item>) => void>();
  readonly #detector: RollbackDetector;
  readonly #breaks: WatchBreaks;
  #state: CacheState = 'loading';
  /** Where to resume watching. Undefined when a list must come first. */
  #version: string | undefined;
  #relistAtMs = 0;
  #rolledBackAtMs: number;
  /** The API server feeds watches from a cache that it filled before a restore. */
  #serverIsStale = false;
  #failures = 0;

  constructor(spec: CacheSpec<Item>, options: CacheOptions) {
    this.spec = spec;
    this.#options = options;
    this.#detector = new RollbackDetector(options.api, spec);
    this.#breaks = new WatchBreaks(options.api.clock);
    this.#rolledBackAtMs = options.rolledBackAtMs ?? -Infinity;
    // A watch that never gets through is then as old as the term.
    options.onContact();
    void repeat(options.signal, () => this.#step());
    void repeat(options.signal, () => this.#checkHistory().then(() => ROLLBACK_CHECK_MS));
  }

  /** The cache as one run of a controller has it. A handler that throws ends that run, and no other. */
  readerFor(scope: Scope): Cache<Item> {
    const [items, breaks, state] = [this.#items, this.#breaks, () => this.#state];
    return {
      get state() {
        return state();
      },
      get longBreak() {
        return breaks.lastLong();
      },
      synced: this.synced,
      get: (key) => items.get(key)?.item,
      keys: () => items.keys(),
      entries: () => items.entries().map(([key, { item }]) => [key, item]),
      values: () => items.values().map(({ item }) => item),
      onChange: (handler) => {
        const scoped = (change: Change<Item>) => scope.run(() => handler(change));
        this.#handlers.add(scoped);
        scope.defer(() => this.#handlers.delete(scoped));
        for (const [key, { item }] of items) scoped({ key, old: undefined, now: item });
      },
    };
  }

  async #step(): Promise<number> {
    const { api, watchSeconds, signal, onContact, onRestart } = this.#options;
    const { resource, metadataOnly, labelSelector } = this.spec;
    try {
      if (api.clock.now() >= this.#relistAtMs) this.#version = undefined;
      const resourceVersion = (this.#version ??= await this.#list());
      const startedMs = api.clock.now();
      if (this.#serverIsStale) return Math.max(this.#relistAtMs - startedMs, 0);
      const seconds = Math.max(Math.min(watchSeconds, Math.ceil((this.#relistAtMs - startedMs) / 1000)), 1);
      const path = pathOf(resource, undefined);
      const request = { path, resourceVersion, metadataOnly, labelSelector, seconds, signal };
      if ((await this.#watch(request)) === 'expired') {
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

  async #watch(request: WatchRequest): ReturnType<Watch> {
    let silentMs = 0;
    this.#breaks.watchStarted();
    try {
      return await this.#options.watch(request, (event) => this.#apply(event));
    } catch (error) {
      if (error instanceof WatchSilent) silentMs = error.forMs;
      throw error;
    } finally {
      this.#breaks.watchEnded(silentMs);
    }
  }

  async #checkHistory(): Promise<void> {
    // The watch meets the same failures, and reports them.
    const evidence = await this.#detector.check().catch(() => undefined);
    if (evidence) this.#wentBack(evidence);
  }

  #wentBack(evidence: string): void {
    if (!this.#options.signal.aborted) this.#options.onRollback(evidence);
  }

  #failed(error: unknown): void {
    const { log, onContact, onRestart } = this.#options;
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
    this.#synced.resolve(undefined);
  }

  async #list(): Promise<string> {
    const { api, onContact } = this.#options;
    const { resource, metadataOnly, labelSelector } = this.spec;
    this.#detector.interrupted();
    await this.#checkHistory();
    // Before the list, so that it can be the newer of the two only if the store has gone back.
    const serverVersion = await serverCacheVersion(api, resource);
    const startedMs = api.clock.now();
    const unseen = new Set(this.#items.keys());
    let version = '';
    let newest: Metadata | undefined;
    for await (const { items, metadata } of api.pages(resource, undefined, { metadataOnly, labelSelector })) {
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
    const { clock } = this.#options.api;
    if (serverIsStale && !this.#serverIsStale)
      this.#options.log.warn(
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
    if (event.type === 'DELETED') this.#remove(keyOf(namespace, name), this.#transform(object));
    else if (event.type !== 'BOOKMARK') this.#put(object);
    this.#version = resourceVersion;
    this.#detector.watched(event.type, object.metadata);
    this.#options.onContact();
  }

  #put(object: KubeObject): string {
    const { namespace, name, uid, resourceVersion: version } = object.metadata;
    const key = keyOf(namespace, name);
    if (this.#items.get(key)?.uid !== uid) this.#remove(key);
    const old = this.#items.get(key);
    if (isOlder(version, old?.version))
      this.#wentBack(`${key} went from version ${old?.version} back to ${version}`);
    const item = this.#transform(object);
    // After a restore, a version can come again with other content.
    if (old && old.version === version && isDeepStrictEqual(old.item, item)) return key;
    if (item === undefined) this.#remove(key);
    else {
      this.#items.set(key, { item, version, uid });
      this.#notify({ key, old: old?.item, now: item });
    }
    return key;
  }

  #remove(key: string, final?: Item): void {
    const old = final ?? this.#items.get(key)?.item;
    this.#items.delete(key);
    if (old !== undefined) this.#notify({ key, old, now: undefined });
  }

  /** One object that cannot be read must not stop the watch of all the others. */
  #transform(object: KubeObject): Item | undefined {
    try {
      return this.spec.transform(object);
    } catch (error) {
      this.#options.log.error(
        { key: object.metadata.name, error: messageOf(error) },
        'cannot handle a change',
      );
      return undefined;
    }
  }

  #notify(change: Change<Item>): void {
    for (const handler of this.#handlers) handler(change);
  }
}
