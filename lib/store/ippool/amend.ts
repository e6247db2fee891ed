import type { Allocation } from '../allocation.ts';
import { type Backend, readReservations, rewriteReservation } from '../common/reservations.ts';
import { belongsTo, isCooling } from '../format/reservation.ts';
import { storeOwner } from '../format/stored-owner.ts';
import type { Owner } from '../owner.ts';
import type { IPPoolClient } from './client.ts';
import { isEntryOf } from './records.ts';

export function transfer(client: IPPoolClient, { pool, address, owner }: Allocation, to: Owner) {
  return client.changePool(pool, (draft) => {
    if (!draft || !isEntryOf(draft.entries.get(address.value), owner)) return false;
    draft.put(address, storeOwner(to));
    return true;
  });
}

export async function makeSticky(backend: Backend, { pool, address, owner }: Allocation): Promise<boolean> {
  const found = await readReservations(backend, pool.networkName, address);
  const undecided = found.filter(
    (each) => each.sticky === undefined && !isCooling(each) && belongsTo(each, pool.name, storeOwner(owner)),
  );
  const rewritten = undecided.map((each) => rewriteReservation(backend, each, { ...each, sticky: true }));
  return (await Promise.all(rewritten)).some(Boolean);
}
