import type { KubeObject, Resource } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

/** One address and port for a gateway outside the cluster. Its status is the gateway's. */
export interface RemoteEndpoint extends KubeObject {
  spec: {
    cluster: string;
    address: string;
    port: { name?: string; port: number; protocol?: string; appProtocol?: string };
    'node-address'?: string;
  };
}

export const REMOTE_ENDPOINTS: Resource<RemoteEndpoint> = {
  apiVersion: 'epic.acnodal.io/v1',
  kind: 'RemoteEndpoint',
  plural: 'remoteendpoints',
};

export const REMOTE_LABELS = {
  cluster: `${GROUP}/cluster`,
  serviceNamespace: `${GROUP}/service-namespace`,
  serviceName: `${GROUP}/service-name`,
} as const;

/** With the value `false`, a Service that names a network is not published to the gateway. */
const PUBLISH_ANNOTATION = `${GROUP}/remote-endpoints`;

export const optsOut = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[PUBLISH_ANNOTATION]?.trim().toLowerCase() === 'false';
