import type { Address } from '../../address/address.ts';
import { contains } from '../../address/cidr.ts';
import type { Source } from '../../allocation/requests.ts';
import { exposeGetters } from '../../compact.ts';
import { type Allocation, type Place, stateOf } from '../allocation.ts';
import { reservationNames } from '../format/reservation-names.ts';
import {
  detailsOf,
  isProvisional,
  isSole,
  type Reservation,
  type SoleRecord,
} from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { PoolRef } from '../pool.ts';

export const soleIn = (pool: PoolRef, found: readonly Reservation[] = []): SoleRecord | undefined =>
  found.filter(isSole).find(({ home }) => home.name === pool.name);

/** Whether an ADD from `source` may take it up. An AddressPool's prefix can be edited, which changes the home's name. */
export const isWithin = ({ pool, terms }: Source, { home, address, addressPool }: SoleRecord): boolean =>
  home.name === pool.name ||
  (terms !== undefined &&
    addressPool !== undefined &&
    home.networkName === pool.networkName &&
    contains(pool.subnet, address));

/** The one that a write must replace. A cooling reservation under the fork's spelling is left to end by itself. */
export const underOurName = (
  found: readonly Reservation[],
  { pool, address }: Place,
): Reservation | undefined =>
  found.find(({ object }) => object.metadata.name === reservationNames(pool.networkName, address)[0]);

export const soleAllocation = (record: SoleRecord, pool: PoolRef = record.home): Allocation =>
  new SoleAllocation(record, pool);

/** A sweep has one for each address at once, so the larger parts are read from the record when they are asked for. */
class SoleAllocation implements Allocation {
  readonly #record: SoleRecord;
  readonly namespace: string;
  readonly pool: PoolRef;
  readonly address: Address;
  readonly layout = 'address';
  readonly state: Allocation['state'];
  readonly exclusive = true;
  readonly provisional: boolean;
  readonly migrating: boolean | undefined;

  constructor(record: SoleRecord, pool: PoolRef) {
    this.#record = record;
    this.namespace = record.object.metadata.namespace ?? '';
    this.pool = pool;
    this.address = record.address;
    this.state = stateOf(readOwner(record));
    this.provisional = isProvisional(record);
    this.migrating = record.migrating;
    exposeGetters(this);
  }

  get owner(): Allocation['owner'] {
    return readOwner(this.#record);
  }

  get details(): Allocation['details'] {
    return Object.assign(detailsOf(this.#record), { inherited: false, ifName: this.#record.ifname });
  }

  get objects(): Allocation['objects'] {
    return [this.#record.object.metadata];
  }
}
