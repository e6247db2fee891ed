import type { Address } from '../../address/address.ts';
import { isForbidden } from '../../kube/api-error.ts';
import type { Api } from '../../kube/api.ts';
import type { Metadata } from '../../kube/resource.ts';
import { hasUid, isFinished, isStaticPodUid } from '../../records/pod.ts';
import { isMarkedReleased } from '../../records/release-mark.ts';
import { readPod } from '../pods.ts';
import type { LiveSandbox } from './history.ts';

/** `released`: a person has freed the address by force. `unknown`: the pod may be running, and we cannot tell. */
export type Liveness = 'running' | 'terminating' | 'gone' | 'released' | 'unknown';

/**
 * Whether a sandbox that the journal shows as live still has an address. A journal outlives sandboxes whose DEL never
 * came, so the pod has the last word. It is read after the address's records, whose `pool` this is.
 */
export async function livenessOf(
  api: Api,
  { subject: { containerId }, recipient }: LiveSandbox,
  address: Address,
  pool: Metadata | undefined,
): Promise<Liveness> {
  if (pool && isMarkedReleased(pool, address, containerId)) return 'released';
  if (!recipient) return 'gone';
  if (!recipient.pod) return 'running';
  const { uid } = recipient.pod;
  // Neither the runtime nor the API server knew the pod, so its name may be made up.
  if (!uid) return 'gone';
  try {
    const pod = await readPod(api, recipient.pod);
    // A static pod runs without its mirror.
    if (!pod) return isStaticPodUid(uid) ? 'unknown' : 'gone';
    if (!hasUid(pod, uid) || isFinished(pod)) return 'gone';
    if (isMarkedReleased(pod.metadata, address, containerId)) return 'released';
    return pod.metadata.deletionTimestamp ? 'terminating' : 'running';
  } catch (error) {
    if (isForbidden(error)) return 'unknown';
    throw error;
  }
}
