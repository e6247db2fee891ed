import type { V1Lease } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

/** The fork's, so that its operator and ours never lead together. */
export const LEASE_NAME = `whereabouts-controller.${GROUP}`;

/** The reason of the Warning event on the Lease by which the leader says that a controller has failed. */
export const CONTROLLER_FAILED = 'ControllerFailed';

export type Lease = BuiltIn<V1Lease>;

export const LEASES: Resource<Lease> = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  plural: 'leases',
};
