import { type Address, type Family, formatAddress } from '../../../../lib/address/address.ts';
import { isLinkLocal } from '../../../../lib/address/cidr.ts';
import type { Service } from '../../../../lib/records/service.ts';
import type { AttachedPod } from './pods.ts';

/** One of a Service's ports, as one pod serves it. */
export interface EndpointPort {
  /** The Service's name for it. Empty when it has only one. */
  readonly name: string;
  readonly protocol: string;
  /** The pod's. */
  readonly port: number;
  readonly appProtocol?: string;
}

/** One address of a selected pod. The fields mean what they do in an EndpointSlice. */
export interface Endpoint {
  readonly address: string;
  readonly family: Family;
  /** Without those whose `targetPort` is a name that the pod lacks. */
  readonly ports: readonly EndpointPort[];
  readonly ready: boolean;
  readonly serving: boolean;
  readonly terminating: boolean;
  readonly node?: string;
  readonly zone?: string;
  readonly hostname?: string;
  readonly targetRef: {
    readonly kind: 'Pod';
    readonly namespace: string;
    readonly name: string;
    readonly uid?: string;
  };
}

export function endpointOf(service: Service, pod: AttachedPod, address: Address, zone?: string): Endpoint {
  const { namespace, name, uid, node, ready: serving, terminating } = pod;
  return {
    address: formatAddress(address),
    family: address.family,
    ports: portsOf(service, pod),
    ready: service.spec?.publishNotReadyAddresses === true || (serving && !terminating),
    serving,
    terminating,
    node,
    zone,
    hostname: pod.subdomain === service.metadata.name ? pod.hostname : undefined,
    targetRef: { kind: 'Pod', namespace, name, uid },
  };
}

const portsOf = ({ spec }: Service, { namedPorts }: AttachedPod): EndpointPort[] =>
  (spec?.ports ?? []).flatMap(({ name = '', protocol = 'TCP', port: own, targetPort = own, appProtocol }) => {
    const port =
      typeof targetPort === 'number'
        ? targetPort
        : namedPorts.find((each) => each.name === targetPort && each.protocol === protocol)?.port;
    return port === undefined ? [] : { name, protocol, port, appProtocol };
  });

export const familiesOf = ({ spec }: Service): Family[] =>
  spec?.ipFamilies?.map((family) => (family === 'IPv6' ? 6 : 4)) ?? [4, 6];

/** False for unspecified, loopback, link-local and multicast addresses. One of them can make a whole slice invalid. */
export function isReachable(address: Address): boolean {
  const { family, value } = address;
  const isSpecial =
    family === 4
      ? value === 0n || value >> 24n === 127n || value >> 28n === 0xen
      : value <= 1n || value >> 120n === 0xffn;
  return !isSpecial && !isLinkLocal(address);
}
