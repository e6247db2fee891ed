// A Service's endpoints, as EndpointSlices spell them. No I/O.
import type { Family } from '../../../lib/address/address.ts';
import { SLICE_LABELS, SLICE_MANAGER } from '../../../lib/records/endpoint-slice.ts';
import type { Service } from '../../../lib/records/service.ts';
import { type Endpoint, familiesOf } from '../common/endpoints/endpoint.ts';
import { type Content, shapeOf } from './plan.ts';

const addressTypeOf = (family: Family): string => `IPv${family}`;

/** One group for each family and set of ports, and an empty one for a family without endpoints. */
export function groupsOf(service: Service, endpoints: readonly Endpoint[]): Content[] {
  const groups = new Map<string, Content>();
  for (const endpoint of endpoints) {
    const shape = { addressType: addressTypeOf(endpoint.family), ports: [...endpoint.ports] };
    const key = shapeOf(shape);
    const group: Content = groups.get(key) ?? { ...shape, endpoints: [] };
    group.endpoints.push(listed(service, endpoint));
    groups.set(key, group);
  }
  const vacant = familiesOf(service).filter((family) => !endpoints.some((each) => each.family === family));
  return [
    ...groups.values(),
    ...vacant.map((family) => ({ addressType: addressTypeOf(family), ports: [], endpoints: [] })),
  ];
}

function listed(service: Service, endpoint: Endpoint): Content['endpoints'][number] {
  const { address, ready, serving, terminating, node, zone, hostname, targetRef } = endpoint;
  const conditions = { ready, serving, terminating };
  const hints = hintsFor(service, endpoint);
  return { addresses: [address], conditions, nodeName: node, zone, hostname, targetRef, hints };
}

function hintsFor({ spec }: Service, { node, zone }: Endpoint) {
  const preference = spec?.trafficDistribution ?? '';
  const prefersZone = ['PreferClose', 'PreferSameZone', 'PreferSameNode'].includes(preference);
  const forZones = prefersZone && zone ? [{ name: zone }] : undefined;
  const forNodes = preference === 'PreferSameNode' && node ? [{ name: node }] : undefined;
  return (forZones ?? forNodes) && { forZones, forNodes };
}

/** With the Service's own, by which a consumer may choose its slices. */
export function labelsOf({ metadata, spec }: Service): Record<string, string> {
  const inherited = Object.entries(metadata.labels ?? {}).filter(([key]) => key !== SLICE_LABELS.headless);
  return {
    ...Object.fromEntries(inherited),
    ...(spec?.clusterIP === 'None' && { [SLICE_LABELS.headless]: '' }),
    [SLICE_LABELS.service]: metadata.name,
    [SLICE_LABELS.managedBy]: SLICE_MANAGER,
  };
}
