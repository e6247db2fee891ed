import { type Address, sameAddress } from '../address/address.ts';
import { contains } from '../address/cidr.ts';
import { includes } from '../address/spans.ts';
import type { Network } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import { poolOf } from '../store/pool.ts';
import type { Source } from './requests.ts';

/** Whether any number of pods may request the address. */
export const isShared = ({ ranges, sharedAddresses }: Network, address: Address): boolean =>
  sharedAddresses.some((span) => span.family === address.family && includes([span], address.value)) &&
  !ranges.some((range) => canHandOut(range, address));

/**
 * Where a requested address is recorded that lies in one of the network's subnets, but that no range hands out. Another
 * network may hand it out, or another pod request it. Undefined for every other address.
 */
export function additionalSource(network: Network, address: Address): Source | undefined {
  const { ranges, staticAddresses } = network;
  const { value } = address;
  const range = ranges.find(({ subnet }) => contains(subnet, address));
  const isExempt =
    ranges.some((each) => canHandOut(each, address)) ||
    staticAddresses.some((each) => sameAddress(each.address, address)) ||
    isShared(network, address);
  if (!range || isExempt) return undefined;
  // With node slices too: the address belongs to no node.
  const pool = poolOf(network, range.subnet);
  return { pool, range: { ...range, allowed: [{ first: value, last: value }], picks: undefined } };
}
