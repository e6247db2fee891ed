import type { PodIdentity } from '../cni/call.ts';
import type { Api } from '../kube/api.ts';
import { isForbidden } from '../kube/api-error.ts';
import type { KubeObject } from '../kube/resource.ts';
import { isLegalName } from '../records/names.ts';
import { type Pod, PODS } from '../records/pod.ts';

/** Short, because a role that may not read pods waits this long in every ADD. */
const REFUSAL_PAUSE_MS = 50;

const canExist = ({ namespace, name }: PodIdentity): boolean => isLegalName(namespace) && isLegalName(name);

/** An uncached read. Undefined proves that there is no such pod. */
export async function readPod(api: Api, pod: PodIdentity): Promise<Pod | undefined> {
  return canExist(pod) ? api.get(PODS, pod.namespace, pod.name) : undefined;
}

/** A pod's metadata, uncached. A refusal may pass, as when an API server has just started, so it is asked twice. */
export async function readPodMetadata(
  api: Api,
  pod: PodIdentity | undefined,
): Promise<KubeObject | 'forbidden' | undefined> {
  if (!pod || !canExist(pod)) return undefined;
  const read = () =>
    api.getMetadata(PODS, pod.namespace, pod.name).catch((error: unknown) => {
      if (isForbidden(error)) return 'forbidden' as const;
      throw error;
    });
  const first = await read();
  return first === 'forbidden' ? api.clock.sleep(REFUSAL_PAUSE_MS).then(read) : first;
}

/** The same, where undefined proves nothing: the pod may be one that we are not allowed to read. */
export async function glimpsePod(api: Api, pod: PodIdentity | undefined): Promise<KubeObject | undefined> {
  const found = await readPodMetadata(api, pod);
  return found === 'forbidden' ? undefined : found;
}
