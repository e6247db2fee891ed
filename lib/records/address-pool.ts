import type { Condition, KubeObject, Resource } from '../kube/resource.ts';
import type { MirrorName } from './integrations.ts';
import { GROUP } from './kinds.ts';

const apiVersion = `${GROUP}/v1alpha1`;

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: {
    key: string;
    operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
    values?: string[];
  }[];
}

export interface AddressPoolRange {
  cidr: string;
  start?: string;
  end?: string;
  exclude?: string[];
  gateway?: string;
  routes?: {
    dst: string;
    gw?: string;
    mtu?: number;
    advmss?: number;
    priority?: number;
    table?: number;
    scope?: number;
  }[];
}

export interface NetBoxSettings {
  prefixes?: string[];
  vrf?: string;
  tenant?: string;
  tags?: string[];
}

export interface OpenStackSettings {
  network: string;
  subnets?: string[];
  securityGroups?: string[];
  addressPairs?: 'Address' | 'Range' | 'None';
  macAddress?: 'Pod' | 'Node';
}

/** Addresses that someone outside the cluster has. */
export interface ExternalEntry {
  source: MirrorName;
  /** One address, or `A-B`. */
  address: string;
  description?: string;
  url?: string;
}

export interface AddressPool extends KubeObject {
  /** Absent only in a file that no API server has checked. */
  spec?: {
    networkName?: string;
    ranges: AddressPoolRange[];
    nodeSelector?: LabelSelector;
    namespaceSelector?: LabelSelector;
    podSelector?: LabelSelector;
    reserved?: { address: string; description?: string }[];
    quota?: { perNamespace?: number; namespaces?: Record<string, number> };
    sticky?: boolean;
    reuseDelay?: string;
    draining?: boolean;
    netbox?: NetBoxSettings;
    openstack?: OpenStackSettings;
  };
  status?: {
    observedGeneration?: number;
    ranges?: string;
    total?: number;
    used?: number;
    held?: number;
    free?: number;
    namespaces?: { name: string; used: number; quota?: number }[];
    outside?: { address: string; owner: string; reason: string }[];
    external?: ExternalEntry[];
    conditions?: Condition[];
  };
}

/** Keeps a deleted pool while it has addresses in use. */
export const IN_USE_FINALIZER = `${GROUP}/addresses-in-use`;

/** Changes after `status.external` has, since agents watch only a pool's metadata. */
export const EXTERNAL_REVISION = `${GROUP}/external-revision`;

/** Cluster-scoped. */
export const ADDRESS_POOLS: Resource<AddressPool> = {
  apiVersion,
  kind: 'AddressPool',
  plural: 'addresspools',
};
