// What is stored, read without the product's code for that.
import { type Address, formatAddress, parseAddress } from '../../lib/address/address.ts';
import { parseCidr } from '../../lib/address/cidr.ts';
import { type Json, RESERVATIONS } from '../harness/client.ts';
import type { ApiServer } from './api-server.ts';

const SOLE = 'hold:address:';

export const annotation = ({ metadata }: Json, key: string): string =>
  metadata.annotations[`whereabouts.cni.cncf.io/${key}`];

export const isSole = ({ spec }: Json): boolean => spec.containerid.startsWith(SOLE);

export const idOf = ({ spec }: Json): string => spec.containerid.replace(SOLE, '');

export const isMarked = (reservation: Json): boolean => annotation(reservation, 'migrating') !== undefined;

/** A reservation's pool and address, with a space between. No network with a name has the address layout here. */
export const placeOf = (reservation: Json): string =>
  `${annotation(reservation, 'pool').replace('address:', '').replace(/[:/]/g, '-')} ${annotation(reservation, 'address')}`;

export interface Holding {
  readonly address: Address;
  readonly id: string;
  readonly podref: string;
  readonly ifname?: string;
  /** It keeps the address from others, but records it for nobody. */
  readonly provisional?: boolean;
}

export function entriesOf(pool: Json): (Holding & { key: string })[] {
  if (!pool) return [];
  const { family, value } = parseCidr(pool.spec.range)!;
  return Object.entries<Json>(pool.spec.allocations)
    .filter(([key]) => /^\d+$/.test(key))
    .map(([key, entry]) => ({ ...entry, key, address: { family, value: value + BigInt(key) } }));
}

const lastSeen = new WeakMap<ApiServer, { state: string; holdings: Map<string, Holding> }>();

/** By place, who has each address: its sole record, or else its pool entry. `lag` counts writes back. */
export function holdingsIn(server: ApiServer, lag = 0): ReadonlyMap<string, Holding> {
  const state = `${server.rollBacks} ${server.version - lag}`;
  if (lastSeen.get(server)?.state === state) return lastSeen.get(server)!.holdings;
  const holdings = new Map<string, Holding>();
  for (const pool of server.all('ippools', lag))
    for (const entry of entriesOf(pool))
      holdings.set(`${pool.metadata.name} ${formatAddress(entry.address)}`, entry);
  for (const record of server.all(RESERVATIONS, lag).filter(isSole)) {
    const address = parseAddress(annotation(record, 'address'))!;
    // While it is marked, the entry decides, which a DEL may have made a hold.
    if (isMarked(record) && holdings.get(placeOf(record))?.id === `hold:sticky:${idOf(record)}`) continue;
    // A cooldown keeps the address from nobody who has it.
    if (!(
      idOf(record).startsWith('hold:rest:') &&
      holdings.get(placeOf(record))?.id.startsWith('hold:rest:') === false
    ))
      holdings.set(placeOf(record), {
        ...record.spec,
        address,
        id: idOf(record),
        provisional: annotation(record, 'provisional-for') !== undefined,
      });
  }
  lastSeen.set(server, { state, holdings });
  return holdings;
}

/** The places whose holding the last write has changed. */
export function changedHoldings(server: ApiServer, plural: string) {
  if (plural !== 'ippools' && plural !== RESERVATIONS) return [];
  const [before, after] = [holdingsIn(server, 1), holdingsIn(server)];
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((place) => ({ place, old: before.get(place), now: after.get(place) }))
    .filter(({ old, now }) => old?.id !== now?.id || old?.podref !== now?.podref);
}
