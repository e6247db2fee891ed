// Whose each address in NetBox is, and what to write so that it shows a pool's allocations. No I/O.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { formatAddress } from '../../../lib/address/address.ts';
import { formatCidr } from '../../../lib/address/cidr.ts';
import { includes, union } from '../../../lib/address/spans.ts';
import type { Exclusion } from '../../../lib/config/bounds.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { describeOwner } from '../../../lib/store/owner-ref.ts';
import type { AddressFields, Changes, IpAddress } from './addresses.ts';
import { fitted, LONGEST_DESCRIPTION } from './client.ts';
import { type VrfId, vrfOf } from './lookup.ts';
import { markIn, withMark } from './mark.ts';

const LONGEST_POOL_NAME = 40;

const MARK = z.object({
  cluster: z.string(),
  pool: z.string(),
  network: z.string(),
  address: z.string(),
  vrf: z.int().nullable(),
});

export interface Author {
  readonly cluster: string;
  readonly pool: string;
}

/** What all of a pool's addresses have in common. */
export interface Template extends Author {
  /** The pool's address space. */
  readonly network: string;
  readonly vrf: VrfId;
  readonly tenant: number | null;
  readonly tags: readonly number[];
}

/** The end of each description, by which a pool's addresses are found once it no longer names their prefix. */
export const signatureOf = ({ cluster, pool }: Author): string =>
  `(pool ${pool.slice(0, LONGEST_POOL_NAME)}, cluster ${cluster})`;

/** A mark counts only where it was written. An address that someone has put on an interface is now theirs. */
function markOn(object: IpAddress, cluster: string) {
  const mark = markIn(object.comments, MARK);
  const isInPlace = mark?.address === formatAddress(object.address) && mark.vrf === vrfOf(object);
  return isInPlace && mark.cluster === cluster && object.assigned_object_id === null ? mark : undefined;
}

export const isMadeBy = (object: IpAddress, { cluster, pool }: Author): boolean =>
  markOn(object, cluster)?.pool === pool;

/** Pools of one address space keep off each other's addresses without NetBox. */
export function isForeign(object: IpAddress, author: Author & Pick<Template, 'network'>): boolean {
  const mark = markOn(object, author.cluster);
  return mark?.pool !== author.pool && mark?.network !== author.network;
}

/** `notes` are the comments that the address has now. */
export function fieldsFor(allocation: Allocation, template: Template, notes = ''): AddressFields {
  const { address, state, details } = allocation;
  const { cluster, pool, network, vrf, tenant, tags } = template;
  const owner = describeOwner(allocation.owner.ref);
  const node = state === 'sticky' ? undefined : details?.node;
  const signature = signatureOf(template);
  const subject = fitted(node ? `${owner} on ${node}` : owner, LONGEST_DESCRIPTION - signature.length - 1);
  return {
    address: formatCidr({ ...address, prefix: allocation.pool.subnet.prefix }),
    vrf,
    status: state === 'attached' ? 'active' : 'reserved',
    tenant,
    tags,
    description: `${subject} ${signature}`,
    comments: withMark(notes, { cluster, pool, network, address: formatAddress(address), vrf, owner, node }),
  };
}

/** Whether `fieldsFor` gives the same for two allocations of one address, at a fraction of its cost. */
export const looksSame = (a: Allocation | undefined, b: Allocation | undefined): boolean =>
  a?.owner.ref === b?.owner.ref &&
  a?.state === b?.state &&
  a?.details?.node === b?.details?.node &&
  a?.pool.subnet.prefix === b?.pool.subnet.prefix;

const shows = (object: IpAddress, wanted: AddressFields): boolean =>
  formatCidr(object.address) === wanted.address &&
  object.status.value === wanted.status &&
  (object.tenant?.id ?? null) === wanted.tenant &&
  isDeepStrictEqual(new Set(object.tags.map(({ id }) => id)), new Set(wanted.tags)) &&
  object.description === wanted.description &&
  object.comments === wanted.comments;

export interface Comparison {
  readonly template: Template;
  /** By address. */
  readonly wanted: ReadonlyMap<string, Allocation>;
  /** Addresses at which nothing is removed. */
  readonly spared: ReadonlySet<string>;
  /** All that NetBox has at the wanted addresses, and at those that may have been freed. */
  readonly found: readonly IpAddress[];
  readonly ranges: readonly Exclusion[];
}

export function planChanges({ template, wanted, spared, found, ranges }: Comparison): Changes {
  const oldestFirst = found.toSorted((a, b) => a.id - b.id);
  const byAddress = Map.groupBy(oldestFirst, ({ address }) => formatAddress(address));
  const rangesOf = (family: number) => union(ranges.filter((each) => each.family === family));
  const taken = { 4: rangesOf(4), 6: rangesOf(6) };
  const create: AddressFields[] = [];
  const update: Changes['update'][number][] = [];
  const kept = new Set<IpAddress>();
  for (const [host, allocation] of wanted) {
    const { family, value } = allocation.address;
    const there = byAddress.get(host) ?? [];
    // A create that was sent twice leaves two in a VRF that allows it. The oldest stays.
    const own = there.find((each) => !isForeign(each, template));
    const fields = fieldsFor(allocation, template, own?.comments);
    if (own) kept.add(own);
    if (own && !shows(own, fields)) update.push({ id: own.id, ...fields });
    if (there.length === 0 && !includes(taken[family], value)) create.push(fields);
  }
  const surplus = found.filter(
    (each) => !kept.has(each) && isMadeBy(each, template) && !spared.has(formatAddress(each.address)),
  );
  return { create, update, remove: surplus.map(({ id }) => id) };
}
