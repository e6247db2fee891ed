import type { Address } from '../address/address.ts';
import type { Network } from '../config/network.ts';
import type { PoolRef } from '../records/pool.ts';
import type { LocalHolders } from './local-holders.ts';
import type { Notes } from './notes.ts';
import type { Store } from './store.ts';
import type { Survey } from './survey.ts';
import type { Tenant } from './tenant.ts';
import type { Ticket } from './ticket.ts';

/** What every verb works with. The store is already inside the call's budget. */
export interface Context {
  readonly store: Store;
  readonly notes: Notes;
  readonly survey: Survey;
  readonly node: string;
  /** The host path by which a later DEL can reach the same records. */
  readonly kubeconfig: string;
  readonly warn: (message: string) => void;
}

/** One ADD in progress. */
export interface Addition extends Context {
  readonly network: Network;
  readonly tenant: Tenant;
  readonly ticket: Ticket;
  readonly made: Made;
  readonly local: LocalHolders;
}

/** The entries that a call made, or tried to make, where there was none. A rollback removes only these. */
export class Made {
  /** Whether the call has tried to write any entry, new or not. */
  wrote = false;
  readonly #pools = new Map<string, { pool: PoolRef; addresses: Map<bigint, Address> }>();

  add(pool: PoolRef, address: Address): void {
    const made = this.#pools.get(pool.name) ?? { pool, addresses: new Map<bigint, Address>() };
    this.#pools.set(pool.name, made);
    made.addresses.set(address.value, address);
  }

  has(pool: PoolRef, address: Address): boolean {
    return this.#pools.get(pool.name)?.addresses.has(address.value) ?? false;
  }

  /** For an entry that turns out to have been there before, or to be in use by someone else. */
  disown(pool: PoolRef, address: Address): void {
    this.#pools.get(pool.name)?.addresses.delete(address.value);
  }

  byPool(): { pool: PoolRef; addresses: Address[] }[] {
    return [...this.#pools.values()].map(({ pool, addresses }) => ({
      pool,
      addresses: [...addresses.values()],
    }));
  }
}
