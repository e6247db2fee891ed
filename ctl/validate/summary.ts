import { formatAddress } from '../../lib/address/address.ts';
import { type Cidr, formatCidr, masked, spanOf } from '../../lib/address/cidr.ts';
import { sizeOf } from '../../lib/address/spans.ts';
import { narrowToSlice } from '../../lib/allocation/slice.ts';
import { Slicing } from '../../lib/allocation/slicing.ts';
import type { Network, Range } from '../../lib/config/network.ts';
import { candidateSpans } from '../../lib/config/ranges.ts';
import { poolName } from '../../lib/records/names.ts';
import { spansData } from '../output/spans.ts';

export type RangeSummary = ReturnType<typeof summarise>;

/** What a range can hand out, once bounds, exclusions, gateways and slices have had their say. */
export function summarise({ networkName, slice }: Pick<Network, 'networkName' | 'slice'>, range: Range) {
  const { subnet, gateway } = range;
  const spans = candidateSpans(range);
  return {
    range: formatCidr(subnet),
    pool: slice ? undefined : poolName(networkName, subnet),
    slices: slice && { prefix: slice.prefix, count: new Slicing(range, slice.prefix).total },
    gateway: gateway && formatAddress(gateway),
    capacity: slice ? slicedSize({ ...range, allowed: spans }, slice.prefix) : sizeOf(spans),
    offers: spansData(subnet.family, spans),
  };
}

/** Each slice withholds its own ends. There may be 2^64 slices, so those that a span covers whole are multiplied. */
function slicedSize(range: Range, prefix: number): bigint {
  const sliceAt = (value: bigint): Cidr => masked({ family: range.subnet.family, value, prefix });
  return range.allowed.reduce((sum, span) => {
    const sizeIn = (slice: Cidr) => sizeOf(narrowToSlice({ ...range, allowed: [span] }, slice).allowed);
    const [first, last] = [sliceAt(span.first), sliceAt(span.last)];
    if (first.value === last.value) return sum + sizeIn(first);
    const width = sizeOf([spanOf(first)]);
    const between = (last.value - first.value) / width - 1n;
    return sum + sizeIn(first) + sizeIn(last) + between * sizeIn(sliceAt(first.value + width));
  }, 0n);
}
