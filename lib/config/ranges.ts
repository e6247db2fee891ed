import { type Address, type Family, widthOf } from '../address/address.ts';
import { formatCidr } from '../address/cidr.ts';
import { includes, intersect, type Span, type Spans, subtract } from '../address/spans.ts';
import { asExclusion, type Exclusion, exclusionOf, parseBounds } from './bounds.ts';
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
  const shared = sharedBy(entries, ipam);
  let spans = 0;
  return entries.map((entry) => {
    const range = parseEntry(entry, shared, warn);
    spans += range.allowed.length;
    checkLimit('separate runs of addresses in the ranges', spans, LIMITS.spans, 'exclude whole blocks');
    return range;
  });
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

function sharedBy(entries: readonly Entry[], ipam: Fields): Shared {
  const gateway = ipam.read('gateway', asAddress);
  const gateways = [gateway, ...entries.map(({ fields }) => fields.read('gateway', asAddress))];
  const withheld = ipam.read('exclude_gateway', asBoolean) === false ? [] : gateways;
  const exclusions = [
    ...listed(ipam, 'exclude').map(asExclusion),
    ...withheld.filter((address) => address !== undefined).map(exclusionOf),
  ];
  const open = (family: Family) =>
    without({ first: 0n, last: (1n << BigInt(widthOf(family))) - 1n }, family, exclusions);
  return { l3: ipam.read('enable_l3', asBoolean) ?? false, gateway, open: { 4: open(4), 6: open(6) } };
}

function parseEntry({ range, fields }: Entry, shared: Shared, warn: Warn): Range {
  const l3 = fields.read('enable_l3', asBoolean) === true || shared.l3;
  const { subnet, span } = parseBounds(range, fields, l3, warn);
  const { family } = subnet;
  const allowed = without(span, family, listed(fields, 'exclude').map(asExclusion)).flatMap((part) =>
    intersect(shared.open[family], part),
  );
  if (allowed.length === 0) warn(`${describe(range)} has no address to hand out: all are excluded`);
  const gateway = fields.read('gateway', (field) => {
    const own = asAddress(field);
    if (own.family === family) return own;
    throw invalid(field, `not of the family of ${formatCidr(subnet)} (expected an IPv${family} address)`);
  });
  return {
    subnet,
    allowed,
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
