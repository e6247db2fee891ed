import type { V1StatefulSetSpec } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../kube/resource.ts';

export type StatefulSet = BuiltIn<{ spec?: Partial<V1StatefulSetSpec> }>;

export const STATEFUL_SETS: Resource<StatefulSet> = {
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  plural: 'statefulsets',
};
