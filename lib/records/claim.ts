import type { Condition, KubeObject, Resource } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

export const RECLAIM_POLICY = `${GROUP}/reclaim-policy`;

/** The Network Plumbing Working Group's claim on addresses that outlive a pod. */
export interface IPAMClaim extends KubeObject {
  spec?: { network?: string; interface?: string };
  status?: { ips?: string[]; ownerPod?: { name?: string }; conditions?: Condition[] };
}

export const IPAM_CLAIMS: Resource<IPAMClaim> = {
  apiVersion: 'k8s.cni.cncf.io/v1alpha1',
  kind: 'IPAMClaim',
  plural: 'ipamclaims',
};

export const isRetained = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[RECLAIM_POLICY]?.trim().toLowerCase() === 'retain';

/** Whether the claim may be used on the network with this CNI `name`. */
export const servesNetwork = ({ spec }: IPAMClaim, network: string): boolean =>
  !spec?.network || spec.network === network;
