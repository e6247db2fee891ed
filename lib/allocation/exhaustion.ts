import { formatAddress } from '../address/address.ts';
import { formatCidr } from '../address/cidr.ts';
import type { AddressRequest, Source } from './requests.ts';

export const noPoolGives = (wanted: string, reasons: readonly string[]): string =>
  `Could not allocate ${wanted}: ${reasons.map((reason) => `AddressPool ${reason}`).join('; ')}`;

/** Why no source has an address to give, and the way out. */
export function exhaustion({ sources, exact, passedOver = [] }: AddressRequest): string {
  const reasons = sources.flatMap(({ terms }) =>
    terms
      ? `${terms.details.addressPool} ${terms.closed ?? 'has no free address (free one, or add a range)'}`
      : [],
  );
  const wanted = exact ? formatAddress(exact) : `an IPv${sources[0].range.subnet.family} address`;
  if (reasons.length > 0) return noPoolGives(wanted, [...new Set(reasons), ...passedOver]);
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
