import { widthOf } from '../../../../lib/address/address.ts';
import { type Cidr, spanOf, usableSpan } from '../../../../lib/address/cidr.ts';
import type { PoolRange } from '../../../../lib/pools/pool.ts';

/** The fewest CIDRs that hold the range and no other host. A wider one would let a node pose as its neighbours. */
export function blocksOf({ subnet, bounds }: Pick<PoolRange, 'subnet' | 'bounds'>): Cidr[] {
  const [whole, usable] = [spanOf(subnet), usableSpan(subnet)];
  const first = bounds.first === usable.first ? whole.first : bounds.first;
  const last = bounds.last === usable.last ? whole.last : bounds.last;

  function within(block: Cidr): Cidr[] {
    const span = spanOf(block);
    if (span.last < first || span.first > last) return [];
    if (span.first >= first && span.last <= last) return [block];
    const prefix = block.prefix + 1;
    const half = 1n << BigInt(widthOf(block.family) - prefix);
    return [span.first, span.first + half].flatMap((value) =>
      within({ family: block.family, value, prefix }),
    );
  }

  return within(subnet);
}
