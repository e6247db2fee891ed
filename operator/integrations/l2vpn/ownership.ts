// Whose an L2VPN in NetBox is. No I/O.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { L2VPN, L2VPNClaim } from '../../../lib/records/l2vpn.ts';
import { keyOf, nameOf } from '../../../lib/records/names.ts';
import { markIn } from '../netbox/mark.ts';
import type { L2vpnRecord } from './records.ts';

export const HASH_FIELD = 'netboxOperatorRestorationHash';
const LONGEST_NAME = 100;

/** `fields` are the custom fields that were set, so that one which leaves the spec can be cleared. */
const MARK = z.object({ cluster: z.string(), object: z.string(), fields: z.array(z.string()) });

export type Mark = z.output<typeof MARK>;

export const markOn = ({ comments }: L2vpnRecord): Mark | undefined => markIn(comments, MARK);

/** A claim or an L2VPN, as far as that decides what is its own. A claim and its L2VPN have one `object`. */
export interface Requester {
  readonly cluster: string;
  readonly object: string;
  readonly hash?: string;
  /** What it may be called in NetBox, in the order of choice. */
  readonly names: readonly string[];
  /** The record that it has had. */
  readonly bound?: { readonly id?: number; readonly slug?: string };
}

/** As NetBox's own operator computes it, so that each restores the other's. */
export function restorationHash({ metadata: { namespace, name }, spec }: L2VPNClaim): string {
  const numbers = [spec.identifier, spec.identifierRangeStart, spec.identifierRangeEnd];
  const text = [namespace, name, spec.type, spec.tenant, ...numbers.map((each) => each ?? 0)].join('');
  return createHash('sha1').update(text).digest('hex');
}

export function claimRequester(claim: L2VPNClaim, cluster: string): Requester {
  const [{ name }, hash] = [claim.metadata, restorationHash(claim)];
  // A name is unique in all of NetBox, and a claim's only in its namespace.
  const names = [name, `${name.slice(0, LONGEST_NAME - 9)}-${hash.slice(0, 8)}`];
  return {
    cluster,
    object: keyOf(nameOf(claim)),
    hash,
    names: names.filter(({ length }) => length <= LONGEST_NAME),
  };
}

export const netBoxName = ({ metadata, spec }: L2VPN): string => (spec.name ?? metadata.name).trim();

export const l2vpnRequester = (l2vpn: L2VPN, cluster: string): Requester => ({
  cluster,
  object: keyOf(nameOf(l2vpn)),
  hash: l2vpn.spec.customFields?.[HASH_FIELD] || undefined,
  names: [netBoxName(l2vpn)],
  bound: l2vpn.status?.id === undefined ? undefined : l2vpn.status,
});

/**
 * - `restorable`: the same claim made it in another cluster, which this one may have replaced.
 * - `moved`: it was ours, and another cluster has restored it since.
 * - `mismatch`: it would be ours but for its hash.
 */
export type Standing = 'ours' | 'restorable' | 'moved' | 'mismatch' | 'foreign';

export function standingOf(
  record: L2vpnRecord,
  { cluster, object, hash, names, bound }: Requester,
): Standing {
  const mark = markOn(record);
  const isBound = bound?.id === record.id && bound.slug === record.slug;
  // The hash alone is not enough: namespace "a" with name "bc" has that of namespace "ab" with name "c".
  const isNamed = mark
    ? mark.object === object
    : isBound || (hash !== undefined && names.includes(record.name));
  if (!isNamed) return 'foreign';
  const stored = record.custom_fields[HASH_FIELD] || undefined;
  if (stored !== hash && !(isBound && stored === undefined)) return 'mismatch';
  if (!mark || mark.cluster === cluster) return 'ours';
  if (hash === undefined) return 'foreign';
  return bound ? 'moved' : 'restorable';
}

export const mayUse = (record: L2vpnRecord, requester: Requester): boolean =>
  ['ours', 'restorable'].includes(standingOf(record, requester));
