import { isDeepStrictEqual } from 'node:util';
import type { Api, ListOptions } from '../../lib/kube/api.ts';
import type { KubeObject, Metadata, Resource } from '../../lib/kube/resource.ts';

/** Asked for when only the list's version matters. */
const ANY_NAME = 'whereabouts-probe';
/** How long an unbroken watch may take to report a change that the store has. */
const WATCH_LAG_MS = 9000;

/** Versions of one resource are etcd revisions. They fall only when etcd is restored. */
export const isOlder = (version: string | undefined, than: string | undefined): boolean =>
  Number(version) < Number(than);

/** A recent change, which a restore would be the first to undo. */
interface Checkpoint {
  readonly metadata: Metadata;
  readonly deleted: boolean;
  /** Set once the store has been seen to differ: its version then, and ours when the watch last moved. */
  awaits?: { readonly store: string | undefined; ours: string | undefined; sinceMs: number };
}

const sameName = (a: Metadata, b: Metadata): boolean => a.name === b.name && a.namespace === b.namespace;

/**
 * Tells whether the store still has the history that one cache has seen. A watch does not tell: after a restore it
 * waits for its old version to come round again, and then goes on as if nothing had happened.
 */
export class RollbackDetector {
  readonly #api: Api;
  readonly #resource: Resource<KubeObject>;
  readonly #labelSelector: string | undefined;
  #version: string | undefined;
  #newest: Checkpoint | undefined;
  /** The newest at the last check. A busy cluster may have replaced `#newest` with a change from after a restore. */
  #earlier: Checkpoint | undefined;

  constructor(api: Api, watched: { resource: Resource<KubeObject>; labelSelector?: string }) {
    this.#api = api;
    this.#resource = watched.resource;
    this.#labelSelector = watched.labelSelector;
  }

  listed(version: string, newest: Metadata | undefined): void {
    this.#version = version;
    this.#newest = newest && { metadata: newest, deleted: false };
    this.#earlier = undefined;
  }

  watched(type: string, metadata: Metadata): void {
    this.#version = metadata.resourceVersion;
    if (type === 'BOOKMARK') return;
    this.#newest = { metadata, deleted: type === 'DELETED' };
    if (this.#earlier && sameName(this.#earlier.metadata, metadata)) this.#earlier = undefined;
  }

  /** A watch that is not running is excused from reporting changes. */
  interrupted(): void {
    for (const checkpoint of [this.#earlier, this.#newest]) delete checkpoint?.awaits;
  }

  /** The evidence of a rollback, if there is any. Each request reads one key. */
  async check(): Promise<string | undefined> {
    if (this.#version === undefined) return undefined;
    for (const checkpoint of new Set([this.#earlier ?? this.#newest, this.#newest])) {
      const evidence = await this.#examine(checkpoint);
      if (evidence) return evidence;
    }
    if (!this.#earlier?.awaits) this.#earlier = this.#newest;
    return undefined;
  }

  async #examine(checkpoint: Checkpoint | undefined): Promise<string | undefined> {
    const [ours, seen] = [this.#version, checkpoint?.metadata];
    const { version, found } = await readOne(this.#api, this.#resource, seen, {
      labelSelector: this.#labelSelector,
    });
    if (isOlder(version, ours))
      return `${this.#resource.plural} went from version ${ours} back to ${version}`;
    if (!checkpoint || !seen) return undefined;
    const object = `${this.#resource.kind} ${seen.name}`;
    if (isOlder(found?.resourceVersion, seen.resourceVersion))
      return `${object} went from version ${seen.resourceVersion} back to ${found?.resourceVersion}`;
    if (found && found.resourceVersion === seen.resourceVersion) {
      // Each write to a pool changes an annotation.
      const same = isDeepStrictEqual([found.uid, found.annotations], [seen.uid, seen.annotations]);
      return same ? undefined : `${object} has other content at version ${found.resourceVersion}`;
    }
    if ((!found && checkpoint.deleted) || (checkpoint !== this.#earlier && checkpoint !== this.#newest))
      return undefined;
    const nowMs = this.#api.clock.now();
    const awaits = (checkpoint.awaits ??= { store: version, ours, sinceMs: nowMs });
    // A watch that works through older changes gets more time.
    if (ours !== awaits.ours && isOlder(ours, awaits.store)) Object.assign(awaits, { ours, sinceMs: nowMs });
    return nowMs - awaits.sinceMs < WATCH_LAG_MS
      ? undefined
      : `${object} changed, and its watch never said so`;
  }
}

/** The version of the API server's own cache, from which it feeds watches. */
export const serverCacheVersion = async (api: Api, resource: Resource<KubeObject>) =>
  (await readOne(api, resource, undefined, { cached: true })).version;

/** A list of one name, since that also gives the store's version. */
async function readOne(
  api: Api,
  resource: Resource<KubeObject>,
  object: Metadata | undefined,
  more: ListOptions,
) {
  const options = { fieldSelector: `metadata.name=${object?.name ?? ANY_NAME}`, metadataOnly: true, ...more };
  const { value: page } = await api.pages(resource, object?.namespace, options).next();
  return { version: page?.metadata.resourceVersion, found: page?.items[0]?.metadata };
}
