// How a reservation says that it is its address's only record.
import { formatCidr, masked, parseCidr } from '../../address/cidr.ts';
import { type PoolRef, poolRef } from '../pool.ts';

/** Comes before the container ID. Release 0.1 keeps a kind of hold that it does not know. */
export const SOLE_PREFIX = 'hold:address:';

/** Stands in place of the pool's name, so that no entry of any IPPool counts the reservation as its own. */
const HOME_PREFIX = 'address:';
const MOST_HOMES = 1000;

export const formatHome = ({ subnet }: PoolRef): string => HOME_PREFIX + formatCidr(subnet);

/** The operator keeps a record for each address, and those of one pool share this. */
const homes = new Map<string, PoolRef | undefined>();

export function parseHome(networkName: string, text: string): PoolRef | undefined {
  const key = `${networkName} ${text}`;
  if (homes.has(key)) return homes.get(key);
  const subnet = text.startsWith(HOME_PREFIX) ? parseCidr(text.slice(HOME_PREFIX.length)) : undefined;
  const home =
    subnet && poolRef({ networkName, subnet: masked(subnet), reservations: true, layout: 'address' });
  if (homes.size >= MOST_HOMES) homes.clear();
  homes.set(key, home);
  return home;
}
