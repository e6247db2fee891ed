// Who has one address, from stored objects and without a look at the others. No I/O.
import { type Address, sameAddress } from '../address/address.ts';
import { soleAllocation } from './address/records.ts';
import type { Allocation, Place } from './allocation.ts';
import { isSole } from './format/reservation.ts';
import { sameStoredOwner } from './format/stored-owner.ts';
import { reservationsAt } from './ippool/identify.ts';
import { allocationOf, recordsOf } from './ippool/records.ts';
import type { StoredObjects, StoredPool } from './objects.ts';

/** In either layout. An entry is looked for in `pool`, and in the pool that the address's reservation names. */
export function allocationsAt(
  objects: StoredObjects,
  namespace: string,
  { pool, address }: Place,
): Allocation[] {
  const reserved = reservationsAt(objects, namespace, pool.networkName, address);
  // Two address spaces can spell one name, and only a reservation of ours says which it is in.
  const described = reserved.filter(
    (each) =>
      each.address && sameAddress(each.address, address) && (each.networkName ?? '') === pool.networkName,
  );
  const names = new Set([pool.name, ...described.flatMap((each) => (isSole(each) ? [] : (each.pool ?? [])))]);
  const entries = [...names].flatMap((name) => {
    const entry = objects.pools.get(`${namespace}/${name}`)?.content?.entries.get(address.value);
    return entry ? allocationOf(namespace, { ...pool, name }, recordsOf(name, entry, reserved)) : [];
  });
  return [...entries, ...described.filter(isSole).map((each) => soleAllocation(each))];
}

/** The addresses whose entries differ between two versions of an IPPool. */
export function changedAddresses(old: StoredPool | undefined, now: StoredPool | undefined): Address[] {
  const [before, after] = [old?.content?.entries, now?.content?.entries];
  const gone = [...(before?.values() ?? [])].filter(({ address }) => !after?.has(address.value));
  const written = [...(after?.values() ?? [])].filter((entry) => {
    const earlier = before?.get(entry.address.value);
    return !earlier || !sameStoredOwner(earlier, entry);
  });
  return [...gone, ...written].map(({ address }) => address);
}
