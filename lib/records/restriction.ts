import type { V1ValidatingAdmissionPolicy } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../kube/resource.ts';

export const ADMISSION_POLICIES: Resource<BuiltIn<V1ValidatingAdmissionPolicy>> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicy',
  plural: 'validatingadmissionpolicies',
};

/** Whether a policy is the chart's, which keeps a node away from other nodes' records. */
export const isNodeRestriction = (policyName: string): boolean => policyName.endsWith('-node-restriction');
