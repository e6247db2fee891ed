// A network has ranges of its own, or the names of AddressPools.
import { isLegalName } from '../records/names.ts';
import { asList, asText, describe, type Field, Fields, invalid } from './field.ts';
import { checkLimit, LIMITS } from './limits.ts';

/** What the AddressPools say in their place. */
export const KEYS_OF_RANGES = [
  ...['range', 'ipranges', 'range_start', 'range_end', 'exclude', 'pick_addresses', 'enable_l3'],
  ...['gateway', 'exclude_gateway', 'node_selector', 'node_slice_size', 'network_name'],
];

/** A network with pools has these values, and no other. */
export const FIXED_BY_POOLS: Readonly<Record<string, string | boolean>> = {
  layout: 'address',
  range_selection: 'first-available',
  enable_overlapping_ranges: true,
};

const without = (fields: Fields, keys: readonly string[]): Fields =>
  new Fields(fields.entries().filter(([key]) => !keys.includes(key)));

/** The network's choice between the two goes before the flat file's. */
export function choosePools(
  inline: Fields,
  defaults: Fields,
): { pools: string[]; inline: Fields; defaults: Fields } {
  const hasRanges = inline.get('range') !== undefined || inline.items('ipRanges').length > 0;
  const field = inline.get('pools') ?? (hasRanges ? undefined : defaults.get('pools'));
  if (!field) return { pools: [], inline, defaults };
  const pools = asPoolNames(field);
  for (const [key, other] of inline.entries()) {
    const fixed = Object.hasOwn(FIXED_BY_POOLS, key) ? String(FIXED_BY_POOLS[key]) : undefined;
    if (KEYS_OF_RANGES.includes(key))
      throw invalid(
        other,
        `it cannot stand beside ${describe(field)} (remove it: the AddressPools have the ranges)`,
      );
    if (fixed !== undefined && String(other.value).trim().toLowerCase() !== fixed)
      throw invalid(other, `with ${describe(field)} it is always ${fixed} (remove it)`);
  }
  const implied = Fields.of({ path: '', value: FIXED_BY_POOLS });
  return { pools, inline: implied.over(inline), defaults: without(defaults, KEYS_OF_RANGES) };
}

function asPoolNames(field: Field): string[] {
  const items = asList(field);
  if (items.length === 0) throw invalid(field, 'it is empty (name an AddressPool, or remove it)');
  checkLimit('items in pools', items.length, LIMITS.pools, 'give one pool several ranges');
  const names = items.map((item) => {
    if (isLegalName(asText(item))) return asText(item);
    throw invalid(item, 'not the name of an AddressPool (expected lower-case letters, digits, "-" and ".")');
  });
  return [...new Set(names)];
}
