// The L2VPN that a claim owns. No I/O.
import { L2VPN_CLAIMS, type L2VPN, type L2VPNClaim, type MutableFields } from '../../../lib/records/l2vpn.ts';
import type { Spec } from './fields.ts';
import { HASH_FIELD, restorationHash } from './ownership.ts';
import type { Bounds } from './records.ts';

/** What the claim's spec allows. */
export const rangeOf = ({ spec }: L2VPNClaim): Bounds => ({
  first: spec.identifier ?? spec.identifierRangeStart ?? 0,
  last: spec.identifier ?? spec.identifierRangeEnd ?? 0,
});

/** A claim that has shown an identifier never takes another. */
export function boundsOf(claim: L2VPNClaim): Bounds {
  const shown = claim.status?.identifier;
  return shown === undefined ? rangeOf(claim) : { first: shown, last: shown };
}

export function mutableFieldsOf(claim: L2VPNClaim): MutableFields {
  const { description, comments, customFields, preserveInNetbox } = claim.spec;
  const hash = { [HASH_FIELD]: restorationHash(claim) };
  return { description, comments, customFields: { ...customFields, ...hash }, preserveInNetbox };
}

export function specFor(claim: L2VPNClaim, identifier: number, name: string): Spec {
  const { type, tenant } = claim.spec;
  return { name, type, identifier, tenant, ...mutableFieldsOf(claim) };
}

export function ownerReferenceTo({ metadata: { name, uid = '' } }: L2VPNClaim) {
  const { apiVersion, kind } = L2VPN_CLAIMS;
  return { apiVersion, kind, name, uid, controller: true };
}

export const isOwnedBy = ({ metadata }: L2VPN, claim: L2VPNClaim): boolean =>
  metadata.ownerReferences?.some(({ uid }) => uid === claim.metadata.uid) === true;

/** For the L2VPN with the claim's name. One from a backup, or from an earlier life of the claim, has another owner. */
export function isChildOf(l2vpn: L2VPN, claim: L2VPNClaim): boolean {
  const { identifier, type, tenant = '', customFields } = l2vpn.spec;
  const { first, last } = boundsOf(claim);
  const fits =
    first <= identifier &&
    identifier <= last &&
    type === claim.spec.type &&
    tenant === (claim.spec.tenant ?? '');
  return fits && (isOwnedBy(l2vpn, claim) || customFields?.[HASH_FIELD] === restorationHash(claim));
}
