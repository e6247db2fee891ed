import { formatAddress } from '../address/address.ts';
import { formatCidr } from '../address/cidr.ts';
import type { AddressRequest, Source } from './requests.ts';

/** Why no source has an address to give, and the way out. */
export function exhaustion({ sources }: AddressRequest): string {
  const causes = new Set(sources.flatMap(({ range }) => range.whyEmpty ?? []));
  const remedy = causes.size > 0 ? `${[...causes].join('; ')}; exclude less` : 'free one, or widen the range';
  return `Could not allocate IP in range ${sources.map(describe).join(' or ')}: no address is free; ${remedy}`;
}

function describe({ range: { subnet, allowed, picks }, pool }: Source): string {
  const ends = [allowed[0]?.first, allowed.at(-1)?.last].flatMap((value) =>
    value === undefined ? [] : formatAddress({ family: subnet.family, value }),
  );
  return `${formatCidr(subnet)} (${picks ? 'pick_addresses' : ends.join(' to ') || 'all excluded'}, pool ${pool.name})`;
}
