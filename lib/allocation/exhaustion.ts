import { formatAddress } from '../address/address.ts';
import { formatCidr } from '../address/cidr.ts';
import type { Demand, Source } from './demand.ts';

/** Why no source has an address to give, and the way out. */
export function exhaustion({ sources }: Demand): string {
  const describe = ({ range: { subnet, allowed, picks }, pool }: Source): string => {
    const ends = [allowed[0]?.first, allowed.at(-1)?.last].flatMap((value) =>
      value === undefined ? [] : formatAddress({ family: subnet.family, value }),
    );
    return `${formatCidr(subnet)} (${picks ? 'pick_addresses' : ends.join(' to ') || 'all excluded'}, pool ${pool.name})`;
  };
  return `Could not allocate IP in range ${sources.map(describe).join(' or ')}: no address is free; free one, or widen the range`;
}
