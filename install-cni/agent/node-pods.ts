import type { PodIdentity } from '../../lib/cni/call.ts';
import { keptOfPod, type WatchedPods } from '../../lib/ipam/pods.ts';
import type { KubeObject } from '../../lib/kube/resource.ts';
import { keyOf } from '../../lib/records/names.ts';
import { hasUid, PODS } from '../../lib/records/pod.ts';
import { Mirror, type MirrorParts } from './mirror.ts';

/** This node's pods. A pod that it lacks proves nothing. */
export class NodePods implements WatchedPods {
  /** How often an ADD found its pod here, and how often not. */
  readonly lookups = { hit: 0, miss: 0 };
  readonly #pods: Mirror<KubeObject>;

  constructor(parts: MirrorParts) {
    this.#pods = new Mirror(parts, {
      resource: PODS,
      fieldSelector: `spec.nodeName=${parts.node}`,
      keep: keptOfPod,
      ifRefused: "cannot watch this node's pods; each ADD reads its pod",
    });
  }

  /** Only the pod with that UID: one that has just the name may be the caller's predecessor. */
  find(named: PodIdentity): KubeObject | undefined {
    if (!named.uid) return undefined;
    const pod = this.#pods.items()?.get(keyOf(named));
    const found = pod && hasUid(pod, named.uid) ? pod : undefined;
    this.lookups[found ? 'hit' : 'miss']++;
    return found;
  }
}
