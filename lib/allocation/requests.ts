import { type Address, formatAddress } from '../address/address.ts';
import type { Cidr } from '../address/cidr.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network, Range } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import type { PoolRef } from '../store/pool.ts';

/** A range as this node may use it, and the pool that records it. */
export interface Source {
  readonly range: Range;
  readonly pool: PoolRef;
  /** Set when the range is an AddressPool's. */
  readonly terms?: Terms;
}

export interface Terms {
  /** Stored with each address, in place of what the network says. */
  readonly details: PoolDetails;
  /** How many of the pool's addresses the requester's namespace may have. */
  readonly quota?: number;
  /** Why it gives only what the requester has already, as a clause about the pool. */
  readonly closed?: string;
}

export interface PoolDetails {
  readonly addressPool: string;
  readonly sticky?: boolean;
  readonly reuseDelayMs?: number;
}

/** One address that an attachment needs, from the first source that has room. */
export interface AddressRequest {
  readonly sources: readonly [Source, ...Source[]];
  /** This address or none. */
  readonly exact?: Address;
  /** For a refusal: why the network's other AddressPools are not among the sources. */
  readonly passedOver?: readonly string[];
}

/** An address whose records are stored, with the prefix length that its result carries. */
export interface AllocatedAddress {
  readonly address: Cidr;
  readonly source: Source;
}

/** What an attachment needs, in the order of its result. A requested address replaces its range's dynamic one. */
export function planRequests(
  sources: readonly Source[],
  selection: Network['rangeSelection'],
  requested: readonly Address[] = [],
): AddressRequest[] {
  const groups = Map.groupBy(sources, (source, index) =>
    selection === 'all' ? index : source.range.subnet.family,
  );
  const slots = [...groups.values()].map((group) => ({ group, exact: new Array<AddressRequest>() }));
  for (const address of requested) {
    const fits = slots.flatMap((slot) => {
      const able = slot.group.filter(({ range }) => canHandOut(range, address));
      const source = able.find(({ terms }) => !terms?.closed) ?? able[0];
      return source ? [{ slot, source }] : [];
    });
    const fit = fits.find(({ slot }) => slot.exact.length === 0) ?? fits[0];
    if (!fit) {
      const problem = `cannot give the requested address ${formatAddress(address)}: no range offers it on this node`;
      throw new CniError(
        Code.invalidConfig,
        `${problem} (see its bounds, exclusions, node_selector and node slice)`,
      );
    }
    fit.slot.exact.push({ sources: [fit.source], exact: address });
  }
  return slots.flatMap(({ group: [first, ...others], exact }): AddressRequest[] =>
    exact.length > 0 || !first ? exact : [{ sources: [first, ...others] }],
  );
}
