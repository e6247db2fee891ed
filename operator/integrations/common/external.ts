// What others hold of an AddressPool's addresses, as its status keeps it.
import { formatAddress } from '../../../lib/address/address.ts';
import { compareValues, touches, union } from '../../../lib/address/spans.ts';
import type { Exclusion } from '../../../lib/config/bounds.ts';
import { escapeText } from '../../../lib/escape.ts';
import type { NamedPool } from '../../../lib/pools/pool.ts';
import type { ExternalEntry } from '../../../lib/records/address-pool.ts';
import { type MirrorName, MIRRORS } from '../../../lib/records/integrations.ts';
import { Refusal } from './refusal.ts';

/** These keep the pool well within what etcd stores. */
const MOST_DESCRIBED = 1000;
const MOST_RUNS = 8000;
const LONGEST_DESCRIPTION = 120;
const LONGEST_URL = 200;

export interface ExternalHolder extends Exclusion {
  readonly description?: string;
  readonly url?: string;
}

const formatSpan = ({ family, first, last }: Exclusion): string =>
  [...new Set([first, last])].map((value) => formatAddress({ family, value })).join('-');

/** The same holders in any order give the same entries. Past a thousand, only their addresses are kept. */
export function externalEntries(
  source: MirrorName,
  { ranges }: NamedPool,
  holders: readonly ExternalHolder[],
): ExternalEntry[] {
  const inside = holders
    .filter((each) =>
      ranges.some(({ subnet, bounds }) => subnet.family === each.family && touches([bounds], each)),
    )
    .sort(
      (a, b) =>
        a.family - b.family ||
        compareValues(a.first, b.first) ||
        compareValues(a.last, b.last) ||
        `${a.url} ${a.description}`.localeCompare(`${b.url} ${b.description}`),
    );
  const described = inside.slice(0, MOST_DESCRIBED).map(({ description, url, ...span }) => ({
    source,
    address: formatSpan(span),
    ...(description && { description: escapeText(description).slice(0, LONGEST_DESCRIPTION).toWellFormed() }),
    ...(url && url.length <= LONGEST_URL && { url }),
  }));
  const runs = [...Map.groupBy(inside.slice(MOST_DESCRIBED), ({ family }) => family)].flatMap(
    ([family, same]) => union(same).map((span) => ({ source, address: formatSpan({ ...span, family }) })),
  );
  if (runs.length <= MOST_RUNS) return [...described, ...runs];
  throw new Refusal(
    'TooManyTaken',
    `Others have more than ${MOST_DESCRIBED + MOST_RUNS} separate runs of the pool's addresses in ${MIRRORS[source]}: narrow its ranges`,
  );
}
