import type { KubeObject, Resource } from '../kube/resource.ts';

export interface StatefulSet extends KubeObject {
  spec?: { replicas?: number; ordinals?: { start?: number } };
}

export const STATEFUL_SETS: Resource<StatefulSet> = {
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  plural: 'statefulsets',
};
