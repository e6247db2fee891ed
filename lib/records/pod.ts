import type { V1PodSpec, V1PodStatus } from '@kubernetes/client-node';
import { type Address, parseAddress, sameAddress } from '../address/address.ts';
import type { BuiltIn, KubeObject, Resource } from '../kube/resource.ts';
import { isObject, tryJson } from '../unknown.ts';
import { GROUP } from './kinds.ts';

export const POD_ANNOTATIONS = {
  networks: 'k8s.v1.cni.cncf.io/networks',
  defaultNetwork: 'v1.multus-cni.io/default-network',
  networkStatus: 'k8s.v1.cni.cncf.io/network-status',
  preferredIp: `${GROUP}/preferred-ip`,
  ordinalBase: `${GROUP}/ordinal-base`,
  jobIndex: 'batch.kubernetes.io/job-completion-index',
  mirror: 'kubernetes.io/config.mirror',
} as const;

export type Pod = BuiltIn<{ spec?: Partial<V1PodSpec>; status?: V1PodStatus }>;

export const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
export const NAMESPACES: Resource<KubeObject> = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };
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

/** Its number in its StatefulSet, or its index in its Job. */
export function ordinalOf(pod: KubeObject): number | undefined {
  const { name, annotations } = pod.metadata;
  const text = inStatefulSet(pod) ? name.split('-').at(-1) : annotations?.[POD_ANNOTATIONS.jobIndex];
  return /^\d{1,10}$/.test(text ?? '') ? Number(text) : undefined;
}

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

/** One item of the pod's network selection. */
export interface Selection {
  readonly namespace: string;
  /** Of its NetworkAttachmentDefinition. */
  readonly name: string;
  readonly claim?: string;
  /** The interface that it asks for. Without one it gets `net<N>`: its position, plus Multus's `defaultNetworks`. */
  readonly ifName?: string;
  /** From 1. The pod's choice of its primary network has 0. */
  readonly position: number;
}

export function selectionsOf(pod: KubeObject): Selection[] {
  const read = (item: Record<string, unknown>, position: number): Selection => ({
    namespace: textOf(item.namespace) ?? pod.metadata.namespace ?? '',
    name: textOf(item.name) ?? '',
    claim: textOf(item['ipam-claim-reference']),
    ifName: textOf(item.interface) ?? textOf(item.interfaceRequest) ?? (position === 0 ? 'eth0' : undefined),
    position,
  });
  return [
    ...objectsIn(pod, POD_ANNOTATIONS.defaultNetwork).map((item) => read(item, 0)),
    ...objectsIn(pod, POD_ANNOTATIONS.networks).map((item, index) => read(item, index + 1)),
  ];
}

/** The N of an interface that Multus named `net<N>`, or else 0. */
export const interfaceNumber = (ifName = ''): number => Number(/^net([1-9]\d*)$/.exec(ifName)?.[1] ?? 0);

/** The IPAMClaim of each interface. Until the pod has a network status, Multus is taken to have no default networks. */
export function claimReferences(pod: KubeObject): Map<string, string> {
  const selections = selectionsOf(pod);
  const shift = selections.some(({ claim }) => claim) ? defaultNetworkCount(pod, selections) : 0;
  return new Map(
    selections.flatMap(({ claim, ifName, position }) =>
      claim ? [[ifName ?? `net${position + shift}`, claim]] : [],
    ),
  );
}

/** Default networks come first in the status, so a definition's last numbered interface is its last selection's. */
function defaultNetworkCount(pod: KubeObject, selections: readonly Selection[]): number {
  const requested = new Set(selections.map(({ ifName }) => ifName));
  const numbers = new Map(
    reportedInterfaces(pod)
      .filter(({ ifName }) => !requested.has(ifName) && interfaceNumber(ifName) > 0)
      .map(({ network, ifName }) => [network, interfaceNumber(ifName)]),
  );
  for (const { namespace, name, ifName, position } of selections.toReversed()) {
    const number = numbers.get(`${namespace}/${name}`) ?? 0;
    if (!ifName && number >= position) return number - position;
  }
  return 0;
}

function objectsIn({ metadata }: KubeObject, annotation: string): Record<string, unknown>[] {
  const list = tryJson(metadata.annotations?.[annotation] ?? '[]');
  return Array.isArray(list) ? list.map((item) => (isObject(item) ? item : {})) : [];
}

const textOf = (value: unknown): string | undefined => (typeof value === 'string' && value) || undefined;
