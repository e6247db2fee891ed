import { isDeepStrictEqual } from 'node:util';
import { parseCidr } from '../../lib/address/cidr.ts';
import { quote } from '../../lib/cni/error.ts';
import { readSliceSize } from '../../lib/config/parse.ts';
import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { isUsable, readPool } from '../../lib/pools/pool.ts';
import { ADDRESS_POOLS } from '../../lib/records/address-pool.ts';
import { DEFINITIONS, networksOf } from '../../lib/records/definition.ts';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { describeSlicing, SLICE_POOL_ANNOTATIONS } from '../../lib/records/slice-pool.ts';
import {
  deny,
  notARange,
  validatePool,
  validateReservation,
  type Validation,
} from '../../lib/store/validation.ts';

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

const pools = validator(IP_POOLS, 'ippool', validatePool);
const reservations = validator(RESERVATIONS, 'overlappingrange', validateReservation);

const slicePools = validator(NODE_SLICE_POOLS, 'nodeslicepool', ({ metadata, spec }, old) => {
  if (old && isDeepStrictEqual(old.spec, spec)) return {};
  const range = parseCidr(spec?.range ?? '');
  if (!spec || !range) return notARange(spec?.range);
  const size = readSliceSize(spec.sliceSize, range);
  if ('problem' in size) return deny(`invalid spec.sliceSize ${quote(spec.sliceSize)}: ${size.problem}`);
  if (!old || metadata.annotations?.[SLICE_POOL_ANNOTATIONS.definedAs] === describeSlicing(spec)) return {};
  return deny('spec.range and spec.sliceSize are immutable (edit the NetworkAttachmentDefinition)');
});

const addressPools = validator(ADDRESS_POOLS, 'addresspool', (object, old) => {
  const pool = readPool(object);
  return isUsable(pool) || isDeepStrictEqual(old?.spec, object.spec) ? {} : deny(pool.problem);
});

/** Never an error: a node's flat file may supply what seems to be missing. */
const definitions = validator(DEFINITIONS, 'networkattachmentdefinition', (definition) => ({
  warnings: networksOf(definition)
    .flatMap((each) =>
      'error' in each ? [`pods will get no address: ${each.error.message}`] : each.network.warnings,
    )
    .map((warning) => `whereabouts: ${warning}`),
}));

export const VALIDATORS = [pools, slicePools, reservations, addressPools, definitions];
