import { soleAllocation } from './address/records.ts';
import type { Allocation } from './allocation.ts';
import { isSole, type SoleRecord } from './format/reservation.ts';
import { isHold, readOwner } from './format/stored-owner.ts';
import type { StoredReservation } from './objects.ts';
import type { Owner } from './owner.ts';

export const poolKeyOf = ({ object, home }: SoleRecord): string =>
  `${object.metadata.namespace ?? ''}/${home.name}`;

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
  inPool(key: string): SoleRecord[] {
    return [...(this.#byPool.get(key)?.values() ?? [])];
  }

  /** Of one address space, or of all. */
  poolKeys(networkName?: string): IteratorObject<string> {
    const isWanted = ([first]: Iterable<SoleRecord>) =>
      networkName === undefined || first?.home.networkName === networkName;
    return this.#byPool.entries().flatMap(([key, records]) => (isWanted(records.values()) ? [key] : []));
  }

  hasPool(key: string): boolean {
    return this.#byPool.has(key);
  }

  ownedBy(ref: string): Allocation[] {
    return this.#byOwner.get(ref)?.map((record) => soleAllocation(record)) ?? [];
  }

  /** The owners that have no sandbox, such as a StatefulSet's pods that are away. */
  holders(): Owner[] {
    const held = this.#byOwner.values().flatMap((records) => records.filter(({ id }) => isHold(id)));
    return [...held.map(readOwner)];
  }

  #add(record: SoleRecord): void {
    const key = poolKeyOf(record);
    this.#byPool.set(
      key,
      (this.#byPool.get(key) ?? new Map<bigint, SoleRecord>()).set(record.address.value, record),
    );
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
