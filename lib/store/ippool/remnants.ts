import { RESERVATIONS } from '../../records/kinds.ts';
import { type AddressRecord, isAt } from '../allocation.ts';
import { type Backend, deleteReservation } from '../common/reservations.ts';
import { addressRecordOf, belongsTo, isSole, readReservation } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { StoredPool } from '../objects.ts';
import { type Owner, sameOwner } from '../owner.ts';
import type { Store } from '../store.ts';

/** Lists a namespace's pools, uncached. */
export type ListPools = (namespace: string) => Promise<Map<string, StoredPool>>;

/** An ADD writes its entry and then the reservation. So either the pools show the entry, or the delete fails. */
export async function removeRemnant(
  backend: Backend,
  listPools: ListPools,
  remnant: AddressRecord,
  confirm: Parameters<Store['removeRemnant']>[1],
): Promise<boolean> {
  const { api, namespace } = backend;
  if (!confirm) return (await deleteReservation(backend, { object: remnant })) !== false;
  const object = await api.get(RESERVATIONS, namespace, remnant.metadata.name);
  if (!object || object.metadata.uid !== remnant.metadata.uid) return false;
  const reservation = readReservation(object);
  const now = addressRecordOf(reservation);
  if (isSole(reservation) || !sameOwner(now.owner, remnant.owner)) return false;

  const others: Owner[] = [];
  for (const { name, content } of (await listPools(namespace)).values()) {
    // A pool that cannot be read may hold anything.
    if (!content && name === reservation.pool) return false;
    for (const entry of content?.entries.values() ?? []) {
      if (belongsTo(reservation, name, entry) && isAt(now, entry.address)) return false;
      if (entry.podref === reservation.podref) others.push(readOwner(entry));
    }
  }
  return (await confirm(now, others)) && (await deleteReservation(backend, reservation)) !== false;
}
