// From the names in a spec to NetBox's IDs. Few of its names are unique, so one that fits twice is refused.
import { z } from 'zod';
import { formatCidr, parseCidr, sameSubnet, type Cidr } from '../../../lib/address/cidr.ts';
import { escapeText } from '../../../lib/escape.ts';
import { some } from '../../../lib/words.ts';
import { Refusal } from '../common/refusal.ts';
import { type NetBox, REFERENCE } from './client.ts';

export const NAMED = REFERENCE.extend({ name: z.string(), slug: z.string() });
const VRF = NAMED.omit({ slug: true });
const PREFIX = REFERENCE.extend({ prefix: z.string(), vrf: REFERENCE.nullable() });

/** A VRF's ID. The global table is null. */
export type VrfId = number | null;

export const inVrf = (vrf: VrfId) => ({ vrf_id: vrf ?? 'null' });
export const vrfOf = ({ vrf }: { readonly vrf: { id: number } | null }): VrfId => vrf?.id ?? null;

export const isCalled = ({ name, slug }: z.output<typeof NAMED>, text: string): boolean =>
  name === text || slug === text;

const quoted = (name: string): string => escapeText(JSON.stringify(name));

function onlyId(kind: 'Tenant' | 'Tag' | 'VRF' | 'Prefix', title: string, found: readonly { id: number }[]) {
  const [id, ...others] = new Set(found.map((each) => each.id));
  if (id === undefined)
    throw new Refusal(`Unknown${kind}`, `NetBox has no ${title}: create it there, or correct the spec`);
  if (others.length === 0) return id;
  const ids = some([id, ...others].map(String));
  throw new Refusal(
    `Ambiguous${kind}`,
    `NetBox has more than one ${title} (IDs ${ids}): make it unique there`,
  );
}

async function findNamed(netbox: NetBox, kind: 'Tenant' | 'Tag', path: string, names: readonly string[]) {
  const found = [
    ...(await netbox.listAny(path, NAMED, ['name', names])),
    ...(await netbox.listAny(path, NAMED, ['slug', names])),
  ];
  return names.map((name) => {
    const matches = found.filter((each) => isCalled(each, name));
    return onlyId(kind, `${kind.toLowerCase()} ${quoted(name)}`, matches);
  });
}

export async function findTenant(netbox: NetBox, name: string | undefined): Promise<number | null> {
  const [id = null] = await findNamed(netbox, 'Tenant', 'tenancy/tenants/', name ? [name] : []);
  return id;
}

export const findTags = async (netbox: NetBox, names: readonly string[] = []): Promise<number[]> => [
  ...new Set(await findNamed(netbox, 'Tag', 'extras/tags/', names)),
];

export async function findVrf(netbox: NetBox, name: string | undefined): Promise<VrfId> {
  if (!name) return null;
  const matches = (await netbox.list('ipam/vrfs/', VRF, { name })).filter((each) => each.name === name);
  return onlyId('VRF', `VRF ${quoted(name)}`, matches);
}

export async function checkPrefixes(netbox: NetBox, prefixes: readonly Cidr[], vrf: VrfId, vrfName?: string) {
  const found = await netbox.listAny(
    'ipam/prefixes/',
    PREFIX,
    ['prefix', prefixes.map(formatCidr)],
    inVrf(vrf),
  );
  const table = vrfName ? `VRF ${quoted(vrfName)}` : 'the global table';
  for (const prefix of prefixes) {
    const matches = found.filter((each) => {
      const cidr = parseCidr(each.prefix);
      return vrfOf(each) === vrf && cidr && sameSubnet(cidr, prefix);
    });
    onlyId('Prefix', `prefix ${formatCidr(prefix)} in ${table}`, matches);
  }
}
