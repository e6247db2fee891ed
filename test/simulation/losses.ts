import { formatAddress } from '../../lib/address/address.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { ApiServer } from './api-server.ts';
import { NAMESPACE } from './cluster.ts';
import type { Loss } from './plan.ts';
import { entriesOf, holdingsIn, placeOf } from './stored.ts';

/** Removes one address's records, or only one kind of them. */
export function removeRecords(
  server: ApiServer,
  place: string,
  what: 'entry' | 'reservation' | 'address',
): void {
  const [name, address] = place.split(' ');
  for (const reservation of what === 'entry' ? [] : server.all(RESERVATIONS))
    if (placeOf(reservation) === place)
      server.put({ plural: RESERVATIONS, ...reservation.metadata }, undefined);
  const target = { plural: 'ippools', namespace: NAMESPACE, name };
  const pool = server.find(target);
  const entry = entriesOf(pool).find((each) => formatAddress(each.address) === address);
  if (!entry || what === 'reservation') return;
  const allocations = { ...pool.spec.allocations };
  delete allocations[entry.key];
  server.put(target, { ...pool, spec: { ...pool.spec, allocations } });
}

export function deleteRecords(server: ApiServer, { what, pick }: Loss): void {
  const places = [...holdingsIn(server).keys()];
  if (what === 'entry' || what === 'reservation' || what === 'address') {
    if (places.length > 0) removeRecords(server, places[pick % places.length], what);
    return;
  }
  const stored = server.all('ippools').map(({ metadata }) => metadata.name);
  const pools = [...new Set([...stored, ...places.map((place) => place.split(' ')[0])])];
  for (const name of what === 'everything' ? pools : pools.splice(pick % pools.length, 1)) {
    if (what !== 'reservations' && stored.includes(name))
      server.put({ plural: 'ippools', namespace: NAMESPACE, name }, undefined);
    for (const reservation of what === 'pool' ? [] : server.all(RESERVATIONS)) {
      if (placeOf(reservation).startsWith(`${name} `))
        server.put({ plural: RESERVATIONS, ...reservation.metadata }, undefined);
    }
  }
}
