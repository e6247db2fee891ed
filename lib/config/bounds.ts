import { type Address, type Family, formatAddress, parseAddress } from '../address/address.ts';
import { type Cidr, contains, formatCidr, masked, parseCidr, spanOf, usableSpan } from '../address/cidr.ts';
import type { Span } from '../address/spans.ts';
import { asAddress, asText, describe, type Field, type Fields, invalid } from './field.ts';
import type { Warn } from './keys.ts';

/** Addresses that are not to be handed out. */
export interface Exclusion extends Span {
  readonly family: Family;
}

interface Bound {
  readonly address: Address;
  readonly field: Field;
}

/** The subnet that `range` names, and the part of it between the bounds. */
export function parseBounds(
  range: Field,
  fields: Fields,
  l3: boolean,
  warn: Warn,
): { subnet: Cidr; span: Span } {
  const { subnet, inline } = parseRange(range);
  const [start, end] = ['range_start', 'range_end'].map((key, index): Bound | undefined => {
    const own = fields.read(key, (field) => ({
      field,
      address: asAddress(field, `one inside ${formatCidr(subnet)}`),
    }));
    const address = inline?.[index];
    if (!address) return own;
    if (own && own.address.value !== address.value) {
      warn(`${describe(own.field)} is ignored: ${describe(range)} has its own bounds`);
    }
    return { field: range, address };
  });

  const usable = l3 ? spanOf(subnet) : usableSpan(subnet);
  refuseHostless(subnet, usable, start, end);
  const settle = (bound: Bound | undefined, lowest: bigint, edge: keyof Span): bigint => {
    // The subnet's own first or last address is a common way to write "no bound".
    if (!bound || (contains(subnet, bound.address) && bound.address.value === spanOf(subnet)[edge])) {
      return usable[edge];
    }
    const { family, value } = bound.address;
    if (family === subnet.family && lowest <= value && value <= usable.last) return value;
    const expected = [lowest, usable.last].map((limit) => formatAddress({ ...subnet, value: limit }));
    const which = edge === 'first' ? 'start' : 'end';
    warn(
      `${describe(bound.field)} is ignored as the ${which} of the range: expected ${expected.join(' to ')}`,
    );
    return usable[edge];
  };
  const first = settle(start, usable.first, 'first');
  return { subnet, span: { first, last: settle(end, first, 'last') } };
}

/** A start at the subnet's last address, or an end at its first, leaves no host. Ignoring it would open them all. */
function refuseHostless(subnet: Cidr, usable: Span, start?: Bound, end?: Bound): void {
  const [from, to] = [start, end].map((bound) =>
    bound && contains(subnet, bound.address) ? bound : undefined,
  );
  const tooHigh = from && from.address.value > usable.last;
  // An end below a written start is ignored, here as anywhere in the subnet.
  const tooLow = to && to.address.value < usable.first && (!from || from.address.value < usable.first);
  const culprit = tooHigh ? from : tooLow ? to : undefined;
  if (!culprit) return;
  const hosts = [usable.first, usable.last].map((value) => formatAddress({ ...subnet, value }));
  throw invalid(
    culprit.field,
    `the bounds hold no host of ${formatCidr(subnet)} (expected ${hosts.join(' to ')}, or "enable_l3": true)`,
  );
}

/** `A/len`, or `A-B/len`. */
function parseRange(field: Field): { subnet: Cidr; inline?: [Address, Address] } {
  const parts = asText(field).split('-');
  const cidr = parseCidr(parts.at(-1) ?? '');
  const start = parts.length === 2 ? parseAddress(parts[0] ?? '') : undefined;
  if (!cidr || (parts.length > 1 && !start)) {
    throw invalid(field, 'not a range (expected a subnet such as 10.0.0.0/24, or 10.0.0.5-10.0.0.9/24)');
  }
  const subnet = masked(cidr);
  if (!start) return { subnet };
  if (!contains(subnet, start)) {
    throw invalid(field, `it starts outside ${formatCidr(subnet)} (put both ends in one subnet)`);
  }
  return { subnet, inline: [start, cidr] };
}

export const exclusionOf = ({ family, value }: Address): Exclusion => ({ family, first: value, last: value });

/** A subnet, one address, or `A-B` with or without the prefix length that `range` would have. */
export function asExclusion(field: Field): Exclusion {
  const text = asText(field);
  const block = parseCidr(text);
  if (block) return { family: block.family, ...spanOf(block) };
  const [from = '', to = from, ...extra] = text.split('-');
  const [first, last] = [parseAddress(from), parseAddress(to) ?? parseCidr(to)];
  if (!first || !last || extra.length > 0) {
    throw invalid(
      field,
      'not an address, a subnet or a span (expected 10.0.0.5, 10.0.0.8/30 or 10.0.0.5-10.0.0.9)',
    );
  }
  if (first.family !== last.family) throw invalid(field, 'it mixes IPv4 and IPv6 (use one family)');
  if (first.value > last.value)
    throw invalid(field, 'it ends before it starts (put the lower address first)');
  return { family: first.family, first: first.value, last: last.value };
}
