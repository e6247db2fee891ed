import { type Address, formatAddress } from '../address/address.ts';
import type { Attachment } from '../cni/call.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import type { Api } from '../kube/api.ts';
import type { KubeObject } from '../kube/resource.ts';
import { type IPAMClaim, isRetained } from '../records/claim.ts';
import { holdId, holdOf, isHold } from '../records/hold.ts';
import { ownerOf, podrefFor, podrefOf } from '../records/owner.ts';
import { hasUid, inStatefulSet, preferredAddress } from '../records/pod.ts';
import type { Entry, Holder } from '../records/pool.ts';
import { selectedClaim } from './claim-selection.ts';
import { awaitClaim } from './claims.ts';
import { readPodMetadata } from './pods.ts';

/** Who an ADD allocates for: the sandbox, or the claim that its pod names. */
export interface Tenant {
  readonly attachment: Attachment;
  /** What its entries say. */
  readonly holder: Holder;
  /** The metadata of the caller's pod, if it could be read. */
  readonly pod?: KubeObject;
  readonly claim?: IPAMClaim;
  readonly inStatefulSet: boolean;
  /** Its addresses are kept when the sandbox goes. */
  readonly sticky: boolean;
  /** The network is sticky and the pod cannot be seen, so this may be the late ADD of a StatefulSet's deleted pod. */
  readonly unseen: boolean;
  /** Set when we may not read the pod, which may then have a claim on the network of this name. */
  readonly mayClaimOn?: string;
  readonly preferred?: Address;
}

export async function identifyTenant(api: Api, network: Network, attachment: Attachment): Promise<Tenant> {
  const { containerId, ifName, pod: identity } = attachment;
  const holder = { id: containerId, podref: podrefFor(attachment), ifname: ifName };
  const plain = { attachment, holder, inStatefulSet: false, sticky: false, unseen: false };
  const pod = await readPodMetadata(api, identity);
  if (pod === 'forbidden') return { ...plain, unseen: network.sticky, mayClaimOn: network.name };
  if (!pod || !identity) return { ...plain, unseen: network.sticky };

  const claimName = await selectedClaim(api, network, pod, ifName);
  const sticky = network.sticky && inStatefulSet(pod);
  if (identity.uid && !hasUid(pod, identity.uid)) {
    if (!sticky && !claimName) return plain;
    throw new CniError(
      Code.tryLater,
      `pod ${holder.podref} has been replaced: its UID is no longer ${identity.uid}`,
    );
  }
  const preferred = preferredAddress(pod);
  if (!claimName) return { ...plain, pod, sticky, inStatefulSet: inStatefulSet(pod), preferred };

  const claim = await awaitClaim(api, network, identity.namespace, claimName);
  const id = holdId({ kind: 'claim', network: network.name, retain: isRetained(claim), containerId });
  const podref = podrefOf({ kind: 'ipamclaim', namespace: identity.namespace, name: claimName });
  return { ...plain, pod, holder: { id, podref }, claim, preferred };
}

/**
 * `related` may be the tenant's, but only a closer look can tell: another sandbox of the same pod name and interface,
 * or an entry that names no interface. Throws for a claim's entry that only the unreadable pod could tell about.
 */
export function relationOf(
  { holder, claim, inStatefulSet, unseen, mayClaimOn }: Tenant,
  entry: Holder,
): 'own' | 'related' | 'other' {
  if (mayClaimOn !== undefined && claimNetwork(entry) === mayClaimOn) assertOtherNamespace(holder, entry);
  if (claim) {
    // An entry that was restored from a claim that names no network has none either.
    const network = claimNetwork(entry);
    return entry.podref === holder.podref && (network === '' || network === claimNetwork(holder))
      ? 'own'
      : 'other';
  }
  if (entry.ifname !== undefined && entry.ifname !== holder.ifname) return 'other';
  if (entry.id === holder.id) return entry.ifname === undefined ? 'related' : 'own';
  if (entry.podref !== holder.podref) return 'other';
  return !isHold(entry.id) || ((inStatefulSet || unseen) && holdOf(entry.id)?.kind === 'sticky')
    ? 'related'
    : 'other';
}

/** A pod that is gone must neither make its sticky address a plain one, nor leave a second for its successor to take. */
export const goneError = ({ podref, address }: Entry): CniError =>
  new CniError(
    Code.tryLater,
    `pod ${podref} cannot be found, so its sticky address ${formatAddress(address)} is kept for the next pod of that name`,
  );

function assertOtherNamespace(pod: Holder, claim: Holder): void {
  if (ownerOf(pod.podref)?.namespace !== ownerOf(claim.podref)?.namespace) return;
  const problem = `may not read pod ${pod.podref} (HTTP 403), so cannot tell whether it uses one of this network's IPAMClaims`;
  throw new CniError(Code.tryLater, `${problem}: grant this account get on pods (RBAC)`);
}

function claimNetwork({ id }: Holder): string | undefined {
  const hold = holdOf(id);
  return hold?.kind === 'claim' ? hold.network : undefined;
}
