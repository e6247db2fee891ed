import { type Address, sameAddress } from '../address/address.ts';
import type { Layout } from '../config/network.ts';
import type { Metadata } from '../kube/resource.ts';
import { nameEndings } from './format/reservation-names.ts';
import type { Owner } from './owner.ts';
import type { PoolRef } from './pool.ts';

/** What is stored of an address beyond its owner. The Go plugins store next to none of it. */
export interface Details {
  /** The CNI config's `name`. */
  readonly network?: string;
  readonly node?: string;
  readonly podUid?: string;
  /** The AddressPool that gave it, and whose quota it counts against. */
  readonly addressPool?: string;
  readonly writtenAtMs?: number;
  /** Undefined when its network was not sticky at the time. */
  readonly sticky?: boolean;
  readonly reuseDelayMs?: number;
  /** On whose word it was made again. A pod can write its own network status, so `pod` is the weakest. */
  readonly restoredBy?: 'node' | 'pod' | 'claim';
}

export interface Place {
  readonly pool: PoolRef;
  readonly address: Address;
}

/** One owner's hold on one address. */
export interface Allocation extends Place {
  /** Of its records. */
  readonly namespace: string;
  readonly layout: Layout;
  readonly owner: Owner;
  readonly state: 'attached' | 'sticky' | 'claimed' | 'retained' | 'cooling' | 'unknown';
  /** `inherited`: they were written for an earlier sandbox. `ifName` survives where a CRD prunes the owner's. */
  readonly details?: Details & { readonly inherited: boolean; readonly ifName?: string };
  /** Whether overlapping pools are kept from giving out the address. */
  readonly exclusive: boolean;
  /** Someone else who has the address through an overlapping pool. */
  readonly rival?: Owner;
  /** An ADD has yet to decide whether it may keep the address. */
  readonly provisional?: boolean;
  /** A migration was cut short, or is under way. */
  readonly migrating?: boolean;
  /** The API objects that stand for this address alone. */
  readonly objects: readonly Metadata[];
}

export function stateOf(owner: Owner): Allocation['state'] {
  if (owner.kind === 'claim') return owner.retain ? 'retained' : 'claimed';
  if (owner.kind === 'service') return owner.containerId ? 'attached' : 'retained';
  const states = {
    sandbox: 'attached',
    'stateful-pod': 'sticky',
    nobody: 'cooling',
    unknown: 'unknown',
  } as const;
  return states[owner.kind];
}

/** An object that keeps an address from being given out. A remnant is one that is part of no allocation. */
export interface AddressRecord {
  readonly metadata: Metadata;
  readonly owner: Owner;
  readonly details: Details;
  /** See `Allocation`. */
  readonly provisional?: boolean;
  /** A Go plugin's record says none of these three: ask `isAt`. */
  readonly address?: Address;
  readonly poolName?: string;
  readonly networkName?: string;
}

/** A Go plugin's record has only its name, which cannot be read back. So each address is tried against it. */
export const isAt = ({ address: known, metadata }: AddressRecord, address: Address): boolean =>
  known ? sameAddress(known, address) : nameEndings(address).some((end) => `-${metadata.name}`.endsWith(end));

/** What becomes of an address when its sandbox goes. */
export interface ReleasePolicy {
  readonly sticky: boolean;
  readonly reuseDelayMs: number;
}
