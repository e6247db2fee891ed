import { inParallel } from '../../../lib/concurrency.ts';
import type { Snapshot } from '../../../lib/inventory/snapshot.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { IP_POOLS, type IPPool } from '../../../lib/records/kinds.ts';
import { type StoredPool, storedPool } from '../../../lib/store/objects.ts';
import { RecordIndex } from '../../../lib/store/record-index.ts';
import type { Caches } from '../../caches.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { Cache } from '../../runtime/watch-cache.ts';

const READS_AT_ONCE = 8;

export const VIEW_CACHES = [
  'pools',
  'reservations',
  'pods',
  'claims',
  'statefulSets',
  'definitions',
  'slicePools',
] as const;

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

const ifListed = <T>(cache: Cache<T>) => (cache.state === 'listed' ? cache : undefined);

/** The operator's picture of the cluster. */
export class View {
  /** Only metadata is watched: a burst of ADDs would otherwise send us the whole pool with each write. */
  readonly heads;
  readonly reservations;
  readonly pods;
  readonly claims;
  readonly statefulSets;
  readonly copies = new Map<string, PoolCopy>();
  readonly records = new RecordIndex();
  readonly #poolListeners: ((key: string) => void)[] = [];
  readonly #slices;
  readonly #definitions;
  readonly #context: OperatorContext;

  constructor(context: OperatorContext, caches: Caches<(typeof VIEW_CACHES)[number]>) {
    this.#context = context;
    this.heads = caches.pools;
    this.heads.onChange(({ key, old, now }) => {
      // After a restore of etcd, the version of our copy can come again with other content.
      if (old?.resourceVersion === now?.resourceVersion) this.copies.delete(key);
    });
    this.reservations = caches.reservations;
    this.reservations.onChange(({ old, now }) => {
      const key = this.records.update(old, now);
      if (key) for (const listener of this.#poolListeners) listener(key);
    });
    this.pods = caches.pods;
    this.claims = caches.claims;
    this.statefulSets = caches.statefulSets;
    this.#definitions = caches.definitions;
    this.#slices = caches.slicePools;
  }

  /** Hears the key of a pool whose sole records have changed. */
  onRecordChange(listener: (key: string) => void): void {
    this.#poolListeners.push(listener);
  }

  /** Undefined while something that every audit needs cannot be listed. The cache has logged why. */
  snapshot(pods: Snapshot['pods'] | undefined = ifListed(this.pods)): Snapshot | undefined {
    const { heads, reservations } = this;
    if (!pods || !ifListed(heads) || !ifListed(reservations)) return undefined;
    return {
      namespace: this.#context.flags.namespace,
      defaultLayout: this.#context.flags.defaultLayout,
      pools: this.copies,
      reservations,
      pods,
      claims: ifListed(this.claims),
      statefulSets: ifListed(this.statefulSets),
      slices: this.#slices,
      definitions: this.#definitions,
    };
  }

  /** The pool, read again if the watch knows of another version. */
  async pool(key: string): Promise<PoolCopy | undefined> {
    const [head, copy] = [this.heads.get(key), this.copies.get(key)];
    if (head && head.resourceVersion === copy?.metadata.resourceVersion) return copy;
    const object = head && (await this.#context.api.get(IP_POOLS, head.namespace, head.name));
    if (!object || !this.heads.get(key)) return void this.copies.delete(key);
    const metadata = withoutManagers(object);
    const { status, spec } = object;
    const fresh = { ...storedPool({ ...object, metadata }), metadata, status, l3: spec?.enable_l3 === true };
    this.copies.set(key, fresh);
    return fresh;
  }

  /** Reads each pool that has changed. One that cannot be read keeps its old copy, and its own queue reports that. */
  async refreshPools(): Promise<void> {
    await inParallel([...this.heads.keys()], READS_AT_ONCE, (key) => this.pool(key).catch(() => undefined));
  }
}
