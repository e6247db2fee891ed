import type { Pair, Port } from '../cloud/neutron.ts';
import { canonical, spelt } from '../values.ts';

export const addressesOf = (port: Port): string[] =>
  port.fixed_ips.flatMap(({ ip_address: address }) => canonical(address) ?? []);

/** An address, or a CIDR. */
export const addressOf = ({ ip_address: address }: Pair): string => spelt(address);

export const pairKey = (pair: Pair): string => `${addressOf(pair)} ${pair.mac_address.toLowerCase()}`;

export const hasPair = (port: Port, pair: Pair): boolean =>
  port.allowed_address_pairs.some((each) => pairKey(each) === pairKey(pair));
