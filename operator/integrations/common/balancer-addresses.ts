import { formatAddress } from '../../../lib/address/address.ts';
import { isUsable } from '../../../lib/pools/pool.ts';
import { keyOf, type Named, nameOf } from '../../../lib/records/names.ts';
import { keeperFor, type Service, SERVICES } from '../../../lib/records/service.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { recordIn } from '../../../lib/store/listing.ts';
import { listOwned, type StoredReservation } from '../../../lib/store/objects.ts';
import { openStore } from '../../../lib/store/open.ts';
import { sameOwner, serviceRef } from '../../../lib/store/owner.ts';
import { RecordIndex } from '../../../lib/store/record-index.ts';
import type { Store } from '../../../lib/store/store.ts';
import type { Caches } from '../../caches.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { allocateFor } from './balancer-allocation.ts';
import { answering, isAmong, publishedBy, type Wish, wishOf } from './balancer-wish.ts';
import { Refusal } from './refusal.ts';

export const BALANCER_CACHES = ['addressPools', 'reservations'] as const;

type Keeper = NonNullable<ReturnType<typeof keeperFor>>;

/**
 * The addresses of one integration's Services. The caches decide only that nothing needs doing: each change follows an
 * uncached read of the records, and then of the Service. Call it for one Service at a time.
 */
export class BalancerAddresses {
  readonly #store: Store;
  readonly #pools;
  readonly #keeper: Keeper;
  readonly #records = new RecordIndex();

  /** `onChange` hears the key of each Service whose records change, also of one that has gone. */
  constructor(
    { api, flags }: OperatorContext,
    caches: Caches<(typeof BALANCER_CACHES)[number]>,
    keeper: Keeper,
    onChange: (serviceKey: string) => void,
  ) {
    this.#store = openStore(api, flags.namespace);
    this.#pools = caches.addressPools;
    this.#keeper = keeper;
    const serviceIn = (reservation?: StoredReservation): Named | undefined => {
      const record = reservation && recordIn(reservation);
      return record?.owner.kind === 'service' && record.metadata.namespace === flags.namespace
        ? record.owner.service
        : undefined;
    };
    caches.reservations.onChange(({ old, now }) => {
      const [before, after] = [serviceIn(old), serviceIn(now)];
      if (!before && !after) return;
      this.#records.update(old, after && now);
      for (const each of [before, after]) if (each) onChange(keyOf(each));
    });
  }

  /**
   * One allocation for each of the Service's families. An address that it no longer asks for is freed once it is no
   * longer published. Throws a `Refusal` that leaves the Service what it has.
   */
  async ensure(seen: Service): Promise<Allocation[]> {
    let wish = this.#wishOf(seen);
    const cached = this.#records.ownedBy(wish.owner.ref);
    const known = answering(wish, cached, publishedBy(seen));
    const isInOrder =
      cached.length === known.length && known.every(({ owner }) => sameOwner(owner, wish.owner));
    if (isInOrder && known.length === wish.families.length) return known;

    let owned = await this.owned(nameOf(seen));
    const service = await this.#read(nameOf(seen));
    if (!service || service.metadata.uid !== seen.metadata.uid || keeperFor(service) !== this.#keeper)
      throw new Error(`Service ${keyOf(nameOf(seen))} has changed`);
    wish = this.#wishOf(service);
    const published = publishedBy(service);
    const kept = answering(wish, owned, published);
    this.#refuseToMove(
      wish,
      owned.filter((each) => !kept.includes(each)),
      kept,
    );
    for (const each of owned.filter(({ provisional }) => provisional)) await this.#free(each);
    const missing = wish.families.filter((family) => !kept.some(({ address }) => address.family === family));
    if (missing.length > 0) {
      const lost = published.filter((each) => !owned.some(({ address }) => isAmong([each], address)));
      await allocateFor(this.#store, wish, service.metadata.labels ?? {}, missing, lost);
      owned = await this.owned(nameOf(service));
    }
    const given = answering(wish, owned, published);
    for (const each of given) await this.#handTo(each, wish.owner);
    for (const each of owned)
      if (!given.includes(each) && !isAmong(published, each.address)) await this.#free(each);
    if (given.length < wish.families.length) throw new Error('a record went as soon as it was made');
    return given;
  }

  /** Frees or retains what a Service has that no longer asks for it. Gives the addresses that are still announced. */
  async release(serviceKey: string): Promise<Allocation[]> {
    const [namespace = '', name = ''] = serviceKey.split('/');
    const isOurs = ({ owner, state }: Allocation) =>
      owner.kind === 'service' && owner.keeper === this.#keeper && state !== 'retained';
    // A record that the cache does not show yet brings another look when it does.
    if (!this.#records.ownedBy(serviceRef({ namespace, name })).some(isOurs)) return [];
    const owned = (await this.owned({ namespace, name })).filter(isOurs);
    const service = await this.#read({ namespace, name });
    if (service && keeperFor(service) === this.#keeper && !service.metadata.deletionTimestamp) return [];
    // An announcer may go on using an address that it was once handed. Octavia's balancer is gone by now.
    const announced = service && this.#keeper === 'load-balancers' ? publishedBy(service) : [];
    const { staying = [], going = [] } = Object.groupBy(owned, ({ address }) =>
      isAmong(announced, address) ? 'staying' : 'going',
    );
    for (const each of going) {
      const { owner, provisional } = each;
      if (owner.kind === 'service' && owner.retain && !provisional)
        await this.#handTo(each, { ...owner, containerId: '' });
      else await this.#free(each);
    }
    return staying;
  }

  /** Uncached. */
  owned(service: Named): Promise<Allocation[]> {
    return listOwned(this.#store.api, this.#store.namespace, serviceRef(service));
  }

  #wishOf(service: Service): Wish {
    const wish = wishOf(service, this.#keeper);
    const pool = this.#pools.get(wish.pool)?.pool;
    if (!wish.isFlexible || !isUsable(pool)) return wish;
    const offered = wish.families.filter((family) =>
      pool.ranges.some(({ subnet }) => subnet.family === family),
    );
    return offered.length > 0 ? { ...wish, families: offered } : wish;
  }

  #refuseToMove({ owner: wanted }: Wish, surplus: readonly Allocation[], kept: readonly Allocation[]): void {
    for (const each of [...surplus, ...kept]) {
      const { owner, address, state, provisional } = each;
      if (owner.kind !== 'service' || state === 'retained' || provisional) continue;
      if (owner.keeper !== this.#keeper)
        throw new Refusal(
          'AddressInUse',
          `The ${owner.keeper} integration has yet to free ${formatAddress(address)}: it must be turned on for that`,
        );
      const isReplaced =
        surplus.includes(each) && !kept.some((other) => other.address.family === address.family);
      if (this.#keeper === 'openstack' && isReplaced && owner.containerId === wanted.containerId)
        throw new Refusal(
          'ImmutableField',
          `Its VIP ${formatAddress(address)} cannot be changed: ask for it and its pool again, or make the Service anew`,
        );
    }
  }

  #read({ namespace, name }: Named) {
    return this.#store.api.get(SERVICES, namespace, name);
  }

  async #handTo(allocation: Allocation, owner: Wish['owner']): Promise<void> {
    if (sameOwner(allocation.owner, owner) || (await this.#store.transfer(allocation, owner))) return;
    throw new Error(`the record of ${formatAddress(allocation.address)} has changed`);
  }

  async #free({ pool, address, owner }: Allocation): Promise<void> {
    const policy = { sticky: false, reuseDelayMs: 0 };
    await this.#store.release({ pool, target: { kind: 'allocation', address, owner }, policy });
  }
}
