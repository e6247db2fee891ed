import type { PodIdentity } from '../cni/call.ts';
import type { Api } from '../kube/api.ts';
import { isForbidden } from '../kube/api-error.ts';
import type { KubeObject } from '../kube/resource.ts';
import { isLegalName } from '../records/names.ts';
import { type Pod, PODS } from '../records/pod.ts';

const canExist = ({ namespace, name }: PodIdentity): boolean => isLegalName(namespace) && isLegalName(name);

/** An uncached read. Undefined proves that there is no such pod. */
export async function readPod(api: Api, pod: PodIdentity): Promise<Pod | undefined> {
  return canExist(pod) ? api.get(PODS, pod.namespace, pod.name) : undefined;
}

/** A pod's metadata, uncached. Undefined proves nothing: the pod may be one that we are not allowed to read. */
export async function glimpsePod(api: Api, pod: PodIdentity | undefined): Promise<KubeObject | undefined> {
  try {
    return pod && canExist(pod) ? await api.getMetadata(PODS, pod.namespace, pod.name) : undefined;
  } catch (error) {
    if (isForbidden(error)) return undefined;
    throw error;
  }
}
