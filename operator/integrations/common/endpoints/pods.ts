import type { Address } from '../../../../lib/address/address.ts';
import { fitted, shared } from '../../../../lib/compact.ts';
import { podFacts } from '../../../../lib/inventory/facts.ts';
import type { Labels } from '../../../../lib/pools/selector.ts';
import type { Named } from '../../../../lib/records/names.ts';
import type { Pod } from '../../../../lib/records/pod.ts';

export interface SecondaryInterface {
  /** Its NetworkAttachmentDefinition, as `namespace/name`. */
  readonly network: string;
  readonly ifName?: string;
  readonly addresses: readonly Address[];
  /** The IPAMClaim that the pod names for it. */
  readonly claim?: string;
}

/** What is kept of a pod that can be an endpoint. */
export interface AttachedPod extends Named {
  readonly uid?: string;
  /** See `PodFacts`. */
  readonly staticUid?: string;
  readonly node?: string;
  readonly labels: Labels;
  readonly ready: boolean;
  readonly terminating: boolean;
  readonly hostname?: string;
  readonly subdomain?: string;
  readonly namedPorts: readonly { readonly name: string; readonly protocol: string; readonly port: number }[];
  readonly interfaces: readonly SecondaryInterface[];
}

/** Undefined for a pod without an address on a secondary interface, and for one whose sandbox is gone. */
export function attachedPod(pod: Pod): AttachedPod | undefined {
  const { namespace, name, uid, staticUid, node, terminating, claims, ...facts } = podFacts(pod);
  const interfaces = facts.interfaces.flatMap(({ network = '', ifName, addresses }) => {
    // Multus names the primary network without a namespace, and its early releases named them all so.
    const isQualified = network.includes('/');
    if (addresses.length === 0 || (!isQualified && (ifName ?? 'eth0') === 'eth0')) return [];
    const key = isQualified ? network : shared(`${namespace}/${network}`);
    return { network: key, ifName, addresses, claim: claims?.get(ifName ?? '') };
  });
  if (interfaces.length === 0 || facts.phase === 'finished' || facts.sandboxless) return undefined;
  return {
    namespace,
    name,
    uid,
    staticUid,
    node,
    labels: pod.metadata.labels ?? {},
    ready: pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false,
    terminating,
    hostname: pod.spec?.hostname,
    subdomain: pod.spec?.subdomain,
    namedPorts: fitted(namedPortsOf(pod)),
    interfaces: fitted(interfaces),
  };
}

function namedPortsOf({ spec }: Pod): AttachedPod['namedPorts'] {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  return [...(spec?.containers ?? []), ...sidecars]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ name, protocol = 'TCP', containerPort: port }) => (name ? { name, protocol, port } : []));
}
