import { type Address, formatAddress, fullGroups } from '../../address/address.ts';
import { isLegalName, joined, legalName } from '../../records/names.ts';

/**
 * Every name under which the address may be reserved; we write the first. For IPv6, upstream spells the canonical
 * text and the fork all eight groups.
 */
export function reservationNames(networkName: string, address: Address): [string, ...string[]] {
  const upstream = joined(networkName, formatAddress(address).replace(/:$/, ':0').replaceAll(':', '-'));
  const fork = address.family === 6 ? joined(networkName, ...fullGroups(address.value)) : upstream;
  const [first = legalName(upstream), ...others] = [...new Set([upstream, fork])].filter(isLegalName);
  return [first, ...others];
}

/** How each name of the address ends, whatever its network. */
export const nameEndings = (address: Address): string[] =>
  reservationNames('n', address).map((name) => name.slice(1));
