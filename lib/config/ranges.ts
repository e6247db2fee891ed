import type { Address, Family } from '../address/address.ts';
import { contains, formatCidr, isLinkLocal } from '../address/cidr.ts';
import { includes, intersect, type Span, type Spans, subtract } from '../address/spans.ts';
import { asExclusion, type Exclusion, exclusionOf, parseBounds } from './bounds.ts';
import { warnOfStrays, wholeFamily, whyEmpty, type WrittenExclusion } from './exclusions.ts';
import { asAddress, asBoolean, describe, type Field, Fields, invalid } from './field.ts';
import { knownFields, type Warn } from './keys.ts';
import { checkLimit, LIMITS } from './limits.ts';
import type { Range } from './network.ts';
import { parseRoutes } from './routing.ts';
import { asSelector } from './selector.ts';

/** At the top level these belong to `range`, and say nothing about `ipRanges`. */
const OWN_KEYS = ['range', 'range_start', 'range_end', 'pick_addresses', 'node_selector'];

interface Entry {
  readonly range: Field;
  readonly fields: Fields;
}

/** What the top of the `ipam` block says about every range. */
interface Shared {
  readonly l3: boolean;
  readonly gateway?: Address;
  /** Top-level exclusions, then gateways. */
  readonly exclusions: readonly WrittenExclusion[];
  /** Each family's whole address space, less top-level exclusions and gateways. */
  readonly open: Readonly<Record<Family, Spans>>;
}

export const canHandOut = ({ subnet, allowed, picks }: Range, { family, value }: Address): boolean =>
  family === subnet.family && includes(allowed, value) && (picks?.includes(value) ?? true);

/** All that a range can hand out: its picks, in the order given, or else what it allows. */
export const candidateSpans = ({ allowed, picks }: Range): readonly Span[] =>
  picks?.map((value) => ({ first: value, last: value })) ?? allowed;

/** The top-level `range`, then `ipRanges`. */
export function parseRanges(ipam: Fields, warn: Warn): Range[] {
  const entries = entriesOf(ipam, warn);
  const excluded = excludedBy(ipam);
  const shared = sharedBy(entries, ipam, excluded);
  let spans = 0;
  const ranges = entries.map((entry) => {
    const range = parseEntry(entry, shared, warn);
    spans += range.allowed.length;
    checkLimit('separate runs of addresses in the ranges', spans, LIMITS.spans, 'exclude whole blocks');
    // A gateway beside a network's one range is that range's own, and may be off the subnet on purpose.
    if (ipam.get('ipRanges') && !entry.fields.get('gateway'))
      warnOfInheritedGateway(entry, range, ipam, warn);
    return range;
  });
  warnOfStrays(
    excluded,
    ranges.map(({ subnet }) => subnet),
    warn,
  );
  return ranges;
}

function warnOfInheritedGateway(entry: Entry, { subnet, gateway }: Range, ipam: Fields, warn: Warn): void {
  const field = ipam.get('gateway');
  if (!field || !gateway || contains(subnet, gateway) || isLinkLocal(gateway)) return;
  warn(
    `${describe(entry.range)} inherits ${describe(field)}, which is outside it (give each range its own gateway, in ipRanges)`,
  );
}

function entriesOf(ipam: Fields, warn: Warn): Entry[] {
  const range = ipam.get('range');
  const own = new Fields(ipam.entries().filter(([key]) => OWN_KEYS.includes(key)));
  for (const [, field] of range ? [] : own.entries()) {
    warn(`${describe(field)} is ignored: it applies to the top-level range, and there is none`);
  }
  const listed = ipam.items('ipRanges');
  checkLimit('ranges', listed.length + (range ? 1 : 0), LIMITS.ranges, 'use fewer, wider ones in ipRanges');
  const entries = listed.map((item) => {
    const fields = knownFields(Fields.of(item), 'range', warn);
    const range = fields.get('range');
    if (!range) throw invalid(item, 'it has no range (add one, such as "range": "10.0.0.0/24")');
    return { range, fields };
  });
  return range ? [{ range, fields: own }, ...entries] : entries;
}

const excludedBy = (fields: Fields): WrittenExclusion[] =>
  listed(fields, 'exclude').map((field) => ({ ...asExclusion(field), field }));

function sharedBy(entries: readonly Entry[], ipam: Fields, excluded: readonly WrittenExclusion[]): Shared {
  const gateways = [ipam, ...entries.map(({ fields }) => fields)].flatMap(
    (fields) => fields.read('gateway', (field) => ({ ...exclusionOf(asAddress(field)), field })) ?? [],
  );
  const exclusions = [...excluded, ...(ipam.read('exclude_gateway', asBoolean) === false ? [] : gateways)];
  const open = (family: Family) => without(wholeFamily(family), family, exclusions);
  return {
    l3: ipam.read('enable_l3', asBoolean) ?? false,
    gateway: ipam.read('gateway', asAddress),
    exclusions,
    open: { 4: open(4), 6: open(6) },
  };
}

function parseEntry({ range, fields }: Entry, shared: Shared, warn: Warn): Range {
  const l3 = fields.read('enable_l3', asBoolean) === true || shared.l3;
  const { subnet, span } = parseBounds(range, fields, l3, warn);
  const { family } = subnet;
  const excluded = excludedBy(fields);
  warnOfStrays(excluded, [subnet], warn);
  const allowed = without(span, family, excluded).flatMap((part) => intersect(shared.open[family], part));
  const cause = allowed.length > 0 ? undefined : whyEmpty(span, family, excluded.concat(shared.exclusions));
  if (cause) warn(`${describe(range)} has no address to hand out: ${cause}`);
  const gateway = fields.read('gateway', (field) => {
    const own = asAddress(field);
    if (own.family === family) return own;
    throw invalid(field, `not of the family of ${formatCidr(subnet)} (expected an IPv${family} address)`);
  });
  return {
    subnet,
    allowed,
    whyEmpty: cause,
    picks: parsePicks(fields, family, allowed, warn),
    gateway: gateway ?? (shared.gateway?.family === family ? shared.gateway : undefined),
    routes: parseRoutes(fields, warn),
    nodeSelector: fields.read('node_selector', asSelector) ?? [],
  };
}

function parsePicks(fields: Fields, family: Family, allowed: Spans, warn: Warn): bigint[] | undefined {
  const items = listed(fields, 'pick_addresses');
  if (items.length === 0) return undefined;
  const picks = new Set<bigint>();
  for (const item of items) {
    const address = asAddress(item);
    if (address.family === family && includes(allowed, address.value)) picks.add(address.value);
    else warn(`${describe(item)} is ignored: it is excluded or outside the range`);
  }
  return [...picks];
}

export function listed(fields: Fields, key: string): Field[] {
  const items = fields.items(key);
  checkLimit(`items in ${key}`, items.length, LIMITS.listedAddresses, 'use bounds, subnets or spans');
  return items;
}

const without = (whole: Span, family: Family, exclusions: readonly Exclusion[]): Span[] =>
  subtract(
    whole,
    exclusions.filter((exclusion) => exclusion.family === family),
  );
