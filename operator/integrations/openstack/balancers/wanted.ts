// What a Service asks of its balancer. No I/O.
import type { Family } from '../../../../lib/address/address.ts';
import { formatCidr, masked, parseCidr } from '../../../../lib/address/cidr.ts';
import { OPENSTACK_ANNOTATIONS } from '../../../../lib/records/openstack.ts';
import type { Service } from '../../../../lib/records/service.ts';
import type { Endpoint } from '../../common/endpoints/endpoint.ts';
import { Refusal } from '../../common/refusal.ts';

const ALGORITHMS = ['ROUND_ROBIN', 'LEAST_CONNECTIONS', 'SOURCE_IP', 'SOURCE_IP_PORT'];
/** Kubernetes' own, from before the field. */
const SOURCE_RANGES = 'service.beta.kubernetes.io/load-balancer-source-ranges';

export interface WantedMember {
  readonly address: string;
  readonly protocol_port: number;
  readonly subnet_id?: string;
}

/** With its pool and health monitor, which have the same name. */
export interface WantedListener {
  readonly name: string;
  readonly protocol: string;
  readonly port: number;
  readonly members: readonly WantedMember[];
}

export interface WantedParts {
  readonly listeners: readonly WantedListener[];
  /** Empty admits all. */
  readonly sourceRanges: readonly string[];
  readonly algorithm: string;
  readonly sticky: boolean;
}

export interface Wanted extends WantedParts {
  readonly flavor?: string;
  readonly provider?: string;
  readonly securityGroup?: string;
}

const invalid = (message: string): Refusal => new Refusal('InvalidService', message);

/** `subnetOf` gives the subnet of a member that is not on the VIP's. */
export function wantedFor(
  service: Service,
  endpoints: readonly Endpoint[],
  subnetOf: (address: string) => string | undefined,
): Wanted {
  const { metadata, spec } = service;
  const annotation = (key: string) => metadata.annotations?.[key]?.trim() || undefined;
  const algorithm = annotation(OPENSTACK_ANNOTATIONS.algorithm) ?? 'ROUND_ROBIN';
  if (!ALGORITHMS.includes(algorithm))
    throw invalid(
      `The annotation ${OPENSTACK_ANNOTATIONS.algorithm} is ${JSON.stringify(algorithm)}: set it to one of ${ALGORITHMS.join(', ')}`,
    );
  const family = familyOf(service);
  const serving = endpoints.filter((each) => each.ready && each.family === family);
  const listeners = (spec?.ports ?? []).map(({ name = '', protocol = 'TCP', port }) => ({
    name: `${protocol}-${port}`,
    protocol,
    port,
    members: serving.flatMap(({ address, ports }) =>
      ports
        .filter((each) => each.name === name)
        .map((each) => ({ address, protocol_port: each.port, subnet_id: subnetOf(address) })),
    ),
  }));
  const ranges = spec?.loadBalancerSourceRanges ?? annotation(SOURCE_RANGES)?.split(',') ?? [];
  return {
    provider: annotation(OPENSTACK_ANNOTATIONS.provider),
    flavor: annotation(OPENSTACK_ANNOTATIONS.flavor),
    securityGroup: annotation(OPENSTACK_ANNOTATIONS.securityGroup),
    algorithm,
    sticky: spec?.sessionAffinity === 'ClientIP',
    sourceRanges: sourceRangesIn(ranges, family),
    listeners,
  };
}

function familyOf({ spec }: Service): Family {
  const [first, second] = spec?.ipFamilies ?? [];
  if (second)
    throw invalid(
      'A balancer has one VIP: set spec.ipFamilyPolicy to SingleStack, and make a Service for each family',
    );
  return first === 'IPv6' ? 6 : 4;
}

/** Octavia refuses a CIDR of the other family, and takes an empty list to admit everyone. */
function sourceRangesIn(texts: readonly string[], family: Family): string[] {
  const cidrs = texts.flatMap((text) => parseCidr(text) ?? []).filter((cidr) => cidr.family === family);
  if (cidrs.length > 0 || texts.length === 0)
    return [...new Set(cidrs.map((cidr) => formatCidr(masked(cidr))))];
  throw invalid(
    `spec.loadBalancerSourceRanges has no IPv${family} range, as the VIP needs: add one, or remove them all`,
  );
}
