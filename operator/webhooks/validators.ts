import { isDeepStrictEqual } from 'node:util';
import { sameAddress } from '../../lib/address/address.ts';
import { parseCidr } from '../../lib/address/cidr.ts';
import { quote } from '../../lib/cni/error.ts';
import { readSliceSize } from '../../lib/config/parse.ts';
import type { KubeObject, Metadata, Resource } from '../../lib/kube/resource.ts';
import { DEFINITIONS, networksOf } from '../../lib/records/definition.ts';
import { IP_POOLS, type IPPool, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { ownerOf } from '../../lib/records/owner.ts';
import { readPool } from '../../lib/records/pool.ts';
import { factsOf } from '../../lib/records/reservation.ts';
import { describeSlicing, SLICE_POOL_ANNOTATIONS } from '../../lib/records/slice-pool.ts';

/** Any error denies the write. */
interface Validation {
  readonly errors?: readonly string[];
  readonly warnings?: readonly string[];
}

/**
 * `label` is the `resource` of its metrics, and `old` is set for an update. The API server has checked the schema.
 * Only what a write changes is judged: an old fault must not block a release.
 */
const validator = <T extends KubeObject>(
  { apiVersion, kind }: Resource<T>,
  label: string,
  validate: (object: T, old: T | undefined) => Validation,
) => ({
  path: `/validate-${apiVersion.replace(/[./]/g, '-')}-${kind.toLowerCase()}`,
  label,
  validate: (object: object, old: object | undefined) => validate(object as T, old as T | undefined),
});

export type Validator = ReturnType<typeof validator>;

const deny = (error: string): Validation => ({ errors: [error] });

const notARange = (text = ''): Validation =>
  deny(`invalid spec.range ${quote(text)}: not a CIDR (expected one such as "10.0.0.0/24")`);

const podrefErrors = (field: string, podref: string): string[] =>
  ownerOf(podref) ? [] : [`invalid ${field} ${quote(podref)} (expected "namespace/name")`];

const pools = validator(IP_POOLS, 'ippool', ({ metadata, spec }, old) => {
  const range = parseCidr(spec?.range ?? '');
  if (!spec || !range) return old && old.spec?.range === spec?.range ? {} : notARange(spec?.range);
  const oldRange = parseCidr(old?.spec?.range ?? '');
  if (oldRange && !(sameAddress(oldRange, range) && oldRange.prefix === range.prefix)) {
    return deny('spec.range is immutable: the keys count from it (for another range, edit the network)');
  }
  return validateEntries(metadata, spec, old);
});

function validateEntries(
  metadata: Metadata,
  spec: NonNullable<IPPool['spec']>,
  old: IPPool | undefined,
): Validation {
  const before = new Map(Object.entries(old?.spec?.allocations ?? {}));
  const entries = Object.entries(spec.allocations);
  const added = entries.filter(([key]) => !before.has(key));
  const renamed = entries.filter(
    ([key, { podref }]) => !before.has(key) || before.get(key)?.podref !== podref,
  );
  const field = (key: string): string => `spec.allocations[${quote(key)}]`;
  return {
    errors: [
      ...added
        .filter(([key]) => !/^\+?\d+$/.test(key))
        .map(([key]) => `invalid ${field(key)}: the key is not an offset (expected a non-negative integer)`),
      ...renamed.flatMap(([key, { podref }]) => (podref ? podrefErrors(`${field(key)}.podref`, podref) : [])),
    ],
    warnings: [
      ...renamed.filter(([, { podref }]) => !podref).map(([key]) => `${field(key)} has an empty podref`),
      ...(readPool({ metadata, spec: { ...spec, allocations: Object.fromEntries(added) } })?.problems ?? []),
    ],
  };
}

const slicePools = validator(NODE_SLICE_POOLS, 'nodeslicepool', ({ metadata, spec }, old) => {
  if (old && isDeepStrictEqual(old.spec, spec)) return {};
  const range = parseCidr(spec?.range ?? '');
  if (!spec || !range) return notARange(spec?.range);
  const size = readSliceSize(spec.sliceSize, range);
  if ('problem' in size) return deny(`invalid spec.sliceSize ${quote(spec.sliceSize)}: ${size.problem}`);
  if (!old || metadata.annotations?.[SLICE_POOL_ANNOTATIONS.definedAs] === describeSlicing(spec)) return {};
  return deny('spec.range and spec.sliceSize are immutable (edit the NetworkAttachmentDefinition)');
});

const reservations = validator(RESERVATIONS, 'overlappingrange', (object, old) => {
  const { podref = '' } = object.spec;
  if (!old) return { errors: podrefErrors('spec.podref', podref) };
  if (isDeepStrictEqual(old.spec, object.spec)) return {};
  // A takeover or a hold stamps the reservation anew. An edit by hand would part it from its pool entry.
  const [now, before] = [factsOf(object), factsOf(old)];
  if (
    now.writtenAtMs === undefined ||
    (now.writtenAtMs === before.writtenAtMs && now.writer === before.writer)
  ) {
    return deny('the spec of a reservation is immutable (release the address with whereaboutsctl)');
  }
  return podref === (old.spec.podref ?? '') ? {} : { errors: podrefErrors('spec.podref', podref) };
});

/** Never an error: a node's flat file may supply what seems to be missing. */
const definitions = validator(DEFINITIONS, 'networkattachmentdefinition', (definition) => ({
  warnings: networksOf(definition)
    .flatMap((each) =>
      'error' in each ? [`pods will get no address: ${each.error.message}`] : each.network.warnings,
    )
    .map((warning) => `whereabouts: ${warning}`),
}));

export const VALIDATORS = [pools, slicePools, reservations, definitions];
