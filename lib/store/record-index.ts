import { soleAllocation } from './address/records.ts';
import type { Allocation } from './allocation.ts';
import { isSole, type SoleRecord } from './format/reservation.ts';
import type { StoredReservation } from './objects.ts';

export const poolKeyOf = ({ object, home }: SoleRecord): string => `${object.metadata.namespace ?? ''}/${home.name}`;

/** The allocations of the address layout among watched reservations, so that one change needs no look at them all. */
export class RecordIndex {
  readonly #byPool = new Map<string, Map<bigint, SoleRecord>>();
  readonly #byOwner = new Map<string, SoleRecord[]>();

  /** Returns the key of the pool, if either is a sole record. */
  update(old: StoredReservation | undefined, now: StoredReservation | undefined): string | undefined {
    const [before, after] = [old, now].map((each) => (each && isSole(each) ? each : undefined));
    if (before) this.#remove(before);
    if (after) this.#add(after);
    const either = after ?? before;
    return either && poolKeyOf(either);
  }

  /** For `listPool`. */
  inPool(key: string): Iterable<SoleRecord> {
    return this.#byPool.get(key)?.values() ?? [];
  }

  ownedBy(ref: string): Allocation[] {
    return this.#byOwner.get(ref)?.map((record) => soleAllocation(record)) ?? [];
  }

  refs(): IteratorObject<string> {
    return this.#byOwner.keys();
  }

  #add(record: SoleRecord): void {
    const key = poolKeyOf(record);
    this.#byPool.set(key, (this.#byPool.get(key) ?? new Map<bigint, SoleRecord>()).set(record.address.value, record));
    this.#byOwner.set(record.podref, this.#byOwner.get(record.podref)?.concat(record) ?? [record]);
  }

  /** After a deletion the cache gives the final state, which may not be the one that it had. */
  #remove(record: SoleRecord): void {
    const pool = this.#byPool.get(poolKeyOf(record));
    const known = pool?.get(record.address.value);
    if (!pool || !known) return;
    pool.delete(record.address.value);
    if (pool.size === 0) this.#byPool.delete(poolKeyOf(record));
    const others = this.#byOwner.get(known.podref)?.filter((each) => each !== known) ?? [];
    if (others.length > 0) this.#byOwner.set(known.podref, others);
    else this.#byOwner.delete(known.podref);
  }
}
