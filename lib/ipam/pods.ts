import type { PodIdentity } from '../cni/call.ts';
import type { Network } from '../config/network.ts';
import type { Api } from '../kube/api.ts';
import { isForbidden } from '../kube/api-error.ts';
import type { KubeObject } from '../kube/resource.ts';
import { GROUP } from '../records/kinds.ts';
import { isLegalName } from '../records/names.ts';
import { inStatefulSet, type Pod, POD_ANNOTATIONS, PODS, selectionsOf } from '../records/pod.ts';

/** Short, because a role that may not read pods waits this long in every ADD. */
const REFUSAL_PAUSE_MS = 50;

const KEPT_ANNOTATIONS = new Set<string>(Object.values(POD_ANNOTATIONS));

/** What the agent has seen of its node's pods. It may lag, so nothing is taken over, freed or restored on its word. */
export interface WatchedPods {
  /** Only the pod with that UID. */
  find(pod: PodIdentity): KubeObject | undefined;
}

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

/**
 * The caller's pod, if the watch's word is enough. A sticky or claimed address outlives its pod, and a late ADD of a
 * deleted pod must not take or make one, so such a pod is always read.
 */
export function plainWatchedPod(
  watched: WatchedPods | undefined,
  network: Network,
  named: PodIdentity | undefined,
): KubeObject | undefined {
  const pod = named && watched?.find(named);
  if (!pod || (network.sticky && inStatefulSet(pod))) return undefined;
  return selectionsOf(pod).some(({ claim }) => claim) ? undefined : pod;
}

/** All that an ADD may ask of a watched pod. Other annotations, and the managed fields, can be large. */
export function keptOfPod({ metadata }: KubeObject): KubeObject {
  const { namespace, name, uid, labels, ownerReferences, deletionTimestamp } = metadata;
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => KEPT_ANNOTATIONS.has(key) || key.startsWith(`${GROUP}/`),
    ),
  );
  return { metadata: { namespace, name, uid, labels, annotations, ownerReferences, deletionTimestamp } };
}
