import { withAddressPools } from '../../../lib/inventory/networks.ts';
import type { Snapshot } from '../../../lib/inventory/snapshot.ts';
import { RecordIndex } from '../../../lib/store/record-index.ts';
import { type Caches, readPoolsIn } from '../../caches.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { Cache } from '../../runtime/watch-cache.ts';
import { PoolCopies } from '../pool-copies.ts';

export const VIEW_CACHES = [
  'pools',
  'reservations',
  'pods',
  'claims',
  'statefulSets',
  'definitions',
  'slicePools',
  'addressPools',
] as const;

const ifListed = <T>(cache: Cache<T>) => (cache.state === 'listed' ? cache : undefined);

/** The operator's picture of the cluster. */
export class View {
  /** The metadata of IPPools. */
  readonly heads;
  readonly reservations;
  readonly pods;
  readonly claims;
  readonly statefulSets;
  readonly copies;
  readonly records = new RecordIndex();
  readonly #poolListeners: ((key: string) => void)[] = [];
  readonly #slices;
  readonly #definitions;
  readonly #addressPools;
  readonly #context: OperatorContext;

  constructor(context: OperatorContext, caches: Caches<(typeof VIEW_CACHES)[number]>) {
    this.#context = context;
    this.heads = caches.pools;
    this.copies = new PoolCopies(context.api, this.heads);
    this.reservations = caches.reservations;
    this.reservations.onChange(({ old, now }) => {
      const key = this.records.update(old, now);
      if (key) for (const listener of this.#poolListeners) listener(key);
    });
    this.pods = caches.pods;
    this.claims = caches.claims;
    this.statefulSets = caches.statefulSets;
    this.#addressPools = readPoolsIn(caches.addressPools);
    this.#definitions = withAddressPools(caches.definitions, this.#addressPools);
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
      addressPools: this.#addressPools,
    };
  }
}
