// Reads and writes NetBox's L2VPNs. They are called records here, since an L2VPN is the Kubernetes object.
import { z } from 'zod';
import { isObject } from '../../../lib/unknown.ts';
import { Refusal } from '../common/refusal.ts';
import type { Call } from '../common/server.ts';
import { CHOICE, type NetBox, REFERENCE } from '../netbox/client.ts';
import { NAMED } from '../netbox/lookup.ts';

const PATH = 'vpn/l2vpns/';

const VERSION = REFERENCE.extend({ identifier: z.number().nullable(), last_updated: z.string().nullable() });
const RECORD = VERSION.extend({
  name: z.string(),
  slug: z.string(),
  type: CHOICE.nullable(),
  tenant: NAMED.nullable(),
  description: z.string(),
  comments: z.string(),
  custom_fields: z.record(z.string(), z.unknown()),
});

export type L2vpnRecord = z.output<typeof RECORD>;

export interface Bounds {
  readonly first: number;
  readonly last: number;
}

/** `taken`: another record has the name, the slug, or both. */
export type Write =
  | { readonly kind: 'stored'; readonly record: L2vpnRecord }
  | { readonly kind: 'taken'; readonly name: boolean; readonly slug: boolean };

export const linkTo = (netbox: NetBox, { id }: L2vpnRecord): string => netbox.linkTo(PATH, id);

export const allVersions = (netbox: NetBox) => netbox.list(PATH, VERSION);

/** Of every type, the oldest first. */
export async function recordsBetween(netbox: NetBox, { first, last }: Bounds): Promise<L2vpnRecord[]> {
  const found = await netbox.list(PATH, RECORD, { identifier__gte: first, identifier__lte: last });
  return found
    .filter(({ identifier }) => identifier !== null && first <= identifier && identifier <= last)
    .sort((a, b) => a.id - b.id);
}

export const recordsAt = (netbox: NetBox, identifier: number): Promise<L2vpnRecord[]> =>
  recordsBetween(netbox, { first: identifier, last: identifier });

export const recordWithSlug = async (netbox: NetBox, slug: string): Promise<L2vpnRecord | undefined> =>
  (await netbox.list(PATH, RECORD, { slug })).find((each) => each.slug === slug);

export const createRecord = (netbox: NetBox, fields: object): Promise<Write> =>
  write(netbox, { method: 'POST', path: PATH, body: fields });

export const updateRecord = async (netbox: NetBox, record: L2vpnRecord, fields: object): Promise<Write> =>
  write(netbox, { method: 'PATCH', ...(await ifUnchanged(netbox, record)), body: fields });

export async function deleteRecord(netbox: NetBox, record: L2vpnRecord): Promise<void> {
  await netbox.call({ method: 'DELETE', ...(await ifUnchanged(netbox, record)) });
}

/** Ties a write to the version that was judged. Lists carry no ETag, and before NetBox 4.6 nothing does. */
async function ifUnchanged(netbox: NetBox, { id, last_updated }: L2vpnRecord): Promise<Call> {
  const path = `${PATH}${id}/`;
  const { body, headers } = await netbox.call({ path });
  if (VERSION.safeParse(body).data?.last_updated !== last_updated)
    throw new Error(`L2VPN ${id} in NetBox has just changed`);
  return { path, headers: headers.etag ? { 'if-match': headers.etag } : {} };
}

async function write(netbox: NetBox, call: Call): Promise<Write> {
  const { status, body } = await netbox.call({ ...call, accept: [400] });
  if (status !== 400) {
    const record = RECORD.safeParse(body).data;
    if (record) return { kind: 'stored', record };
    throw new Error('NetBox has answered a write with something other than an L2VPN');
  }
  const says = (field: string): boolean =>
    isObject(body) && /already exists/.test(JSON.stringify(body[field] ?? ''));
  if (says('name') || says('slug')) return { kind: 'taken', name: says('name'), slug: says('slug') };
  const reason = netbox.quote(body);
  if (!/does not exist for this object type|Unknown field name/.test(reason))
    throw new Refusal('Rejected', `NetBox has refused the L2VPN: ${reason}`);
  const remedy = 'create it in NetBox, as text for VPN > L2VPN';
  throw new Refusal('UnknownCustomField', `A custom field is missing: ${remedy}. NetBox says: ${reason}`);
}
