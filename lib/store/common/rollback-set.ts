import { sameAddress } from '../../address/address.ts';
import type { Place } from '../allocation.ts';
import type { Grant, Operation, Requester } from '../requester.ts';

/**
 * Where an address's records come from, as far as one ADD can tell. This decides what the ADD does with them:
 *
 * - `new`: this call made them, or tried to. It creates the reservation, and a rollback removes them.
 * - `inherited`: an earlier call or sandbox made them. They are rewritten, so that a delete in flight fails, and a
 *   rollback leaves them.
 * - `intact`: an earlier ADD of this sandbox gave out the address, and no DEL has begun since. No delete can be in
 *   flight, so a reservation that is in order is left as it is.
 *
 * An address becomes `new` when it is found free. It turns `inherited` when that proves wrong: a retry finds it under
 * an earlier sandbox, or its reservation is in use already.
 */
export type Origin = 'new' | 'inherited' | 'intact';

const keyFor = ({ pool, address }: Place): string => `${pool.name} ${address.value}`;

/** The addresses that are new in one ADD. */
export class RollbackSet {
  /** Whether the call has tried to write anything, new or not. */
  wrote = false;
  readonly #new = new Map<string, Place>();

  markNew(place: Place): void {
    this.#new.set(keyFor(place), place);
  }

  markInherited(place: Place): void {
    this.#new.delete(keyFor(place));
  }

  originOf(place: Place, { owner, operation }: Requester): Origin {
    if (this.#new.has(keyFor(place))) return 'new';
    return owner.kind === 'sandbox' && isAmong(operation.before.intact, place) ? 'intact' : 'inherited';
  }

  /** What a rollback may remove: the sandbox may still use what an earlier ADD gave it. */
  removable({ before }: Operation): Place[] {
    return [...this.#new.values()].filter((place) => !isAmong(before.grants, place));
  }
}

const isAmong = (grants: readonly Grant[], { pool, address }: Place): boolean =>
  grants.some((each) => each.pool === pool.name && sameAddress(each.address, address));
