import type { V1EndpointSlice } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

export type EndpointSlice = BuiltIn<
  Required<Pick<V1EndpointSlice, 'addressType' | 'endpoints'>> & Pick<V1EndpointSlice, 'ports'>
>;

export const ENDPOINT_SLICES: Resource<EndpointSlice> = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
};

export const SLICE_LABELS = {
  service: 'kubernetes.io/service-name',
  managedBy: 'endpointslice.kubernetes.io/managed-by',
  headless: 'service.kubernetes.io/headless',
} as const;

/** Our value of `managedBy`. */
export const SLICE_MANAGER = GROUP;
