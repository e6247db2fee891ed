// Gives one claim its identifier and its L2VPN.
import { isDeepStrictEqual } from 'node:util';
import {
  L2VPN_CLAIMS,
  type L2VPN,
  type L2VPNClaim,
  L2VPNS,
  readinessOf,
} from '../../../lib/records/l2vpn.ts';
import { setFinalizer } from '../../runtime/finalizers.ts';
import { Refusal } from '../common/refusal.ts';
import { isChildOf, isOwnedBy, mutableFieldsOf, ownerReferenceTo, rangeOf } from './child.ts';
import { reserve } from './identifiers.ts';
import { claimRequester, standingOf } from './ownership.ts';
import type { Next, Parts } from './parts.ts';
import { deleteRecord, recordsBetween } from './records.ts';
import { report, reportFailure } from './report.ts';

const FINALIZER = 'l2vpnclaim.netbox.dev/finalizer';

export async function reconcileClaim(parts: Parts, claim: L2VPNClaim): Promise<Next> {
  const { metadata } = claim;
  if (await setFinalizer(parts.api, L2VPN_CLAIMS, metadata, FINALIZER, true)) return 'again';
  const l2vpn = await parts.api.get(L2VPNS, metadata.namespace, metadata.name);
  try {
    if (metadata.deletionTimestamp) return await finalize(parts, claim, l2vpn);
    if (l2vpn) return await follow(parts, claim, l2vpn);
    const { namespace, name } = metadata;
    const spec = await reserve(parts, claim);
    await parts.api.create(L2VPNS, {
      metadata: { namespace, name, ownerReferences: [ownerReferenceTo(claim)] },
      spec,
    });
    return 'again';
  } catch (error) {
    return reportFailure(parts, L2VPN_CLAIMS, claim, error, 'L2VPNAssigned');
  }
}

/** Hands the mutable fields down, and the L2VPN's state up. */
async function follow(parts: Parts, claim: L2VPNClaim, l2vpn: L2VPN): Promise<Next> {
  const { metadata } = l2vpn;
  if (!isChildOf(l2vpn, claim))
    throw new Refusal(
      'NameTaken',
      `The L2VPN ${metadata.name} here is not this claim's: delete it, or rename the claim`,
    );
  // Its end brings another look, which makes it again.
  if (metadata.deletionTimestamp) return 'done';
  const spec = JSON.parse(JSON.stringify({ ...l2vpn.spec, ...mutableFieldsOf(claim) })) as L2VPN['spec'];
  if (!isOwnedBy(l2vpn, claim) || !isDeepStrictEqual(spec, l2vpn.spec)) {
    const others = metadata.ownerReferences?.filter(({ controller }) => !controller) ?? [];
    const ownerReferences = [...others, ownerReferenceTo(claim)];
    await parts.api.update(L2VPNS, { metadata: { ...metadata, ownerReferences }, spec });
    return 'again';
  }
  const {
    status = 'Unknown',
    reason = 'Pending',
    message = 'Its L2VPN is being checked in NetBox',
  } = readinessOf(l2vpn) ?? {};
  const findings = {
    L2VPNAssigned: {
      status: 'True',
      reason: 'L2VPNCRCreated',
      message: `It owns the L2VPN ${metadata.name}`,
    },
    Ready: { status, reason: status === 'True' ? 'L2VPNResourceReady' : reason, message },
  } as const;
  // The identifier is shown only once its L2VPN has found that nobody else has it.
  const fields = { l2VPNName: metadata.name, ...(status === 'True' && { identifier: spec.identifier }) };
  return report(parts, L2VPN_CLAIMS, claim, findings, fields);
}

async function finalize(parts: Parts, claim: L2VPNClaim, l2vpn: L2VPN | undefined): Promise<Next> {
  const { api } = parts;
  const { finalizers = [] } = claim.metadata;
  if (!finalizers.includes(FINALIZER)) return 'done';
  const isOwned = l2vpn !== undefined && isOwnedBy(l2vpn, claim);
  // After "kubectl delete --cascade=orphan" the L2VPN lives on, and the record with it.
  const isOrphaned = l2vpn && (isOwned ? finalizers.includes('orphan') : isChildOf(l2vpn, claim));
  if (isOwned && !isOrphaned) {
    // The L2VPN goes first, since it would make the record again. Its end brings another look.
    if (l2vpn.metadata.deletionTimestamp) return 'done';
    await api.delete(L2VPNS, l2vpn.metadata);
    return 'again';
  }
  if (!isOrphaned && !claim.spec.preserveInNetbox) {
    const netbox = await parts.connect();
    const requester = claimRequester(claim, parts.cluster);
    for (const record of await recordsBetween(netbox, rangeOf(claim)))
      if (standingOf(record, requester) === 'ours') await deleteRecord(netbox, record);
  }
  await setFinalizer(api, L2VPN_CLAIMS, claim.metadata, FINALIZER, false);
  return 'again';
}
