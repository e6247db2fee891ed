import { formatCidr } from '../../lib/address/cidr.ts';
import type { NetworkUsage } from '../../lib/inventory/network-usage.ts';
import { shareTaken } from '../../lib/inventory/pool-usage.ts';
import type { PoolSummary } from './summary.ts';

export type NetworkSummary = ReturnType<typeof summariseNetwork>;

export const summariseNetwork = (network: NetworkUsage) => ({
  name: network.name,
  capacity: network.total,
  free: network.free,
  usage: shareTaken(network),
  ranges: [...new Set(network.ranges.map(({ subnet }) => formatCidr(subnet)))],
  pools: network.pools,
});

/** Definitions are cluster-wide. One that has left no trace in this namespace's records may not use them at all. */
export const isInUse = ({ pools, free, capacity }: NetworkSummary): boolean =>
  pools.length > 0 || free < capacity;

/** Whether one of its pools has the same figures, so that showing the network's would say nothing new. */
export const mirrorsPool = (network: NetworkSummary, pools: readonly PoolSummary[]): boolean =>
  pools.some(
    ({ name, capacity, free }) =>
      capacity === network.capacity && free === network.free && network.pools.includes(name),
  );
