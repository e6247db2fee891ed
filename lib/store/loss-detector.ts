import { sameAddress } from '../address/address.ts';
import { IP_POOLS } from '../records/kinds.ts';
import type { Place } from './allocation.ts';
import { ReservationWatch } from './common/reservation-watch.ts';
import { type Backend, readReservations } from './common/reservations.ts';
import { readPool } from './format/ippool.ts';
import { reservationNames } from './format/reservation-names.ts';
import { readOwner, type StoredOwner } from './format/stored-owner.ts';
import { isRecordOf, type Owner } from './owner.ts';
import type { Store } from './store.ts';

/** An address that a node has given out. */
export interface GivenAddress extends Place {
  /** Undefined when the node does not know yet. */
  readonly owner?: Owner;
  readonly givenAtMs: number;
}

export interface LossListener {
  /** A watch has begun, so anything may have happened since the last one. */
  started(): void;
  /** A record was deleted, or is no longer this owner's. */
  lost(owner: Owner): void;
}

const isFor = (record: StoredOwner | undefined, { owner }: GivenAddress): boolean =>
  record !== undefined && owner !== undefined && isRecordOf(readOwner(record), owner);

/** Which of a node's addresses may have lost their records. It runs all the time on every node, so it reads little. */
export class LossDetector {
  readonly #watch: ReservationWatch;
  #watching = false;
  #lastNewest: GivenAddress | undefined;

  constructor(listener: LossListener) {
    this.#watch = new ReservationWatch(listener);
  }

  /** Starts to watch the node's records, once it has any that can be watched. */
  follow(given: readonly GivenAddress[], ...run: Parameters<ReservationWatch['run']>): void {
    if (this.#watching || !given.some(({ pool }) => pool.reservations)) return;
    this.#watching = true;
    void this.#watch.run(...run);
  }

  /** `thorough` also reads what no watch shows. */
  async suspects<T extends GivenAddress>(
    store: Store,
    given: readonly T[],
    thorough: boolean,
  ): Promise<T[] | 'all'> {
    // A watch shows nothing when etcd is restored under a running API server. A restore that loses any record loses
    // the newest. That of the last look counts too, since today's may have been given after the restore.
    const reserved = given.filter(({ pool }) => pool.reservations);
    const known = reserved.filter(({ owner }) => owner);
    const [newest, before] = [known.toSorted((a, b) => a.givenAtMs - b.givenAtMs).at(-1), this.#lastNewest];
    this.#lastNewest = newest;
    const wasNewest = ({ givenAtMs, address }: T) =>
      givenAtMs === before?.givenAtMs && sameAddress(address, before.address);
    for (const probe of known.filter((each) => each === newest || wasNewest(each))) {
      const found = await readReservations(store, probe.pool.networkName, probe.address);
      if (!found.some((each) => isFor(each, probe))) return 'all';
    }

    const { owners } = this.#watch;
    if (thorough && !owners) return 'all';
    const watched = (each: T) =>
      reservationNames(each.pool.networkName, each.address)
        .map((name) => owners?.get(name))
        .find((record) => isFor(record, each));
    const needsEntry = (each: T): boolean => !each.pool.reservations || (thorough && !watched(each)?.sole);
    return [
      ...given.filter((each) => !each.owner || (owners && each.pool.reservations && !watched(each))),
      ...(await withoutEntry(store, given.filter(needsEntry))),
    ];
  }
}

/** Each pool is read once. */
async function withoutEntry<T extends GivenAddress>({ api, namespace }: Backend, given: readonly T[]) {
  const lacking: T[] = [];
  for (const [name, same] of Map.groupBy(given, ({ pool }) => pool.name)) {
    const object = await api.get(IP_POOLS, namespace, name);
    const entries = object && readPool(object)?.entries;
    lacking.push(...same.filter((each) => !isFor(entries?.get(each.address.value), each)));
  }
  return lacking;
}
