import { type Address, parseAddress, sameAddress } from '../address/address.ts';
import type { KubeObject, Resource } from '../kube/resource.ts';
import { isObject, tryJson } from '../unknown.ts';
import { GROUP } from './kinds.ts';

export const POD_ANNOTATIONS = {
  networks: 'k8s.v1.cni.cncf.io/networks',
  networkStatus: 'k8s.v1.cni.cncf.io/network-status',
  preferredIp: `${GROUP}/preferred-ip`,
  mirror: 'kubernetes.io/config.mirror',
} as const;

export interface Pod extends KubeObject {
  spec?: { nodeName?: string; hostNetwork?: boolean };
  status?: {
    phase?: string;
    reason?: string;
    podIPs?: { ip: string }[];
    conditions?: { type: string; status: string; reason?: string }[];
  };
}

export const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
export const NODES: Resource<KubeObject> = { apiVersion: 'v1', kind: 'Node', plural: 'nodes' };

/** Kubelet gives a static pod a hash for a UID. The API object, its mirror, has another. */
export const isStaticPodUid = (uid: string): boolean => /^[0-9a-f]{16,}$/.test(uid);

/** Whether this is the pod that the runtime knows by `uid`. */
export const hasUid = ({ metadata }: KubeObject, uid: string): boolean =>
  metadata.uid === uid || metadata.annotations?.[POD_ANNOTATIONS.mirror] === uid;

export const isFinished = ({ status }: Pod): boolean =>
  status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const inStatefulSet = ({ metadata }: KubeObject): boolean =>
  metadata.ownerReferences?.some(
    ({ kind, apiVersion }) => kind === 'StatefulSet' && apiVersion.startsWith('apps/'),
  ) ?? false;

export const preferredAddress = ({ metadata }: KubeObject): Address | undefined =>
  parseAddress(metadata.annotations?.[POD_ANNOTATIONS.preferredIp] ?? '');

export interface ReportedInterface {
  /** The NetworkAttachmentDefinition, as `namespace/name`. */
  readonly network?: string;
  readonly ifName?: string;
  readonly addresses: readonly Address[];
}

/** The pod's network status. Absent and unreadable are both empty: neither proves anything. */
export function reportedInterfaces(pod: KubeObject): ReportedInterface[] {
  return objectsIn(pod, POD_ANNOTATIONS.networkStatus).map((item) => ({
    network: textOf(item.name),
    ifName: textOf(item.interface),
    addresses: (Array.isArray(item.ips) ? item.ips : []).flatMap(
      (ip) => parseAddress(textOf(ip)?.split('/')[0] ?? '') ?? [],
    ),
  }));
}

/** The interfaces on which the pod says that it has the address. */
export const reportsOf = (pod: KubeObject, address: Address): ReportedInterface[] =>
  reportedInterfaces(pod).filter(({ addresses }) => addresses.some((each) => sameAddress(each, address)));

/** Whether a pod that has not finished says that it has the address, on any network. */
export function usesAddress(pod: Pod, address: Address): boolean {
  const primary = pod.status?.podIPs?.flatMap(({ ip }) => parseAddress(ip) ?? []) ?? [];
  return (
    !isFinished(pod) &&
    (reportsOf(pod, address).length > 0 || primary.some((each) => sameAddress(each, address)))
  );
}

/** The IPAMClaim that the pod's network selection names for each interface. */
export function claimReferences(pod: KubeObject): Map<string, string> {
  const claims = new Map<string, string>();
  objectsIn(pod, POD_ANNOTATIONS.networks).forEach((selection, index) => {
    const claim = textOf(selection['ipam-claim-reference']);
    const ifName = textOf(selection.interface) ?? textOf(selection.interfaceRequest) ?? `net${index + 1}`;
    if (claim) claims.set(ifName, claim);
  });
  return claims;
}

function objectsIn({ metadata }: KubeObject, annotation: string): Record<string, unknown>[] {
  const list = tryJson(metadata.annotations?.[annotation] ?? '[]');
  return Array.isArray(list) ? list.map((item) => (isObject(item) ? item : {})) : [];
}

const textOf = (value: unknown): string | undefined => (typeof value === 'string' && value) || undefined;
