// The kinds of object that the stand-in serves, with the rules and filters that NetBox 4.6 has for them.
import { BlockList, isIPv6 } from 'node:net';
import type { Json } from '../harness/client.ts';

export type Tables = Record<string, Map<number, Json>>;
type Filter = (object: Json, value: string) => boolean;

export type Model = {
  /** As a custom field's `object_types` names it. */
  type?: string;
  defaults?: Json;
  /** Columns with a unique index. */
  unique?: string[];
  /** Any other filter is ignored. */
  filters: Record<string, Filter>;
  /** Messages by field. */
  check?: (object: Json, tables: Tables) => Json | undefined;
};

const hostOf = (address: string) => address.split('/')[0];
const familyOf = (address: string) => (isIPv6(hostOf(address)) ? 'ipv6' : 'ipv4');

function isInside(address: string, prefix: string) {
  const list = new BlockList();
  list.addSubnet(hostOf(prefix), Number(prefix.split('/')[1]), familyOf(prefix));
  return list.check(hostOf(address), familyOf(address));
}

const exact = (...fields: string[]): Record<string, Filter> =>
  Object.fromEntries(fields.map((field) => [field, (object, value) => String(object[field]) === value]));
const vrf_id: Filter = ({ vrf }, value) => String(vrf) === value;
const PRIMARY = { description: '', comments: '', tenant: null, tags: [], custom_fields: {} };

/** This is no index: it sees what is stored, and not the rest of a bulk request. */
function duplicateAddress({ id, address, vrf }: Json, tables: Tables) {
  if (vrf !== null && !tables['ipam/vrfs'].get(vrf).enforce_unique) return undefined;
  const host = `${hostOf(address)}/`;
  const twin = tables['ipam/ip-addresses']
    .values()
    .find((each) => each.id !== id && each.vrf === vrf && each.address.startsWith(host));
  const table = vrf === null ? 'global table' : `VRF ${tables['ipam/vrfs'].get(vrf).name}`;
  return twin && { address: [`Duplicate IP address found in ${table}: ${twin.address}`] };
}

export const MODELS: Record<string, Model> = {
  'extras/custom-fields': { unique: ['name'], filters: exact('name') },
  'extras/tags': { unique: ['name', 'slug'], filters: exact('name', 'slug') },
  'tenancy/tenant-groups': { unique: ['name', 'slug'], filters: exact('name') },
  // A tenant's name is unique only in its group, and a VRF's not at all.
  'tenancy/tenants': { filters: exact('name', 'slug') },
  'ipam/vrfs': { defaults: { enforce_unique: true }, filters: exact('name') },
  'ipam/prefixes': { defaults: { ...PRIMARY, vrf: null }, filters: { ...exact('prefix'), vrf_id } },
  'ipam/ip-ranges': {
    defaults: { ...PRIMARY, vrf: null, status: 'active' },
    filters: {
      vrf_id,
      parent: (range, value) => isInside(range.start_address, value) && isInside(range.end_address, value),
    },
  },
  'ipam/ip-addresses': {
    type: 'ipam.ipaddress',
    defaults: { ...PRIMARY, vrf: null, status: 'active', dns_name: '', assigned_object_id: null },
    filters: {
      vrf_id,
      address: ({ address }, value) => [address, hostOf(address)].includes(value),
      parent: ({ address }, value) => isInside(address, value),
      description__ic: ({ description }, value) => description.toLowerCase().includes(value.toLowerCase()),
    },
    check: duplicateAddress,
  },
  'vpn/l2vpns': {
    type: 'vpn.l2vpn',
    defaults: { ...PRIMARY, identifier: null, status: 'active' },
    unique: ['name', 'slug'],
    filters: {
      ...exact('identifier', 'name', 'slug'),
      identifier__gte: ({ identifier }, value) => identifier !== null && identifier >= Number(value),
      identifier__lte: ({ identifier }, value) => identifier !== null && identifier <= Number(value),
    },
  },
};
