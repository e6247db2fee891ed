import type { V1Service } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

export type Service = BuiltIn<V1Service>;

export const SERVICES: Resource<Service> = { apiVersion: 'v1', kind: 'Service', plural: 'services' };

export const SERVICE_ANNOTATIONS = {
  network: 'k8s.v1.cni.cncf.io/service-network',
  selector: `${GROUP}/selector`,
  pool: `${GROUP}/pool`,
  addresses: `${GROUP}/addresses`,
  /** Ours: the announcer whose annotation we have written. */
  handedTo: `${GROUP}/handed-to`,
} as const;

/** Values of `spec.loadBalancerClass`. */
export const BALANCER_CLASSES = { pool: `${GROUP}/pool`, octavia: `${GROUP}/octavia` } as const;

const isOurs = (key: string): boolean => key.startsWith(`${GROUP}/`) || key === SERVICE_ANNOTATIONS.network;

/** Whether it asks for an integration, or still bears the marks of one. */
export const concernsUs = ({ metadata, spec, status }: Service): boolean =>
  [
    ...Object.keys(metadata.annotations ?? {}),
    ...(metadata.finalizers ?? []),
    ...(status?.conditions ?? []).map(({ type }) => type),
    spec?.loadBalancerClass ?? '',
  ].some(isOurs);

/** The programs that announce a load balancer's address, and the annotation in which each takes it. */
export const ANNOUNCERS = {
  metallb: 'metallb.io/loadBalancerIPs',
  'kube-vip': 'kube-vip.io/loadbalancerIPs',
  cilium: 'lbipam.cilium.io/ips',
} as const;

export type Announcer = keyof typeof ANNOUNCERS;

export const ADDRESS_CONDITION = `${GROUP}/AddressAssigned`;

/** The integration that is to give it an address, if any. */
export function keeperFor({ metadata, spec }: Service): 'load-balancers' | 'openstack' | undefined {
  if (spec?.type !== 'LoadBalancer') return undefined;
  if (spec.loadBalancerClass === BALANCER_CLASSES.octavia) return 'openstack';
  const namesPool = metadata.annotations?.[SERVICE_ANNOTATIONS.pool] !== undefined;
  return namesPool || spec.loadBalancerClass === BALANCER_CLASSES.pool ? 'load-balancers' : undefined;
}
