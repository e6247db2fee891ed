// Which edits of the stored objects the webhook admits.

import { isDeepStrictEqual } from 'node:util';
import { sameAddress } from '../address/address.ts';
import { parseCidr } from '../address/cidr.ts';
import { quote } from '../cni/error.ts';
import type { Metadata } from '../kube/resource.ts';
import type { IPPool, OverlappingRangeIPReservation } from '../records/kinds.ts';
import { readPool } from './format/ippool.ts';
import { factsOf } from './format/reservation.ts';
import { parseOwnerRef } from './owner-ref.ts';
/** Any error denies the write. */
export interface Validation {
  readonly errors?: readonly string[];
  readonly warnings?: readonly string[];
}

export const deny = (error: string): Validation => ({ errors: [error] });

export const notARange = (text = ''): Validation =>
  deny(`invalid spec.range ${quote(text)}: not a CIDR (expected one such as "10.0.0.0/24")`);

const podrefErrors = (field: string, podref: string): string[] =>
  parseOwnerRef(podref) ? [] : [`invalid ${field} ${quote(podref)} (expected "namespace/name")`];

export function validatePool({ metadata, spec }: IPPool, old: IPPool | undefined): Validation {
  const range = parseCidr(spec?.range ?? '');
  if (!spec || !range) return old && old.spec?.range === spec?.range ? {} : notARange(spec?.range);
  const oldRange = parseCidr(old?.spec?.range ?? '');
  if (oldRange && !(sameAddress(oldRange, range) && oldRange.prefix === range.prefix)) {
    return deny('spec.range is immutable: the keys count from it (for another range, edit the network)');
  }
  return validateEntries(metadata, spec, old);
}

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

export function validateReservation(
  object: OverlappingRangeIPReservation,
  old: OverlappingRangeIPReservation | undefined,
): Validation {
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
}
