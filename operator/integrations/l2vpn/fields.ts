// What an L2VPN's spec looks like in NetBox. No I/O.
import type { L2VPN } from '../../../lib/records/l2vpn.ts';
import { fitted, LONGEST_DESCRIPTION } from '../netbox/client.ts';
import { withMark } from '../netbox/mark.ts';
import { type Mark, markOn, type Requester } from './ownership.ts';
import type { L2vpnRecord } from './records.ts';

/**
 * NetBox lets L2VPNs share an identifier, but its database has a unique index on the slug. So the create of this slug
 * is the whole lock on an identifier: it holds between clusters, and against a deposed leader's late request.
 */
export const slugFor = (identifier: number): string => `whereabouts-vni-${identifier}`;

export type Spec = L2VPN['spec'] & { readonly name: string };

export type Fields = ReturnType<typeof fieldsFor>;

export function fieldsFor(
  spec: Spec,
  tenant: number | null,
  { cluster, object }: Requester,
  old?: L2vpnRecord,
) {
  const { name, type, identifier, description = '', comments = '', customFields = {} } = spec;
  const mark: Mark = { cluster, object, fields: Object.keys(customFields).sort() };
  const dropped = ((old && markOn(old))?.fields ?? []).filter((each) => old?.custom_fields[each]);
  const custom_fields: Record<string, string | null> = {
    ...Object.fromEntries(dropped.map((each) => [each, null])),
    ...customFields,
  };
  return {
    name,
    // One that NetBox's own operator made keeps its slug, which others may refer to.
    slug: old?.identifier === identifier ? old.slug : slugFor(identifier),
    type,
    identifier,
    tenant,
    description: fitted(description, LONGEST_DESCRIPTION),
    comments: withMark(comments, mark),
    custom_fields,
  };
}

export const shows = (record: L2vpnRecord, fields: Fields): boolean =>
  (['name', 'identifier', 'description', 'comments'] as const).every((key) => record[key] === fields[key]) &&
  record.type?.value === fields.type &&
  (record.tenant?.id ?? null) === fields.tenant &&
  Object.entries(fields.custom_fields).every(
    ([key, value]) => (record.custom_fields[key] ?? '') === (value ?? ''),
  );
