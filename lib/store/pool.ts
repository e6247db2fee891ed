import { type Cidr, masked } from '../address/cidr.ts';
import type { Network } from '../config/network.ts';
import type { Metadata } from '../kube/resource.ts';
import { GROUP } from '../records/kinds.ts';
import { poolName } from '../records/names.ts';

export const POOL_ANNOTATIONS = {
  /** Changed by a write whose purpose is to make writes still in flight fail. */
  fence: `${GROUP}/fence`,
  /** A pool's name cannot be split into network, node and range, so we record the first two. */
  networkName: `${GROUP}/network-name`,
  node: `${GROUP}/node`,
  /** A network without reservations uses the pool, so only its entries show what is taken. */
  unreserved: `${GROUP}/unreserved`,
  /** Changed by each write of a migration. */
  migrated: `${GROUP}/migrated`,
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
  /** How a new address is stored, if not in the IPPool. One that exists is found in either layout. */
  readonly layout?: 'address';
  /** Set when the flat file asks for that, and the network itself does not say. */
  readonly defaultLayout?: 'address';
  /** Set when the network and node were read out of the pool's name, which can be split in several ways. */
  readonly guessed?: boolean;
}

export const poolRef = (parts: Omit<PoolRef, 'name'>): PoolRef => ({
  ...parts,
  name: poolName(parts.networkName, parts.subnet, parts.node),
});

/** With node slices, `subnet` is the slice. */
export const poolOf = (network: Network, subnet: Cidr, node?: string): PoolRef =>
  poolRef({
    networkName: network.networkName,
    reservations: network.reservations,
    subnet: masked(subnet),
    node,
    ...(network.layout === 'address' && { layout: network.layout }),
    ...(network.defaultLayout === 'address' && { defaultLayout: network.defaultLayout }),
  });

/** Slices and pools without reservations cannot. */
export const mayHaveSoleRecords = ({ reservations, node }: PoolRef): boolean =>
  reservations && node === undefined;

export const POOL_SIZE_REMEDY =
  'set "layout": "address", which has no such limit, or node_slice_size to give each node its own pool';

const fenceOf = ({ annotations }: Metadata) => annotations?.[POOL_ANNOTATIONS.fence];

/** Whether anything but the pool's status or labels changed between two versions. */
export const wasWritten = (old: Metadata, now: Metadata): boolean =>
  old.generation !== now.generation || fenceOf(old) !== fenceOf(now);

/** Each write of ours changes the fence. */
export function wasEditedOrRestored(old: Metadata, now: Metadata): boolean {
  const growth = (now.generation ?? 0) - (old.generation ?? 0);
  return growth < 0 || (growth > 0 && fenceOf(old) === fenceOf(now));
}

/** More would queue for connections, where every request turns slow and other calls wait behind them all. */
export const POOLS_AT_ONCE = 8;
