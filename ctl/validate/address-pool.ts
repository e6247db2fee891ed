import { quote } from '../../lib/cni/error.ts';
import { KEYS, nearest } from '../../lib/config/keys.ts';
import { isUsable, readPool } from '../../lib/pools/pool.ts';
import type { AddressPool } from '../../lib/records/address-pool.ts';
import { isLegalName } from '../../lib/records/names.ts';
import { isObject } from '../../lib/unknown.ts';
import type { Review } from './review.ts';

const SELECTOR = ['matchLabels', 'matchExpressions'];

/** The keys of each object in the spec, by the key that it stands under. The API server knows them in this case only. */
const FIELDS = new Map<string, readonly string[]>([
  [
    'spec',
    [
      'networkName',
      'ranges',
      'nodeSelector',
      'namespaceSelector',
      'podSelector',
      'reserved',
      'quota',
      'sticky',
      'reuseDelay',
      'draining',
      'netbox',
      'openstack',
    ],
  ],
  ['ranges', ['cidr', 'start', 'end', 'exclude', 'gateway', 'routes']],
  ['routes', KEYS.route],
  ['reserved', ['address', 'description']],
  ['quota', ['perNamespace', 'namespaces']],
  ['netbox', ['prefixes', 'vrf', 'tenant', 'tags']],
  ['openstack', ['network', 'subnets', 'securityGroups', 'addressPairs', 'macAddress']],
  ['matchExpressions', ['key', 'operator', 'values']],
  ...['nodeSelector', 'namespaceSelector', 'podSelector'].map((key) => [key, SELECTOR] as const),
]);

/** What the API server and the webhook would make of it. */
export function reviewAddressPool(object: AddressPool): Review {
  const { name } = object.metadata;
  const pool = readPool(object);
  const faults = [
    ...(isLegalName(name)
      ? []
      : [`invalid metadata.name ${quote(name)}: expected lower-case letters, digits, "-" and "."`]),
    ...unknownFields(object.spec, 'spec', 'spec'),
    ...(isUsable(pool) ? [] : [pool.problem]),
  ];
  if (faults.length > 0 || !isUsable(pool)) return { status: 'invalid', messages: faults };
  const messages = pool.ranges.flatMap(({ allowed }, index) =>
    allowed.length > 0 ? [] : `spec.ranges[${index}] has no address to give: all are excluded or reserved`,
  );
  return { status: messages.length > 0 ? 'warning' : 'valid', pool, messages };
}

function unknownFields(value: unknown, key: string, path: string): string[] {
  const known = FIELDS.get(key);
  if (known && Array.isArray(value))
    return value.flatMap((item, index) => unknownFields(item, key, `${path}[${index}]`));
  if (!known || !isObject(value)) return [];
  return Object.entries(value).flatMap(([name, member]) => {
    if (known.includes(name)) return unknownFields(member, name, `${path}.${name}`);
    const likely = nearest(name.toLowerCase().replaceAll('_', ''), known);
    return `unknown field ${quote(`${path}.${name}`)}${likely ? `: did you mean "${likely}"?` : ''}`;
  });
}
