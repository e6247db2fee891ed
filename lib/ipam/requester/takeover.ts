import { sameAddress } from '../../address/address.ts';
import type { Attachment } from '../../cni/call.ts';
import type { Api } from '../../kube/api.ts';
import { hasUid, reportsOf } from '../../records/pod.ts';
import { type Candidate, goneError, supersededError } from '../../store/requester.ts';
import type { Context } from '../context.ts';
import type { History } from '../journal/history.ts';
import { glimpsePod } from '../pods.ts';
import type { Identity } from './identity.ts';

/**
 * Whether the caller may have a related owner's address. This runs after that was read: if the pod is still the
 * caller's then, the other sandbox cannot be that of a newer pod.
 */
export async function mayTakeOver(
  { store, journal }: Context,
  { attachment, unseen, sticky }: Identity,
  history: History,
  candidate: Candidate,
): Promise<boolean> {
  const { owner, address } = candidate;
  if (!owner.ifName && !(await isOnInterface(store.api, attachment, history, candidate))) return false;
  const containerId = owner.kind === 'sandbox' ? owner.containerId : undefined;
  if (containerId === attachment.containerId) return true;
  if (unseen && (owner.kind === 'stateful-pod' || (await candidate.details())?.sticky))
    throw goneError(owner.ref, address);

  let current = containerId === undefined || !journal.isOlder(attachment, { ...attachment, containerId });
  if (current && attachment.pod?.uid) {
    const pod = await glimpsePod(store.api, attachment.pod);
    current = pod !== undefined && hasUid(pod, attachment.pod.uid);
  }
  if (current || !sticky) return current;
  throw supersededError(owner.ref, address);
}

/** An owner without an interface is old, or was pruned by an old CRD. It could be the pod's other interface. */
async function isOnInterface(api: Api, attachment: Attachment, { grants }: History, candidate: Candidate) {
  const { owner, address } = candidate;
  const details = await candidate.details();
  if (details?.ifName) return details.ifName === attachment.ifName;
  if (owner.kind !== 'sandbox' || owner.containerId !== attachment.containerId) return false;
  if (grants.some((each) => sameAddress(each.address, address))) return true;

  const pod = await glimpsePod(api, attachment.pod);
  const reported = pod ? reportsOf(pod, address).flatMap((report) => report.ifName ?? []) : [];
  // Without the pod's word, only the details that a Go plugin wrote show that it is not one of ours in the making.
  return reported.length > 0 ? reported.includes(attachment.ifName) : details !== undefined;
}
