import { sameAddress } from '../../address/address.ts';
import type { Place } from '../allocation.ts';
import type { Reservation } from '../format/reservation.ts';
import type { Grant, Receipt, Requester } from '../requester.ts';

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
  readonly #inherited = new Map<string, Place>();
  readonly #stored = new Map<string, { readonly reservation: Reservation; readonly created: boolean }>();

  markNew(place: Place): void {
    if (!this.#inherited.has(keyFor(place))) this.#new.set(keyFor(place), place);
  }

  /** For good: after a migration the address may look free for a moment. */
  markInherited(place: Place): void {
    this.#inherited.set(keyFor(place), place);
    this.#new.delete(keyFor(place));
  }

  /** Someone else has it, or it was rolled back. */
  forget(place: Place): void {
    this.#stored.delete(keyFor(place));
    this.#new.delete(keyFor(place));
  }

  /** `created`: by this call, and only once. */
  stored(place: Place, reservation: Reservation, created = false): void {
    this.#stored.set(keyFor(place), { reservation, created });
  }

  /** The reservations as this call wrote them last. */
  get reservations(): Reservation[] {
    return [...this.#stored.values()].map(({ reservation }) => reservation);
  }

  reservationAt(place: Place): Reservation | undefined {
    return this.#stored.get(keyFor(place))?.reservation;
  }

  /** Every address that the call has taken, new or not. */
  get places(): Place[] {
    return [...this.#new.values(), ...this.#inherited.values()];
  }

  /** Only for a sole record that a DEL would simply delete. */
  receiptFor(place: Place): Receipt | undefined {
    const { reservation, created } = this.#stored.get(keyFor(place)) ?? {};
    if (!created || !reservation?.home || reservation.sticky || reservation.reuseDelayMs) return undefined;
    const { uid, resourceVersion: version } = reservation.object.metadata;
    return uid && version ? { uid, version } : undefined;
  }

  /** Nobody relies on these, so they can always be deleted. */
  takeProvisional(): Reservation[] {
    const found = [...this.#stored].filter(([, { reservation }]) => reservation.provisionalFor !== undefined);
    for (const [key] of found) this.#stored.delete(key);
    return found.map(([, { reservation }]) => reservation);
  }

  originOf(place: Place, { owner, operation }: Requester): Origin {
    if (this.#new.has(keyFor(place))) return 'new';
    return owner.kind === 'sandbox' && isAmong(operation.before.intact, place) ? 'intact' : 'inherited';
  }

  /** What a rollback may remove: the sandbox may still use what an earlier ADD gave it. */
  removable({ operation, claimed }: Requester): Place[] {
    const isClaimed = (place: Place): boolean =>
      this.#stored.has(keyFor(place)) && claimed.some((each) => sameAddress(each, place.address));
    return [...this.#new.values()].filter(
      (place) => !isAmong(operation.before.grants, place) && !isClaimed(place),
    );
  }
}

const isAmong = (grants: readonly Grant[], { pool, address }: Place): boolean =>
  grants.some((each) => each.pool === pool.name && sameAddress(each.address, address));
