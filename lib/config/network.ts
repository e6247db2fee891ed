import type { Address, Family } from '../address/address.ts';
import type { Cidr } from '../address/cidr.ts';
import type { Span, Spans } from '../address/spans.ts';
import type { Dns, ResultAddress, Route } from '../cni/result.ts';

/** One condition on a node's labels, as in a Kubernetes label selector. */
export interface LabelRequirement {
  readonly key: string;
  readonly operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  readonly values: readonly string[];
}

export interface Range {
  /** Masked. It names the pool and gives results their prefix length. */
  readonly subnet: Cidr;
  /** What may be handed out: the usable span, within the bounds, less exclusions and gateways. */
  readonly allowed: Spans;
  /** Set when nothing is allowed: a clause that names the exclusions to blame. */
  readonly whyEmpty?: string;
  /** `pick_addresses` that are allowed, in the order given. When present, these are the only candidates. */
  readonly picks?: readonly bigint[];
  /** The range's own gateway, or else the network's when it is of this family. */
  readonly gateway?: Address;
  /** Added to the network's routes when this range supplies an address. */
  readonly routes: readonly Route[];
  /** All must hold. Empty matches every node. */
  readonly nodeSelector: readonly LabelRequirement[];
}

export const LAYOUTS = ['ippool', 'address'] as const;

/** How an address is stored: as an entry in an IPPool with a reservation, or as a reservation alone. */
export type Layout = (typeof LAYOUTS)[number];

/** An `ipam` block merged with the flat file, checked and normalised. */
export interface Network {
  /** The CNI config's `name`. */
  readonly name: string;
  /** `network_name`: the address space. Empty for the shared one. */
  readonly networkName: string;
  /** The names of its AddressPools, in order. With any, the config has no ranges. */
  readonly pools: readonly string[];
  /** The top-level `range` first, then `ipRanges`. */
  readonly ranges: readonly Range[];
  readonly rangeSelection: 'all' | 'first-available';
  /** `addresses`. */
  readonly staticAddresses: readonly ResultAddress[];
  /** `shared_addresses`: any number of pods may request these, so they are never recorded. */
  readonly sharedAddresses: readonly (Span & { readonly family: Family })[];
  readonly routes: readonly Route[];
  readonly dns: Dns;
  /** `enable_overlapping_ranges`: whether each address also gets a reservation. */
  readonly reservations: boolean;
  /** How new addresses are stored. */
  readonly layout: Layout;
  /** What the flat file asks for, if the network itself does not say. Not every network can follow it. */
  readonly defaultLayout?: Layout;
  /** `node_slice_size`, as a prefix length and as written. With it there is exactly one range. */
  readonly slice?: { readonly prefix: number; readonly text: string };
  /** With `container`, the pod names in a call are ignored. */
  readonly owner: 'pod' | 'container';
  /** `fail_status_when_full`. */
  readonly failsStatusWhenFull: boolean;
  readonly sticky: boolean;
  /** 0 when a freed address does not rest. */
  readonly reuseDelayMs: number;
  readonly sleepForRaceMs: number;
  /** Likely typos and values that were ignored. */
  readonly warnings: readonly string[];
}

/** False for a network that has only static addresses, and so needs no API server. */
export const allocates = ({ ranges, pools }: Network): boolean => ranges.length + pools.length > 0;
