// The names by which users and the `openstack` integration talk through Kubernetes objects.
import { GROUP } from './kinds.ts';

/** Keeps a deleted Service until its balancer is gone. */
export const OCTAVIA_FINALIZER = `${GROUP}/octavia`;
/** On a Service. */
export const OCTAVIA_CONDITION = `${GROUP}/OctaviaReady`;
/** In a pod's `spec.readinessGates`. */
export const READINESS_GATE = `${GROUP}/openstack-ready`;

export const OPENSTACK_ANNOTATIONS = {
  /** On a Node. The others are on a Service. */
  ports: `${GROUP}/openstack-ports`,
  flavor: `${GROUP}/octavia-flavor`,
  provider: `${GROUP}/octavia-provider`,
  algorithm: `${GROUP}/octavia-algorithm`,
  securityGroup: `${GROUP}/octavia-security-group`,
} as const;
