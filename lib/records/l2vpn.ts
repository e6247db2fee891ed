import type { Condition, KubeObject, Resource } from '../kube/resource.ts';

/** NetBox's own operator defines these kinds too, and its manifests apply here. */
export const NETBOX_GROUP = 'netbox.dev';
const apiVersion = `${NETBOX_GROUP}/v1`;

/** What a claim hands down to its L2VPN whenever it changes. */
export interface MutableFields {
  description?: string;
  comments?: string;
  customFields?: Record<string, string>;
  preserveInNetbox?: boolean;
}

interface SharedSpec extends MutableFields {
  type: 'vxlan' | 'vxlan-evpn';
  tenant?: string;
}

export interface L2VPN extends KubeObject {
  spec: SharedSpec & { name?: string; identifier: number };
  status?: { id?: number; slug?: string; url?: string; lastUpdated?: string; conditions?: Condition[] };
}

export interface L2VPNClaim extends KubeObject {
  spec: SharedSpec & { identifier?: number; identifierRangeStart?: number; identifierRangeEnd?: number };
  status?: { identifier?: number; l2VPNName?: string; conditions?: Condition[] };
}

export const L2VPNS: Resource<L2VPN> = { apiVersion, kind: 'L2VPN', plural: 'l2vpns' };
export const L2VPN_CLAIMS: Resource<L2VPNClaim> = { apiVersion, kind: 'L2VPNClaim', plural: 'l2vpnclaims' };

/** The `Ready` condition, unless it is about an earlier spec. */
export const readinessOf = ({ metadata, status }: L2VPN | L2VPNClaim): Condition | undefined =>
  status?.conditions?.find(
    ({ type, observedGeneration }) => type === 'Ready' && observedGeneration === metadata.generation,
  );

export const isReady = (object: L2VPN | L2VPNClaim): boolean => readinessOf(object)?.status === 'True';
