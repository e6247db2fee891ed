import { type Family, formatAddress, widthOf } from '../address/address.ts';
import { type Cidr, formatCidr, spanOf } from '../address/cidr.ts';
import { type Span, touches, union } from '../address/spans.ts';
import type { Exclusion } from './bounds.ts';
import { describe, type Field } from './field.ts';
import type { Warn } from './keys.ts';

const MOST_NAMED = 3;

/** An item of `exclude`, or a gateway, with the field that it came from. */
export interface WrittenExclusion extends Exclusion {
  readonly field: Field;
}

export const wholeFamily = (family: Family): Span => ({
  first: 0n,
  last: (1n << BigInt(widthOf(family))) - 1n,
});

/** Names what leaves nothing of `span`: the one exclusion that covers it, or else those that do so together. */
export function whyEmpty(span: Span, family: Family, exclusions: readonly WrittenExclusion[]): string {
  const inside = exclusions.filter((each) => each.family === family && touches([span], each));
  const cover = inside.find(({ first, last }) => first <= span.first && span.last <= last);
  if (cover) {
    const ends = new Set([cover.first, cover.last].map((value) => formatAddress({ family, value })));
    return `${describe(cover.field)} covers the whole range (it excludes ${[...ends].join(' to ')})`;
  }
  const named = inside.slice(0, MOST_NAMED).map(({ field }) => describe(field));
  const more = inside.length > MOST_NAMED ? ` and ${inside.length - MOST_NAMED} more` : '';
  return `${named.join(', ')}${more} together cover the whole range`;
}

/** An exclusion outside the subnets that it applies to is likely a typo, which leaves the intended address open. */
export function warnOfStrays(
  exclusions: readonly WrittenExclusion[],
  subnets: readonly Cidr[],
  warn: Warn,
): void {
  const [only, second] = subnets;
  if (!only) return;
  const spansOf = (family: Family) => union(subnets.filter((each) => each.family === family).map(spanOf));
  const spans = { 4: spansOf(4), 6: spansOf(6) };
  for (const each of exclusions) {
    // The flat file's exclusions are for all of the node's networks.
    if (each.field.file !== undefined || touches(spans[each.family], each)) continue;
    warn(`${describe(each.field)} has no effect: it is outside ${second ? 'every range' : formatCidr(only)}`);
  }
}
