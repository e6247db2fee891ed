import type { Address } from '../../../../lib/address/address.ts';
import { inParallel, KeyedMutex } from '../../../../lib/concurrency.ts';
import { addressKey } from '../../../../lib/inventory/allocation-index.ts';
import type { Table } from '../../../../lib/kube/tables.ts';
import type { Allocation, Place } from '../../../../lib/store/allocation.ts';
import { allocationsAt, changedAddresses } from '../../../../lib/store/lookup.ts';
import type { StoredPool } from '../../../../lib/store/objects.ts';
import { POOLS_AT_ONCE } from '../../../../lib/store/pool.ts';
import type { Caches } from '../../../caches.ts';
import { PoolCopies } from '../../../controllers/pool-copies.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import type { Dependencies } from './dependencies.ts';

/** Lets the writes of a burst of ADDs become one read of their pool. */
const GATHER_MS = 100;

const INPUTS = {
  reservation: (key: string) => `reservation ${key}`,
  pool: (key: string) => `pool ${key}`,
  entry: (key: string, address: Address) => `entry ${key} ${addressKey(address)}`,
};

/** What one answer has looked at. */
export class Reading {
  readonly inputs = new Set<string>();
  /** IPPools that it needs, and that have not been read yet. */
  readonly unread = new Set<string>();
}

/** The records of both layouts, by address. It reads only the IPPools that some Service needs. */
export class Records {
  readonly #namespace: string;
  readonly #caches: Caches<'pools' | 'reservations'>;
  readonly #dependencies: Dependencies;
  readonly #onChange: (input: string) => void;
  readonly #copies: PoolCopies;
  /** The version of each pool that answers are made from, and that the next is compared with. */
  readonly #pools = new Map<string, StoredPool | undefined>();
  readonly #mutex = new KeyedMutex();

  constructor(
    context: OperatorContext,
    label: string,
    caches: Caches<'pools' | 'reservations'>,
    dependencies: Dependencies,
    onChange: (input: string) => void,
  ) {
    this.#namespace = context.flags.namespace;
    this.#caches = caches;
    this.#dependencies = dependencies;
    this.#onChange = onChange;
    this.#copies = new PoolCopies(context.api, caches.pools);
    const queue = context.queue(`${label}-pool`, (key) => this.#refresh(key));
    caches.pools.onChange(({ key }) => queue.add(key, GATHER_MS));
    caches.reservations.onChange(({ key }) => onChange(INPUTS.reservation(key)));
  }

  allocationsAt(place: Place, { inputs, unread }: Reading): Allocation[] {
    const { pools: heads, reservations } = this.#caches;
    const pools = noting(this.#pools, (key) => {
      inputs.add(INPUTS.pool(key)).add(INPUTS.entry(key, place.address));
      if (heads.get(key) && !this.#pools.has(key)) unread.add(key);
    });
    const reserved = noting(reservations, (key) => inputs.add(INPUTS.reservation(key)));
    return allocationsAt({ pools, reservations: reserved }, this.#namespace, place);
  }

  async read({ unread }: Reading): Promise<void> {
    await inParallel([...unread], POOLS_AT_ONCE, (key) => this.#refresh(key));
  }

  #refresh(key: string): Promise<void> {
    return this.#mutex.run(key, async () => {
      if (this.#dependencies.dependentsOf(INPUTS.pool(key)).length === 0) {
        for (const each of [this.#pools, this.#copies]) each.delete(key);
        return;
      }
      const [old, now] = [this.#pools.get(key), await this.#copies.read(key)];
      this.#pools.set(key, now);
      if (old === now) return;
      for (const address of changedAddresses(old, now)) this.#onChange(INPUTS.entry(key, address));
    });
  }
}

/** The table, which tells `note` of each key that is asked for. */
export const noting = <Item>(
  table: Table<Item | undefined>,
  note: (key: string) => unknown,
): Table<Item> => ({
  get(key) {
    note(key);
    return table.get(key);
  },
  values: () => Iterator.from(table.values()).filter((item) => item !== undefined),
});
