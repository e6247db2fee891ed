import type { KubeObject, Resource } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

/** On the Lease, so that an idle operator needs no write to say that it is still watching. See `formatNote`. */
export const HISTORY_OBSERVED = `${GROUP}/history-observed`;

/** Both are as `toISOString` gives them, and so compare as text. */
export interface Period {
  readonly from: string;
  readonly until: string;
}

export interface AddressHistory extends KubeObject {
  spec: {
    sequence: number;
    first: number;
    completeSince?: string;
    observed: readonly Period[];
    leaseNamespace?: string;
    events: string;
  };
}

export const ADDRESS_HISTORIES: Resource<AddressHistory> = {
  apiVersion: `${GROUP}/v1alpha1`,
  kind: 'AddressHistory',
  plural: 'addresshistories',
};
