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

export function intersect(spans: Spans, limit: Span): Span[] {
  return spans
    .map(({ first, last }) => ({
      first: first > limit.first ? first : limit.first,
      last: last < limit.last ? last : limit.last,
    }))
    .filter(({ first, last }) => first <= last);
}

export function includes(spans: Spans, value: bigint): boolean {
  let [low, high] = [0, spans.length - 1];
  while (low <= high) {
    const middle = (low + high) >> 1;
    const span = spans[middle];
    if (!span || value < span.first) high = middle - 1;
    else if (value > span.last) low = middle + 1;
    else return true;
  }
  return false;
}

export const sizeOf = (spans: Spans): bigint =>
  spans.reduce((sum, { first, last }) => sum + last - first + 1n, 0n);
