// Reads and writes NetBox's IP addresses and ranges.
import { z } from 'zod';
import { type Cidr, formatCidr, parseCidr } from '../../../lib/address/cidr.ts';
import { isObject } from '../../../lib/unknown.ts';
import type { ExternalHolder } from '../common/external.ts';
import type { Call } from '../common/server.ts';
import { batches, CHOICE, type NetBox, REFERENCE } from './client.ts';
import { inVrf, type VrfId, vrfOf } from './lookup.ts';

const ADDRESSES = 'ipam/ip-addresses/';
const RANGES = 'ipam/ip-ranges/';
/** NetBox needs seconds for this many, and holds a lock on all its addresses meanwhile. */
const BATCH_SIZE = 100;

const CIDR = z.string().transform(parseCidr).pipe(z.custom<Cidr>(Boolean, 'not an address with a mask'));
const SHARED = REFERENCE.extend({ vrf: REFERENCE.nullable(), description: z.string() });
const RANGE = SHARED.extend({ start_address: CIDR, end_address: CIDR });
const ADDRESS = SHARED.extend({
  address: CIDR,
  status: CHOICE,
  tenant: REFERENCE.nullable(),
  tags: z.array(REFERENCE),
  comments: z.string(),
  dns_name: z.string(),
  assigned_object_id: z.int().nullable(),
});

export type IpAddress = z.output<typeof ADDRESS>;

export interface AddressFields {
  readonly address: string;
  readonly vrf: VrfId;
  readonly status: 'active' | 'reserved';
  readonly tenant: number | null;
  readonly tags: readonly number[];
  readonly description: string;
  readonly comments: string;
}

export interface Changes {
  readonly create: readonly AddressFields[];
  readonly update: readonly (AddressFields & { readonly id: number })[];
  readonly remove: readonly number[];
}

export type Operation = keyof Changes;

async function listInVrf(netbox: NetBox, vrf: VrfId, filter: [string, readonly string[]]) {
  const found = await netbox.listAny(ADDRESSES, ADDRESS, filter, inVrf(vrf));
  return found.filter((each) => vrfOf(each) === vrf);
}

export const addressesIn = (netbox: NetBox, vrf: VrfId, prefixes: readonly Cidr[]): Promise<IpAddress[]> =>
  listInVrf(netbox, vrf, ['parent', prefixes.map(formatCidr)]);

export const addressesAt = (netbox: NetBox, vrf: VrfId, hosts: readonly string[]): Promise<IpAddress[]> =>
  listInVrf(netbox, vrf, ['address', hosts]);

/** In all VRFs. NetBox has no filter for an address's comments. */
export const addressesDescribed = (netbox: NetBox, text: string): Promise<IpAddress[]> =>
  netbox.list(ADDRESSES, ADDRESS, { description__ic: text });

export const holderOf = (
  netbox: NetBox,
  { id, address, description, dns_name }: IpAddress,
): ExternalHolder => ({
  family: address.family,
  first: address.value,
  last: address.value,
  description: [dns_name, description].filter(Boolean).join(': '),
  url: netbox.linkTo(ADDRESSES, id),
});

/** All of the VRF, since the filter for a prefix misses a range that reaches beyond it. */
export async function rangesIn(netbox: NetBox, vrf: VrfId): Promise<ExternalHolder[]> {
  const found = await netbox.list(RANGES, RANGE, inVrf(vrf));
  return found
    .filter((each) => vrfOf(each) === vrf)
    .map(({ id, start_address: start, end_address: end, description }) => ({
      family: start.family,
      first: start.value,
      last: end.value,
      description,
      url: netbox.linkTo(RANGES, id),
    }));
}

/** Gives NetBox's reasons for what it has refused. A refusal does not hold up the other batches. */
export async function applyChanges(
  netbox: NetBox,
  { create, update, remove }: Changes,
  count: (operation: Operation, addresses: number) => void,
): Promise<string[]> {
  const reasons: string[] = [];

  async function send(operation: Operation, method: Call['method'], batch: readonly object[]) {
    const { status, body } = await netbox.call({ method, path: ADDRESSES, body: batch, accept: [400, 409] });
    if (status < 300) count(operation, batch.length);
    return status < 300 ? undefined : { errors: body };
  }

  async function sendAll(operation: Operation, method: Call['method'], objects: readonly object[]) {
    for (const batch of batches(objects, BATCH_SIZE)) {
      const refused = await send(operation, method, batch);
      if (refused) reasons.push(netbox.quote(refused.errors));
    }
  }

  /** One bad address fails its whole batch, and the reply says which it is. */
  async function createAll(batch: readonly AddressFields[]): Promise<void> {
    const refused = await send('create', 'POST', batch);
    if (!refused) return;
    const errors: unknown[] = Array.isArray(refused.errors) ? refused.errors : [];
    const rest = batch.filter(({ address }, index) => {
      const error = errors[index] ?? refused.errors;
      if (isObject(error) && Object.keys(error).length === 0) return true;
      reasons.push(`${address}: ${netbox.quote(error)}`);
      return false;
    });
    await sendAll('create', 'POST', rest);
  }

  const ids = remove.map((id) => ({ id }));
  await sendAll('remove', 'DELETE', ids);
  await sendAll('update', 'PATCH', update);
  for (const batch of batches(create, BATCH_SIZE)) await createAll(batch);
  return reasons;
}
