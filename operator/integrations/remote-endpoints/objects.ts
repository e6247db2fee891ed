// A Service's endpoints, as RemoteEndpoints. No I/O.
import { digestOf, keyOf, type Named } from '../../../lib/records/names.ts';
import { REMOTE_LABELS, type RemoteEndpoint } from '../../../lib/records/remote-endpoint.ts';
import type { Endpoint } from '../common/endpoints/endpoint.ts';

/** By name. Two ports of a Service that lead to one port of a pod are one object, under the first one's name. */
export function remoteEndpointsOf(cluster: string, service: Named, endpoints: readonly Endpoint[]) {
  const digits = digestOf(JSON.stringify([cluster, keyOf(service)])).slice(0, 16);
  const labels = {
    [REMOTE_LABELS.cluster]: cluster,
    [REMOTE_LABELS.serviceNamespace]: service.namespace,
    [REMOTE_LABELS.serviceName]: service.name,
  };
  const objects = new Map<string, RemoteEndpoint>();
  for (const { address, ports } of endpoints.filter(({ ready }) => ready))
    for (const { name: portName, port, protocol, appProtocol } of ports) {
      const name = `${address.replace(/^:/, '0:').replace(/[.:]/g, '-')}-${port}-${protocol.toLowerCase()}-${digits}`;
      const served = {
        port,
        protocol,
        ...(portName && { name: portName }),
        ...(appProtocol && { appProtocol }),
      };
      if (!objects.has(name))
        objects.set(name, { metadata: { name, labels }, spec: { cluster, address, port: served } });
    }
  return objects;
}

/** As `namespace/name`. */
export const serviceOf = ({ metadata: { labels } }: RemoteEndpoint): string =>
  `${labels?.[REMOTE_LABELS.serviceNamespace] ?? ''}/${labels?.[REMOTE_LABELS.serviceName] ?? ''}`;
