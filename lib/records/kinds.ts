import type { Condition, KubeObject, Resource } from '../kube/resource.ts';

export const GROUP = 'whereabouts.cni.cncf.io';
const apiVersion = `${GROUP}/v1alpha1`;

export interface PoolEntry {
  id: string;
  /** Absent only in very old data. */
  podref?: string;
  /** Absent in data from before upstream's v0.8, and pruned by its CRD of that time. */
  ifname?: string;
}

export interface IPPool extends KubeObject {
  spec?: {
    range: string;
    /** Keyed by the decimal offset from the address in `range`. */
    allocations: Record<string, PoolEntry>;
    enable_l3?: boolean;
  };
  status?: {
    firstIP?: string;
    lastIP?: string;
    totalIPs?: number;
    usedIPs?: number;
    freeIPs?: number;
    orphanedIPs?: number;
    pendingPods?: number;
    overlappingReservations?: number;
    allocatedIPs?: { ip: string; podRef: string; ifName?: string }[];
    conditions?: Condition[];
  };
}

export interface OverlappingRangeIPReservation extends KubeObject {
  spec: { podref?: string; ifname?: string; containerid?: string; poduid?: string };
  status?: { conditions?: Condition[] };
}

export interface NodeSlicePool extends KubeObject {
  spec?: { range: string; sliceSize: string };
  status?: {
    /** An empty `nodeName` marks a free slice. */
    allocations?: { nodeName: string; sliceRange: string }[];
    totalSlices?: number;
    assignedSlices?: number;
    freeSlices?: number;
    conditions?: Condition[];
  };
}

export const IP_POOLS: Resource<IPPool> = { apiVersion, kind: 'IPPool', plural: 'ippools' };

export const RESERVATIONS: Resource<OverlappingRangeIPReservation> = {
  apiVersion,
  kind: 'OverlappingRangeIPReservation',
  plural: 'overlappingrangeipreservations',
};

export const NODE_SLICE_POOLS: Resource<NodeSlicePool> = {
  apiVersion,
  kind: 'NodeSlicePool',
  plural: 'nodeslicepools',
};
