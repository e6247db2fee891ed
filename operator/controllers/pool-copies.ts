import { inParallel } from '../../lib/concurrency.ts';
import type { Api } from '../../lib/kube/api.ts';
import type { Metadata } from '../../lib/kube/resource.ts';
import { IP_POOLS, type IPPool } from '../../lib/records/kinds.ts';
import { type StoredPool, storedPool } from '../../lib/store/objects.ts';
import type { Cache } from '../runtime/watch-cache.ts';

const READS_AT_ONCE = 8;

/** A pool as it was last read. */
export interface PoolCopy extends StoredPool {
  metadata: Metadata;
  status: IPPool['status'];
  readonly l3: boolean;
}

export const withoutManagers = ({ metadata }: IPPool): Metadata => ({
  ...metadata,
  managedFields: undefined,
});

/** IPPools, read when they are needed. Only their metadata is watched: a burst of ADDs would send each one whole. */
export class PoolCopies extends Map<string, PoolCopy> {
  readonly #api: Api;
  readonly #heads: Cache<Metadata>;

  constructor(api: Api, heads: Cache<Metadata>) {
    super();
    this.#api = api;
    this.#heads = heads;
    heads.onChange(({ key, old, now }) => {
      // After a restore of etcd, the version of our copy can come again with other content.
      if (!now || old?.resourceVersion === now.resourceVersion) this.delete(key);
    });
  }

  /** The pool, read again if the watch knows of another version. */
  async read(key: string): Promise<PoolCopy | undefined> {
    const [head, copy] = [this.#heads.get(key), this.get(key)];
    if (head && head.resourceVersion === copy?.metadata.resourceVersion) return copy;
    const object = head && (await this.#api.get(IP_POOLS, head.namespace, head.name));
    if (!object || !this.#heads.get(key)) return void this.delete(key);
    const metadata = withoutManagers(object);
    const { status, spec } = object;
    const fresh = { ...storedPool({ ...object, metadata }), metadata, status, l3: spec?.enable_l3 === true };
    this.set(key, fresh);
    return fresh;
  }

  /** Reads each pool that has changed. One that cannot be read keeps its old copy. */
  async refresh(): Promise<void> {
    await inParallel([...this.#heads.keys()], READS_AT_ONCE, (key) => this.read(key).catch(() => undefined));
  }
}
