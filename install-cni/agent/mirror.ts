import { setTimeout as sleep } from 'node:timers/promises';
import { isApiError, isForbidden } from '../../lib/kube/api-error.ts';
import { type KubeObject, pathOf, type Resource } from '../../lib/kube/resource.ts';
import { httpsWatch, type WatchEvent, WatchRefused } from '../../lib/kube/watch.ts';
import type { Logger } from '../../lib/log.ts';
import type { Connection } from '../../lib/plugin/connections.ts';
import { keyOf, nameOf } from '../../lib/records/names.ts';
import { messageOf } from '../../lib/unknown.ts';

/** Each of these is stretched by chance to at most its double. */
const WATCH_SECONDS = 300;
const AFTER_BREAK_MS = 1000;
const AFTER_REFUSAL_MS = 60_000;
/** A server that is starting refuses requests too, until it has read its roles. */
const PASSING_REFUSALS = 3;

export interface MirrorParts {
  readonly node: string;
  readonly connect: () => Promise<Connection>;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

export interface MirrorSpec<Item> {
  readonly resource: Resource<KubeObject>;
  readonly fieldSelector?: string;
  /** A watch that has stalled is noticed only when it is due to end. */
  readonly watchSeconds?: number;
  /** The part of an object's metadata that is worth its memory. */
  readonly keep: (object: KubeObject) => Item;
  /** Logged when the role may not watch. */
  readonly ifRefused: string;
}

/** The metadata of one kind, from a watch. That begins with the first question, so an unused one costs nothing. */
export class Mirror<Item> {
  readonly #parts: MirrorParts;
  readonly #spec: MirrorSpec<Item>;
  #started = false;
  /** Set from a list until a failure, with the version at which the next watch goes on. */
  #state: { readonly items: Map<string, Item>; version: string } | undefined;
  #refusals = 0;

  constructor(parts: MirrorParts, spec: MirrorSpec<Item>) {
    this.#parts = parts;
    this.#spec = spec;
  }

  /** By `namespace/name`. They may lag. Undefined while no watch runs, and another map after each break. */
  items(): ReadonlyMap<string, Item> | undefined {
    if (!this.#started) void this.#run();
    this.#started = true;
    return this.#state?.items;
  }

  async #run(): Promise<void> {
    const { signal } = this.#parts;
    const { watchSeconds = WATCH_SECONDS } = this.#spec;
    while (!signal.aborted) {
      const startedMs = performance.now();
      const pauseMs = await this.#watch().then(
        () => (this.#state && performance.now() - startedMs > watchSeconds * 1000 ? 0 : AFTER_BREAK_MS),
        (error: unknown) => this.#failed(error),
      );
      await sleep(pauseMs * (1 + Math.random()), undefined, { signal }).catch(() => undefined);
    }
  }

  async #watch(): Promise<void> {
    const { connect, signal } = this.#parts;
    const { resource, fieldSelector, keep, watchSeconds = WATCH_SECONDS } = this.#spec;
    const { store, access } = await connect();
    const selection = { fieldSelector, metadataOnly: true };
    const state = this.#state ?? { items: new Map<string, Item>(), version: '0' };
    const apply = ({ type, object: sent }: WatchEvent): void => {
      const object = sent as KubeObject;
      state.version = object.metadata.resourceVersion ?? '0';
      if (type === 'DELETED') state.items.delete(keyOf(nameOf(object)));
      else if (type !== 'BOOKMARK') state.items.set(keyOf(nameOf(object)), keep(object));
    };
    if (!this.#state) {
      const api = store.api.within({ ...store.api.budget, attempts: 1 });
      for await (const { items, metadata } of api.pages(resource, undefined, {
        ...selection,
        cached: true,
      })) {
        for (const object of items) apply({ type: 'ADDED', object });
        state.version = metadata.resourceVersion ?? '0';
      }
      this.#state = state;
    }
    const seconds = Math.round(watchSeconds * (1 + Math.random())) + 1;
    const request = { ...selection, path: pathOf(resource), resourceVersion: state.version, seconds, signal };
    const end = await httpsWatch(access)(request, apply);
    this.#refusals = 0;
    if (end === 'expired') this.#state = undefined;
  }

  /** Gives the pause before the next try. */
  #failed(error: unknown): number {
    this.#state = undefined;
    const refused = error instanceof WatchRefused || isForbidden(error) || isApiError(error, 'no-such-kind');
    if (!refused || ++this.#refusals < PASSING_REFUSALS) return AFTER_BREAK_MS;
    if (this.#refusals === PASSING_REFUSALS)
      this.#parts.log.info({ problem: messageOf(error) }, this.#spec.ifRefused);
    return AFTER_REFUSAL_MS;
  }
}
