import type { Address } from '../../address/address.ts';
import { type Cidr, contains, parseCidr } from '../../address/cidr.ts';
import type { Cooldown } from '../../allocation/choose.ts';
import type { Metadata } from '../../kube/resource.ts';
import type { IPPool } from '../../records/kinds.ts';
import { isObject } from '../../unknown.ts';
import { holdOf, type StoredOwner, storedOwnerIn } from './stored-owner.ts';

export interface Entry extends StoredOwner {
  readonly address: Address;
  /** As stored, which may not be how we would spell the offset. */
  readonly key: string;
  readonly cooldown?: Cooldown;
}

export function entryOf({ id, podref, ifname }: StoredOwner, address: Address, key: string): Entry {
  const hold = holdOf(id);
  return { id, podref, ifname, address, key, cooldown: hold?.kind === 'rest' ? hold : undefined };
}

/** An IPPool as read. What cannot be understood is listed in `problems`, and no write of ours touches it. */
export interface ParsedPool {
  readonly metadata: Metadata;
  /** As written: offsets count from its address, host bits included. */
  readonly range: Cidr;
  readonly entries: ReadonlyMap<bigint, Entry>;
  /** Addresses of malformed entries. They count as taken. */
  readonly blocked: ReadonlySet<bigint>;
  readonly problems: readonly string[];
  /** About what etcd stores, without managed fields, which our writes drop. */
  readonly bytes: number;
}

/** Undefined when the pool has no readable range, so that its keys mean nothing. */
export function readPool(object: IPPool): ParsedPool | undefined {
  const spec: unknown = object.spec;
  const range = isObject(spec) && typeof spec.range === 'string' ? parseCidr(spec.range) : undefined;
  if (!range || !isObject(spec)) return undefined;
  const entries = new Map<bigint, Entry>();
  const blocked = new Set<bigint>();
  const problems: string[] = [];
  for (const [key, value] of Object.entries(isObject(spec.allocations) ? spec.allocations : {})) {
    const address = addressAt(range, key);
    const owner = storedOwnerIn(value);
    if (address && owner && !entries.has(address.value)) {
      entries.set(address.value, entryOf(owner, address, key));
      continue;
    }
    if (address) blocked.add(address.value);
    const fault = !address
      ? 'is not an offset in the range'
      : owner
        ? 'repeats another key'
        : 'has no container ID';
    problems.push(`entry ${JSON.stringify(key.slice(0, 60))} of pool ${object.metadata.name} ${fault}`);
  }
  const bytes = JSON.stringify({
    ...object,
    metadata: { ...object.metadata, managedFields: undefined },
  }).length;
  return { metadata: object.metadata, range, entries, blocked, problems, bytes };
}

function addressAt(range: Cidr, key: string): Address | undefined {
  if (!/^\s*[+-]?\d{1,60}\s*$/.test(key)) return undefined;
  const address = { family: range.family, value: range.value + BigInt(key) };
  return contains(range, address) ? address : undefined;
}
