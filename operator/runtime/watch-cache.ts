import { isApiError, isForbidden } from '../../lib/kube/api-error.ts';
import type { Api } from '../../lib/kube/api.ts';
import { backoffMs } from '../../lib/kube/budget.ts';
import { type KubeObject, pathOf, type Resource } from '../../lib/kube/resource.ts';
import { type Watch, type WatchEvent, WatchRefused } from '../../lib/kube/watch.ts';
import type { Logger } from '../../lib/log.ts';
import { messageOf } from '../../lib/unknown.ts';
import { repeat } from './pause.ts';

/** The net under a watch that the server keeps open but no longer feeds. */
const RELIST_MS = 15 * 60_000;
const LONGEST_PAUSE_MS = 5000;

/** What to cache. Controllers that pass the same spec object share one cache. */
export interface CacheSpec<T extends KubeObject, Kept> {
  readonly resource: Resource<T>;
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
  #state: CacheState = 'loading';
  /** Where to resume watching. Undefined when a list must come first. */
  #version: string | undefined;
  #relistAtMs = 0;
  #failures = 0;

  static start<T extends KubeObject, Kept>(spec: CacheSpec<T, Kept>, host: CacheHost): WatchCache<Kept> {
    const cache = new WatchCache({ ...spec, trim: (object) => spec.trim(object as T) }, host);
    void repeat(host.signal, () => cache.#step());
    return cache;
  }

  private constructor(spec: CacheSpec<KubeObject, Kept>, host: CacheHost) {
    this.#spec = spec;
    this.#host = host;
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
    const { api, watch, watchSeconds: seconds, signal, onContact, onRestart } = this.#host;
    const { resource, namespace, metadataOnly } = this.#spec;
    try {
      if (api.clock.now() >= this.#relistAtMs) this.#version = undefined;
      const resourceVersion = (this.#version ??= await this.#list());
      const startedMs = api.clock.now();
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
    return backoffMs(api.clock, ++this.#failures, 200, LONGEST_PAUSE_MS);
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
    const unseen = new Set(this.#items.keys());
    let version = '';
    for await (const { items, metadata } of api.pages(resource, namespace, { metadataOnly })) {
      for (const object of items) unseen.delete(this.#put(object));
      version = metadata.resourceVersion ?? '';
    }
    for (const key of unseen) this.#remove(key);
    this.#relistAtMs = api.clock.now() + RELIST_MS * (1 + api.clock.random());
    onContact();
    this.#enter('listed');
    return version;
  }

  #apply(event: WatchEvent): void {
    const object = event.object as KubeObject;
    const { namespace, name, resourceVersion } = object.metadata;
    if (event.type === 'DELETED') this.#remove(keyOf(namespace, name), this.#trim(object));
    else if (event.type !== 'BOOKMARK') this.#put(object);
    this.#version = resourceVersion;
    this.#host.onContact();
  }

  #put(object: KubeObject): string {
    const { namespace, name, uid, resourceVersion: version } = object.metadata;
    const key = keyOf(namespace, name);
    if (this.#items.get(key)?.uid !== uid) this.#remove(key);
    const old = this.#items.get(key);
    if (old && old.version === version) return key;
    const kept = this.#trim(object);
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
