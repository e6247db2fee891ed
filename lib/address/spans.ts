/** Consecutive address values of one family, both ends included. */
export interface Span {
  readonly first: bigint;
  readonly last: bigint;
}

/** A set of addresses: ascending spans that do not overlap. Its cost follows the spans, not their width. */
export type Spans = readonly Span[];

export const compareValues = (a: bigint, b: bigint): number => (a < b ? -1 : a > b ? 1 : 0);

/** `whole` without the holes, which may overlap and come in any order. */
export function subtract(whole: Span, holes: readonly Span[]): Span[] {
  const rest: Span[] = [];
  let next = whole.first;
  for (const hole of holes.toSorted((a, b) => compareValues(a.first, b.first))) {
    if (hole.first > whole.last) break;
    if (hole.first > next) rest.push({ first: next, last: hole.first - 1n });
    if (hole.last >= next) next = hole.last + 1n;
  }
  if (next <= whole.last) rest.push({ first: next, last: whole.last });
  return rest;
}

/** The addresses that are in any of the spans, which may overlap and come in any order. */
export function union(spans: readonly Span[]): Span[] {
  const whole = { first: 0n, last: 1n << 128n };
  return subtract(whole, subtract(whole, spans));
}

/** The index of the first span that ends at `value` or later. */
function firstReaching(spans: Spans, value: bigint): number {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((spans[middle]?.last ?? value) < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function intersect(spans: Spans, limit: Span): Span[] {
  return spans
    .slice(firstReaching(spans, limit.first), firstReaching(spans, limit.last) + 1)
    .map(({ first, last }) => ({
      first: first > limit.first ? first : limit.first,
      last: last < limit.last ? last : limit.last,
    }))
    .filter(({ first, last }) => first <= last);
}

/** Whether any address of `span` is in the set. */
export function touches(spans: Spans, { first, last }: Span): boolean {
  const span = spans[firstReaching(spans, first)];
  return span !== undefined && span.first <= last;
}

export const includes = (spans: Spans, value: bigint): boolean =>
  touches(spans, { first: value, last: value });

export const sizeOf = (spans: Spans): bigint =>
  spans.reduce((sum, { first, last }) => sum + last - first + 1n, 0n);
