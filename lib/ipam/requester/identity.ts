import type { Attachment } from '../../cni/call.ts';
import { CniError, Code } from '../../cni/error.ts';
import type { Network } from '../../config/network.ts';
import type { Api } from '../../kube/api.ts';
import type { KubeObject } from '../../kube/resource.ts';
import { type IPAMClaim, isRetained } from '../../records/claim.ts';
import { nameOf } from '../../records/names.ts';
import { hasUid, inStatefulSet } from '../../records/pod.ts';
import { ownerRefOf } from '../../store/owner-ref.ts';
import { claimOwner, type Owner, sandboxOwner } from '../../store/owner.ts';
import type { Relation, Requester } from '../../store/requester.ts';
import { plainWatchedPod, readPodMetadata, type WatchedPods } from '../pods.ts';
import { selectedClaim } from './claim-selection.ts';
import { awaitClaim } from './claims.ts';

/** Who an ADD allocates for: the sandbox, or the claim that its pod names. */
export interface Identity extends Pick<Requester, 'owner' | 'sandbox' | 'unseen'> {
  readonly attachment: Attachment;
  /** The metadata of the caller's pod, if it could be read. */
  readonly pod?: KubeObject;
  readonly claim?: IPAMClaim;
  /** Its addresses are kept when the sandbox goes. */
  readonly sticky: boolean;
  /** Another pod has taken its pod's name. */
  readonly replaced?: boolean;
  /** Set when we may not read the pod, which may then have a claim on the network of this name. */
  readonly mayClaimOn?: string;
}

export async function identify(
  api: Api,
  network: Network,
  attachment: Attachment,
  watched?: WatchedPods,
): Promise<Identity> {
  const { containerId, ifName, pod: named } = attachment;
  const owner = sandboxOwner(containerId, ownerRefOf(attachment), ifName);
  const plain = { attachment, owner, sandbox: owner, sticky: false, unseen: false };
  const pod = plainWatchedPod(watched, network, named) ?? (await readPodMetadata(api, named));
  if (pod === 'forbidden') return { ...plain, unseen: network.sticky, mayClaimOn: network.name };
  if (!pod || !named) return { ...plain, unseen: network.sticky };

  const claimName = await selectedClaim(api, network, pod, ifName);
  const sticky = network.sticky && inStatefulSet(pod);
  if (named.uid && !hasUid(pod, named.uid)) {
    if (!sticky && !claimName) return { ...plain, replaced: true };
    throw new CniError(
      Code.tryLater,
      `pod ${owner.ref} has been replaced: its UID is no longer ${named.uid}`,
    );
  }
  if (!claimName) return { ...plain, pod, sticky };

  const claim = await awaitClaim(api, network, named.namespace, claimName);
  const use = { containerId, network: network.name, retain: isRetained(claim) };
  return { ...plain, pod, claim, owner: claimOwner(nameOf(claim), use) };
}

/**
 * `related` may be the caller's, but only a closer look can tell: another sandbox of the same pod name and interface,
 * or one that names no interface. Throws for a claim that only the unreadable pod could tell about.
 */
export function relationOf({ owner, attachment, pod, unseen, mayClaimOn }: Identity, other: Owner): Relation {
  if (other.kind === 'claim') {
    if (other.network === mayClaimOn && other.claim.namespace === attachment.pod?.namespace) {
      const problem = `may not read pod ${owner.ref} (HTTP 403), so cannot tell whether it uses one of this network's IPAMClaims`;
      throw new CniError(Code.tryLater, `${problem}: grant this account get on pods (RBAC)`);
    }
    const isOwn =
      owner.kind === 'claim' && other.ref === owner.ref && ['', owner.network].includes(other.network);
    return isOwn ? 'own' : 'other';
  }
  if (owner.kind === 'claim' || (other.ifName ?? owner.ifName) !== owner.ifName) return 'other';
  if (other.kind === 'sandbox' && other.containerId === owner.containerId)
    return other.ifName ? 'own' : 'related';
  const mayReturn = other.kind === 'stateful-pod' && (unseen || (pod && inStatefulSet(pod)));
  return other.ref === owner.ref && (other.kind === 'sandbox' || mayReturn) ? 'related' : 'other';
}
