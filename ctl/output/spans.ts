import { type Family, formatAddress } from '../../lib/address/address.ts';
import type { Spans } from '../../lib/address/spans.ts';
import type { Page } from './page.ts';
import { some } from '../../lib/words.ts';

export const spansData = (family: Family, spans: Spans) =>
  spans.map(({ first, last }) => ({
    first: formatAddress({ family, value: first }),
    last: formatAddress({ family, value: last }),
  }));

export const spansText = (spans: ReturnType<typeof spansData>, { layout }: Page): string =>
  some(
    spans.map(({ first, last }) => (first === last ? first : `${first}-${last}`)),
    layout.wide ? Infinity : 6,
  ) || 'none';
