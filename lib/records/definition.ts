import { type DefinedNetwork, networksIn } from '../config/definition.ts';
import { IPAM_TYPE } from '../config/parse.ts';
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

/** Its Whereabouts networks. Text that is not JSON may be any plugin's, and is a fault of ours only if it names us. */
export function networksOf({ metadata, spec }: NetworkAttachmentDefinition): DefinedNetwork[] {
  const config = typeof spec?.config === 'string' ? spec.config : '';
  return networksIn(config, metadata.name).filter((each) => 'network' in each || config.includes(IPAM_TYPE));
}
