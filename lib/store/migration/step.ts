// What a migration does with one address. No I/O.
import type { Address } from '../../address/address.ts';
import type { Layout } from '../../config/network.ts';
import { soleIn } from '../address/records.ts';
import type { Entry } from '../format/ippool.ts';
import { reservationNames } from '../format/reservation-names.ts';
import { isCooling, type Reservation, type ReservationContent } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { PoolDraft } from '../ippool/draft.ts';
import { recordsOf } from '../ippool/records.ts';
import { describeOwner } from '../owner-ref.ts';
import { POOL_LIMIT_BYTES, type PoolRef } from '../pool.ts';

export type Step =
  | { readonly kind: 'done' }
  /** Mark the reservation with this content, and then add or remove the entry. */
  | { readonly kind: 'move'; readonly reservation: Reservation; readonly content: ReservationContent }
  /** An entry in cooldown that protects nobody. */
  | { readonly kind: 'drop-entry' }
  // These three come before a move.
  | { readonly kind: 'reserve'; readonly entry: Entry }
  | { readonly kind: 'copy' | 'delete'; readonly reservation: Reservation }
  | { readonly kind: 'blocked'; readonly reason: string };

const blockedBy = (other: Reservation | Entry): Step => ({
  kind: 'blocked',
  reason: `it has a second owner, ${describeOwner(other.podref, other.ifname)}`,
});

/** `found` were read before the pool. */
export function stepFor(
  to: Layout,
  pool: PoolRef,
  address: Address,
  found: readonly Reservation[],
  draft?: PoolDraft,
): Step {
  const entry = draft?.entries.get(address.value);
  const record = soleIn(pool, found);
  const isSecond = record && entry && !entry.cooldown && entry.podref !== record.podref;
  if (isSecond) return isCooling(record) ? { kind: 'delete', reservation: record } : blockedBy(entry);
  if (to === 'address') {
    if (!entry) return { kind: 'done' };
    return record ? { kind: 'move', reservation: record, content: record } : stepToRecord(pool, entry, found);
  }
  if (!record) return { kind: 'done' };
  if (record.provisionalFor !== undefined) return { kind: 'delete', reservation: record };
  if (!draft?.canRecord(pool, address))
    return { kind: 'blocked', reason: 'its IPPool is malformed or being deleted' };
  if (draft.bytes > POOL_LIMIT_BYTES) return { kind: 'blocked', reason: 'its IPPool is full' };
  return { kind: 'move', reservation: record, content: record };
}

function stepToRecord(pool: PoolRef, entry: Entry, found: readonly Reservation[]): Step {
  const { address, id, podref, cooldown } = entry;
  const { reservations, rival } = recordsOf(pool.name, entry, found);
  const own = reservations.filter((each) => isCooling(each) === (cooldown !== undefined));
  const [first] = own;
  if (cooldown && (rival ?? !first))
    return own.length < reservations.length ? blockedBy(entry) : { kind: 'drop-entry' };
  if (rival && !isCooling(rival)) return blockedBy(rival);
  if (!first) return { kind: 'reserve', entry };

  // The fork spells an IPv6 name differently, and the address layout looks only for ours.
  const [name] = reservationNames(pool.networkName, address);
  const reservation = own.find(({ object }) => object.metadata.name === name);
  const other = own.find((each) => each !== reservation);
  if (!reservation) return { kind: 'copy', reservation: first };
  if (other) return { kind: 'delete', reservation: other };

  // The entry's owner wins: a hold, and a Go plugin's takeover, change only the entry.
  const owner = readOwner(entry);
  const inherited = owner.kind === 'sandbox' && reservation.id !== id;
  const content = {
    ...reservation,
    ...(inherited && { podUid: undefined, node: undefined, restoredBy: undefined }),
    ...(owner.kind === 'stateful-pod' && { sticky: true }),
    ...{ id, podref, ifname: entry.ifname ?? reservation.ifname },
    ...{ address, networkName: pool.networkName, home: pool },
  };
  return { kind: 'move', reservation, content };
}
