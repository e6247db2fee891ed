import type { KubeObject, Resource } from '../kube/resource.ts';

export interface NetworkAttachmentDefinition extends KubeObject {
  /** Installations bring their own CRD for this kind, and some check nothing. */
  spec?: { config?: unknown };
}

export const DEFINITIONS: Resource<NetworkAttachmentDefinition> = {
  apiVersion: 'k8s.cni.cncf.io/v1',
  kind: 'NetworkAttachmentDefinition',
  plural: 'network-attachment-definitions',
};
