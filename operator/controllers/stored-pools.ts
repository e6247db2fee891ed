import type { Api } from '../../lib/kube/api.ts';
import { listPool, listRecordPool, type Pool } from '../../lib/store/listing.ts';
import { POOL_ANNOTATIONS } from '../../lib/store/pool.ts';
import { RecordIndex } from '../../lib/store/record-index.ts';
import type { Caches } from '../caches.ts';
import { PoolCopies } from './pool-copies.ts';

/** The allocations of both layouts, by address space. */
export class StoredPools {
  readonly #caches: Caches<'pools' | 'reservations'>;
  readonly #copies: PoolCopies;
  readonly #records = new RecordIndex();

  /** `onChange` hears which address space has changed, if that is known. */
  constructor(api: Api, caches: Caches<'pools' | 'reservations'>, onChange: (networkName?: string) => void) {
    this.#caches = caches;
    this.#copies = new PoolCopies(api, caches.pools);
    caches.pools.onChange(({ old, now }) =>
      onChange((now ?? old)?.annotations?.[POOL_ANNOTATIONS.networkName]),
    );
    caches.reservations.onChange(({ old, now }) => {
      if (this.#records.update(old, now)) onChange((now ?? old)?.networkName);
    });
  }

  async inNetwork(networkName: string): Promise<Pool[]> {
    const { pools: heads, reservations } = this.#caches;
    // A Go plugin's pool does not say which it is in.
    const keys = heads
      .entries()
      .filter(
        ([, { annotations }]) => (annotations?.[POOL_ANNOTATIONS.networkName] ?? networkName) === networkName,
      );
    const pools = new Map<string, Pool | undefined>();
    for (const [key] of [...keys]) {
      const copy = await this.#copies.read(key);
      pools.set(
        key,
        copy && listPool(copy, { pools: this.#copies, reservations }, this.#records.inPool(key)),
      );
    }
    for (const key of this.#records.poolKeys(networkName))
      if (!pools.get(key)) pools.set(key, listRecordPool(this.#records.inPool(key)));
    return [...pools.values()].filter((each) => each !== undefined);
  }
}
