import { setTimeout as sleep } from 'node:timers/promises';
import type { PodIdentity } from '../../lib/cni/call.ts';
import { keptOfPod } from '../../lib/ipam/pods.ts';
import { isForbidden } from '../../lib/kube/api-error.ts';
import { type KubeObject, pathOf } from '../../lib/kube/resource.ts';
import { httpsWatch, type WatchEvent, WatchRefused } from '../../lib/kube/watch.ts';
import type { Logger } from '../../lib/log.ts';
import type { Connection } from '../../lib/plugin/connections.ts';
import { hasUid, PODS } from '../../lib/records/pod.ts';
import { messageOf } from '../../lib/unknown.ts';

/** Each of these is stretched by chance to at most its double. */
const WATCH_SECONDS = 300;
const AFTER_BREAK_MS = 1000;
const AFTER_REFUSAL_MS = 60_000;
/** A server that is starting refuses requests too, until it has read its roles. */
const PASSING_REFUSALS = 3;

export interface NodePodsParts {
  readonly node: string;
  readonly connect: () => Promise<Connection>;
  readonly log: Logger;
}

/**
 * The metadata of this node's pods, from a watch. It may lag, and is empty while no watch runs, so a pod that it lacks
 * proves nothing. The watch begins with the first ADD: a node that never uses the plugin costs the server nothing.
 */
export class NodePods {
  /** How often an ADD found its pod here, and how often not. */
  readonly lookups = { hit: 0, miss: 0 };
  readonly #parts: NodePodsParts;
  readonly #pods = new Map<string, KubeObject>();
  readonly #stopping = new AbortController();
  #started = false;
  /** Where the next watch goes on. Undefined when a list must come first. */
  #version: string | undefined;
  #refusals = 0;

  constructor(parts: NodePodsParts) {
    this.#parts = parts;
  }

  /** Only the pod with that UID: one that has just the name may be the caller's predecessor. */
  find({ namespace, name, uid }: PodIdentity): KubeObject | undefined {
    if (!uid) return undefined;
    if (!this.#started) void this.#run();
    this.#started = true;
    const pod = this.#pods.get(`${namespace}/${name}`);
    const found = pod && hasUid(pod, uid) ? pod : undefined;
    this.lookups[found ? 'hit' : 'miss']++;
    return found;
  }

  stop(): void {
    this.#stopping.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const pauseMs = await this.#watch().then(
        () => AFTER_BREAK_MS,
        (error: unknown) => this.#failed(error),
      );
      if (!this.#version) this.#pods.clear();
      await sleep(pauseMs * (1 + Math.random()), undefined, { signal }).catch(() => undefined);
    }
  }

  async #watch(): Promise<void> {
    const { store, access } = await this.#parts.connect();
    const { signal } = this.#stopping;
    const selection = { fieldSelector: `spec.nodeName=${this.#parts.node}`, metadataOnly: true };
    if (!this.#version) {
      const api = store.api.within({ ...store.api.budget, attempts: 1 });
      for await (const { items, metadata } of api.pages(PODS, undefined, { ...selection, cached: true })) {
        for (const object of items) this.#apply({ type: 'ADDED', object });
        this.#version = metadata.resourceVersion;
      }
    }
    const seconds = Math.round(WATCH_SECONDS * (1 + Math.random()));
    const request = {
      ...selection,
      path: pathOf(PODS),
      resourceVersion: this.#version ?? '0',
      seconds,
      signal,
    };
    const end = await httpsWatch(access)(request, (event) => this.#apply(event));
    this.#refusals = 0;
    if (end === 'expired') this.#version = undefined;
  }

  /** Gives the pause before the next try. */
  #failed(error: unknown): number {
    this.#version = undefined;
    const refused = error instanceof WatchRefused || isForbidden(error);
    if (!refused || ++this.#refusals < PASSING_REFUSALS) return AFTER_BREAK_MS;
    if (this.#refusals === PASSING_REFUSALS)
      this.#parts.log.info(
        { problem: messageOf(error) },
        "cannot watch this node's pods; each ADD reads its pod",
      );
    return AFTER_REFUSAL_MS;
  }

  #apply({ type, object }: WatchEvent): void {
    const pod = object as KubeObject;
    const { namespace = '', name, resourceVersion } = pod.metadata;
    this.#version = resourceVersion;
    if (type === 'DELETED') this.#pods.delete(`${namespace}/${name}`);
    else if (type !== 'BOOKMARK') this.#pods.set(`${namespace}/${name}`, keptOfPod(pod));
  }
}
