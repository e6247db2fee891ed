// Neutron and Octavia give back addresses as they were spelt, and lists in any order.
import { formatAddress, parseAddress, widthOf } from '../../../lib/address/address.ts';
import { formatCidr, masked, parseCidr } from '../../../lib/address/cidr.ts';

/** One spelling for an address or a CIDR. A block of one address is that address. */
export function canonical(text: string): string | undefined {
  const cidr = parseCidr(text);
  if (cidr && cidr.prefix < widthOf(cidr.family)) return formatCidr(masked(cidr));
  const address = cidr ?? parseAddress(text);
  return address && formatAddress(address);
}

export const spelt = (text: string): string => canonical(text) ?? text;

export const sameSet = (a: readonly string[], b: readonly string[]): boolean =>
  new Set(a).symmetricDifference(new Set(b)).size === 0;
