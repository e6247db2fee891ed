// How full an AddressPool is, and who has its addresses.
import type { Address } from '../address/address.ts';
import { overlaps } from '../address/cidr.ts';
import { compareValues, includes, sizeOf, touches } from '../address/spans.ts';
import type { Range } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import { isUsable, type NamedPool, quotaOf, reservedAt } from '../pools/pool.ts';
import { keyOf } from '../records/names.ts';
import type { Allocation } from '../store/allocation.ts';
import type { Pool } from '../store/listing.ts';
import { namespaceOf } from '../store/owner-ref.ts';
import { type Capacity, shareTaken } from './pool-usage.ts';
import type { Records } from './snapshot.ts';

/** A pod needs an address of each family, so `total` and `free` are those of the scarcest. */
export interface AddressPoolUsage extends Capacity {
  /** What it gave, and what others have between its bounds. None is cooling. */
  readonly allocations: readonly Allocation[];
  /** What it gave. */
  readonly own: readonly Allocation[];
  /** How many of `allocations` no sandbox has now. */
  readonly held: number;
  /** Those that use some of `own`, or are named in the quota. The fullest come first. */
  readonly namespaces: readonly { readonly name: string; readonly used: number; readonly quota?: number }[];
  /** In use, although the pool would not give them now. */
  readonly outside: readonly { readonly allocation: Allocation; readonly reason: OutsideReason }[];
}

type OutsideReason = 'Reserved' | 'Excluded' | 'OutOfRange';

export const isBetweenBounds = ({ ranges }: NamedPool, { family, value }: Address): boolean =>
  ranges.some(({ subnet, bounds }) => subnet.family === family && includes([bounds], value));

export function addressPoolUsage(pool: NamedPool, stored: readonly Pool[]): AddressPoolUsage {
  const isOwn = ({ details }: Allocation): boolean => details?.addressPool === pool.name;
  const allocations = stored
    .filter(({ ref }) => ref.networkName === pool.networkName)
    .flatMap(({ ref, allocations: all }) => {
      const isNear = pool.ranges.some(({ subnet }) => overlaps(subnet, ref.subnet));
      return [
        ...all.values().filter((each) => isOwn(each) || (isNear && isBetweenBounds(pool, each.address))),
      ];
    })
    .filter(({ state, provisional }) => state !== 'cooling' && !provisional)
    .sort(({ address: a }, { address: b }) => a.family - b.family || compareValues(a.value, b.value));
  const own = allocations.filter(isOwn);
  const isOffered = ({ address }: Allocation): boolean =>
    pool.ranges.some((range) => canHandOut(range, address));
  const { offered = [], outside = [] } = Object.groupBy(allocations, (each) =>
    isOffered(each) ? 'offered' : 'outside',
  );
  return {
    ...scarcestFamily(pool, offered),
    allocations,
    own,
    held: allocations.filter(({ state }) => state !== 'attached').length,
    namespaces: namespacesOf(pool, own),
    outside: outside.map((allocation) => ({ allocation, reason: whyOutside(pool, allocation.address) })),
  };
}

const whyOutside = (pool: NamedPool, address: Address): OutsideReason =>
  reservedAt(pool, address) ? 'Reserved' : isBetweenBounds(pool, address) ? 'Excluded' : 'OutOfRange';

function scarcestFamily({ ranges }: NamedPool, taken: readonly Allocation[]): Capacity {
  const families = [...Map.groupBy(ranges, ({ subnet }) => subnet.family)].map(([family, same]) => {
    const total = sizeOf(same.flatMap(({ allowed }) => allowed));
    const values = new Set(taken.flatMap(({ address }) => (address.family === family ? address.value : [])));
    return { total, free: total - BigInt(values.size) };
  });
  families.sort((a, b) => shareTaken(b) - shareTaken(a) || compareValues(a.free, b.free));
  return families[0] ?? { total: 0n, free: 0n };
}

function namespacesOf(pool: NamedPool, own: readonly Allocation[]): AddressPoolUsage['namespaces'] {
  const byName = Map.groupBy(own, ({ owner }) => namespaceOf(owner.ref));
  return [...new Set([...byName.keys(), ...pool.quota.namespaces.keys()])]
    .map((name) => ({ name, used: byName.get(name)?.length ?? 0, quota: quotaOf(pool, name) }))
    .sort((a, b) => b.used - a.used || a.name.localeCompare(b.name));
}

/** The AddressPools and the networks with ranges of their own that could give its addresses, reserved ones included. */
export function overlappersOf(
  pool: NamedPool,
  { addressPools, definitions }: Omit<Records, 'pools' | 'reservations'>,
): string[] {
  const reaches = ({ networkName, ranges }: { networkName: string; ranges: readonly Range[] }): boolean =>
    networkName === pool.networkName &&
    ranges.some(({ subnet, allowed }) =>
      pool.ranges.some((own) => own.subnet.family === subnet.family && touches(allowed, own.bounds)),
    );
  const pools = [...(addressPools?.values() ?? [])]
    .filter(isUsable)
    .filter((each) => each.name !== pool.name && reaches(each));
  const inline = [...(definitions?.values() ?? [])].filter(({ networks }) =>
    networks.some((each) => each.pools.length === 0 && reaches(each)),
  );
  return [
    ...pools.map(({ name }) => `AddressPool ${name}`),
    ...inline.map((each) => `network ${keyOf(each)}`),
  ].sort();
}
