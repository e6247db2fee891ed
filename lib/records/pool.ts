import type { Address } from '../address/address.ts';
import { type Cidr, contains, parseCidr } from '../address/cidr.ts';
import type { Metadata } from '../kube/resource.ts';
import { isObject } from '../unknown.ts';
import { GROUP, type IPPool } from './kinds.ts';
import { poolName } from './names.ts';

export const POOL_ANNOTATIONS = {
  /** Changed by a write whose purpose is to make writes still in flight fail. */
  fence: `${GROUP}/fence`,
  /** A pool's name cannot be split into network, node and range, so we record the first two. */
  networkName: `${GROUP}/network-name`,
  node: `${GROUP}/node`,
} as const;

/** etcd's default limit of 1.5 MiB, less room for a release, a status or an annotation to be written. */
export const POOL_LIMIT_BYTES = 1_500_000;
export const POOL_WARNING_BYTES = 1_200_000;

/** Which pool, and how its addresses are recorded. */
export interface PoolRef {
  readonly name: string;
  readonly subnet: Cidr;
  readonly networkName: string;
  /** Set when the pool is one node's slice. */
  readonly node?: string;
  readonly reservations: boolean;
  /** Set when the network and node were read out of the pool's name, which can be split in several ways. */
  readonly guessed?: boolean;
}

export const poolRef = (parts: Omit<PoolRef, 'name'>): PoolRef => ({
  ...parts,
  name: poolName(parts.networkName, parts.subnet, parts.node),
});

/** Who an entry or a reservation is for. */
export interface Holder {
  readonly id: string;
  readonly podref: string;
  readonly ifname?: string;
}

export interface Entry extends Holder {
  readonly address: Address;
  /** As stored, which may not be how we would spell the offset. */
  readonly key: string;
}

export const sameHolder = (a: Holder, b: Holder): boolean =>
  a.id === b.id && a.podref === b.podref && a.ifname === b.ifname;

/** An IPPool as read. What cannot be understood is listed in `problems`, and no write of ours touches it. */
export interface Pool {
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
export function readPool(object: IPPool): Pool | undefined {
  const spec: unknown = object.spec;
  const range = isObject(spec) && typeof spec.range === 'string' ? parseCidr(spec.range) : undefined;
  if (!range || !isObject(spec)) return undefined;
  const entries = new Map<bigint, Entry>();
  const blocked = new Set<bigint>();
  const problems: string[] = [];
  for (const [key, value] of Object.entries(isObject(spec.allocations) ? spec.allocations : {})) {
    const address = addressAt(range, key);
    const holder = holderIn(value);
    if (address && holder && !entries.has(address.value)) {
      entries.set(address.value, { ...holder, address, key });
      continue;
    }
    if (address) blocked.add(address.value);
    const fault = !address
      ? 'is not an offset in the range'
      : holder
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

function holderIn(value: unknown): Holder | undefined {
  if (!isObject(value) || typeof value.id !== 'string') return undefined;
  const podref = typeof value.podref === 'string' ? value.podref : '';
  return { id: value.id, podref, ifname: (typeof value.ifname === 'string' && value.ifname) || undefined };
}
