import { type Cidr, masked, parseCidr, spanOf } from '../../../lib/address/cidr.ts';
import { subtract } from '../../../lib/address/spans.ts';
import { describeRange, type NamedPool } from '../../../lib/pools/pool.ts';
import { Refusal } from '../common/refusal.ts';

/** The prefixes in which to look for a pool's addresses. A part that they left out would be given unchecked. */
export function prefixesOf({ ranges }: NamedPool, written: readonly string[] = []): Cidr[] {
  if (written.length === 0) return ranges.map(({ subnet }) => subnet);
  const prefixes = written.map((text, index) => {
    const prefix = parseCidr(text);
    if (prefix) return masked(prefix);
    throw new Refusal('InvalidSpec', `spec.netbox.prefixes[${index}] is no prefix such as 10.0.0.0/24`);
  });
  const uncovered = ranges.find(({ subnet, bounds }) => {
    const covered = prefixes.filter(({ family }) => family === subnet.family).map(spanOf);
    return subtract(bounds, covered).length > 0;
  });
  if (!uncovered) return prefixes;
  const problem = `spec.netbox.prefixes does not cover the range ${describeRange(uncovered)}`;
  throw new Refusal('InvalidSpec', `${problem}: add its prefix`);
}
