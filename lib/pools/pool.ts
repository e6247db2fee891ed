// An AddressPool, read once into what the plugin, the operator and the command line decide from. No I/O.
import { formatAddress, type Address, type Family } from '../address/address.ts';
import { contains, formatCidr, masked, spanOf, usableSpan, type Cidr } from '../address/cidr.ts';
import { includes, intersect, subtract, touches, type Span, type Spans } from '../address/spans.ts';
import { CniError } from '../cni/error.ts';
import { asExclusion, exclusionOf, type Exclusion } from '../config/bounds.ts';
import { wholeFamily } from '../config/exclusions.ts';
import {
  asAddress,
  asBoolean,
  asCidr,
  asCount,
  asDurationMs,
  asText,
  Fields,
  invalid,
  required,
  type Field,
} from '../config/field.ts';
import { checkLimit, LIMITS } from '../config/limits.ts';
import type { Range } from '../config/network.ts';
import { parseRoutes } from '../config/routing.ts';
import type { Metadata } from '../kube/resource.ts';
import { type AddressPool, EXTERNAL_REVISION } from '../records/address-pool.ts';
import type { MirrorName } from '../records/integrations.ts';
import { readSelector, type Selector } from './selector.ts';

const MOST_RANGES = 256;

export interface PoolRange extends Range {
  /** From `start` to `end`, before anything is taken out. */
  readonly bounds: Span;
}

/** Addresses that are never given. */
export interface Reserved extends Exclusion {
  readonly description?: string;
  /** Set when someone has them in that system. */
  readonly source?: MirrorName;
  readonly url?: string;
}

/** `generation` grows with each change to the spec. `external` changes with what others hold. */
export interface Revision extends Pick<Metadata, 'name' | 'uid' | 'generation'> {
  readonly external?: string;
}

export const revisionOf = ({ name, uid, generation, annotations }: Metadata): Revision => ({
  name,
  uid,
  generation,
  external: annotations?.[EXTERNAL_REVISION],
});

export interface NamedPool extends Revision {
  /** Empty for the shared address space. */
  readonly networkName: string;
  /** What they allow is without exclusions, gateways and reserved addresses. */
  readonly ranges: readonly PoolRange[];
  readonly reserved: readonly Reserved[];
  readonly selectors: Readonly<Record<'node' | 'namespace' | 'pod', Selector>>;
  readonly quota: { readonly perNamespace?: number; readonly namespaces: ReadonlyMap<string, number> };
  /** Undefined leaves these two to the network. */
  readonly sticky?: boolean;
  readonly reuseDelayMs?: number;
  /** `spec.draining`, or the pool is being deleted. */
  readonly draining: boolean;
  readonly deleting: boolean;
}

/** A pool that passed the CRD's schema, but cannot be used. `problem` names the field and the value. */
export interface InvalidPool extends Revision {
  readonly problem: string;
}

export type ReadPool = NamedPool | InvalidPool;

export const isUsable = (pool: ReadPool | undefined): pool is NamedPool =>
  pool !== undefined && !('problem' in pool);

export function readPool(object: AddressPool): ReadPool {
  const revision = revisionOf(object.metadata);
  try {
    return { ...revision, ...parsePool(object) };
  } catch (error) {
    if (error instanceof CniError) return { ...revision, problem: error.message };
    throw error;
  }
}

/** How many of the pool's addresses the namespace may have. Undefined is no limit. */
export const quotaOf = ({ quota }: NamedPool, namespace: string): number | undefined =>
  quota.namespaces.get(namespace) ?? quota.perNamespace;

export const reservedAt = ({ reserved }: NamedPool, { family, value }: Address): Reserved | undefined =>
  reserved.find((each) => each.family === family && includes([each], value));

function parsePool({ metadata, spec, status }: AddressPool): Omit<NamedPool, keyof Revision> {
  const fields = Fields.of({ path: 'spec', value: spec ?? {} });
  const quota = Fields.of(fields.get('quota'));
  const listed = fields.items('reserved').map((item) => ({
    ...asExclusion(required(item, 'address', '10.0.0.5')),
    description: Fields.of(item).read('description', asText),
  }));
  // An integration that has been turned off cannot take its entries back, so they end with their part of the spec.
  const external = (status?.external ?? [])
    .filter(({ source }) => spec?.[source])
    .map(({ address, ...rest }) => ({
      ...asExclusion({ path: 'status.external', value: address }),
      ...rest,
    }));
  const reserved = [...listed, ...external];
  const deleting = metadata.deletionTimestamp !== undefined;
  return {
    networkName: fields.read('networkName', asText) ?? '',
    ranges: parseRanges(fields.items('ranges'), reserved),
    reserved,
    selectors: {
      node: readSelector(fields.get('nodeSelector')),
      namespace: readSelector(fields.get('namespaceSelector')),
      pod: readSelector(fields.get('podSelector')),
    },
    quota: {
      perNamespace: quota.read('perNamespace', asCount),
      namespaces: new Map(
        Fields.of(quota.get('namespaces'))
          .entries()
          .map(([namespace, field]) => [namespace, asCount(field)]),
      ),
    },
    sticky: fields.read('sticky', asBoolean),
    reuseDelayMs: fields.read('reuseDelay', asDurationMs),
    draining: deleting || fields.read('draining', asBoolean) === true,
    deleting,
  };
}

function parseRanges(items: readonly Field[], reserved: readonly Exclusion[]): PoolRange[] {
  if (items.length === 0)
    throw invalid({ path: 'spec.ranges', value: [] }, 'it is empty (add one, such as cidr: 10.0.0.0/24)');
  checkLimit('items in spec.ranges', items.length, MOST_RANGES, 'use fewer, wider ones');
  const gateways = items.flatMap((item) => Fields.of(item).read('gateway', asAddress) ?? []);
  const closed = [...reserved, ...gateways.map(exclusionOf)];
  const openIn = (family: Family) =>
    subtract(
      wholeFamily(family),
      closed.filter((each) => each.family === family),
    );
  const open = { 4: openIn(4), 6: openIn(6) };
  const ranges: PoolRange[] = [];
  let spans = 0;
  for (const item of items) {
    const range = parseRange(item, open);
    const other = ranges.findIndex(
      ({ subnet, bounds }) => subnet.family === range.subnet.family && touches([bounds], range.bounds),
    );
    if (other >= 0)
      throw invalid(
        required(item, 'cidr', ''),
        `it overlaps spec.ranges[${other}] (set start and end, or merge them)`,
      );
    spans += range.allowed.length;
    checkLimit('separate runs of addresses in spec.ranges', spans, LIMITS.spans, 'exclude whole blocks');
    ranges.push(range);
  }
  return ranges;
}

function parseRange(item: Field, open: Readonly<Record<Family, Spans>>): PoolRange {
  const fields = Fields.of(item);
  const subnet = masked(asCidr(required(item, 'cidr', '10.0.0.0/24')));
  const bounds = parseBounds(item, subnet);
  const excluded = fields.items('exclude').map((field) => {
    const exclusion = asExclusion(field);
    if (exclusion.family === subnet.family && touches([spanOf(subnet)], exclusion)) return exclusion;
    throw invalid(field, `it is outside ${formatCidr(subnet)} (expected addresses of that subnet)`);
  });
  const gateway = fields.read('gateway', (field) => {
    const address = asAddress(field);
    if (address.family === subnet.family) return address;
    throw invalid(
      field,
      `not of the family of ${formatCidr(subnet)} (expected an IPv${subnet.family} address)`,
    );
  });
  return {
    subnet,
    bounds,
    allowed: subtract(bounds, excluded).flatMap((part) => intersect(open[subnet.family], part)),
    gateway,
    // The schema has pruned every key that would be warned of.
    routes: parseRoutes(fields, () => undefined),
    nodeSelector: [],
  };
}

/** The subnet's own first and last address are never given, even as bounds. */
function parseBounds(item: Field, subnet: Cidr): Span {
  const usable = usableSpan(subnet);
  const [start = usable.first, end = usable.last] = ['start', 'end'].map((key) =>
    Fields.of(item).read(key, (field) => {
      const address = asAddress(field, `one inside ${formatCidr(subnet)}`);
      if (contains(subnet, address)) return address.value;
      throw invalid(field, `it is outside ${formatCidr(subnet)} (expected an address of that subnet)`);
    }),
  );
  const [bounds] = intersect([usable], { first: start, last: end });
  if (bounds) return bounds;
  const hosts = [usable.first, usable.last].map((value) => formatAddress({ ...subnet, value }));
  throw invalid(
    item,
    `there is no host from start to end (expected them in order, from ${hosts.join(' to ')})`,
  );
}

/** A range as a person would write it: the subnet, or its bounds if those are narrower. */
export function describeRange({ subnet, bounds }: PoolRange): string {
  const usable = usableSpan(subnet);
  if (bounds.first === usable.first && bounds.last === usable.last) return formatCidr(subnet);
  return `${formatAddress({ ...subnet, value: bounds.first })}-${formatCidr({ ...subnet, value: bounds.last })}`;
}
