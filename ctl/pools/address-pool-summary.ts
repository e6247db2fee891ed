import { formatAddress } from '../../lib/address/address.ts';
import {
  addressPoolUsage,
  type AddressPoolUsage,
  overlappersOf,
} from '../../lib/inventory/address-pool-usage.ts';
import { shareTaken } from '../../lib/inventory/pool-usage.ts';
import type { Records } from '../../lib/inventory/snapshot.ts';
import { describeRange, isUsable, type NamedPool, type ReadPool } from '../../lib/pools/pool.ts';
import { keyOf } from '../../lib/records/names.ts';
import type { Pool } from '../../lib/store/listing.ts';

export type AddressPoolSummary = ReturnType<typeof summariseAddressPool>;

const UNUSED: AddressPoolUsage = {
  total: 0n,
  free: 0n,
  allocations: [],
  own: [],
  held: 0,
  namespaces: [],
  outside: [],
};

export const summariseAddressPools = (records: Records, stored: readonly Pool[]): AddressPoolSummary[] =>
  [...(records.addressPools?.values() ?? [])].map((pool) =>
    summariseAddressPool(pool, records, isUsable(pool) ? addressPoolUsage(pool, stored) : undefined),
  );

function stateOf({ deleting, draining }: NamedPool, { free }: AddressPoolUsage) {
  if (draining) return deleting ? 'deleting' : 'draining';
  return free === 0n ? 'exhausted' : 'ready';
}

/** As for other pools, `used` leaves out what is held. */
export function summariseAddressPool(read: ReadPool, records: Records, usage = UNUSED) {
  const pool = isUsable(read) ? read : undefined;
  const users = [...(records.definitions?.values() ?? [])].filter(({ networks }) =>
    networks.some(({ pools }) => pools.includes(read.name)),
  );
  return {
    name: read.name,
    state: pool ? stateOf(pool, usage) : ('invalid' as const),
    problem: 'problem' in read ? read.problem : undefined,
    networkName: pool?.networkName,
    ranges: pool?.ranges.map(describeRange) ?? [],
    networks: users.map(keyOf),
    capacity: usage.total,
    used: usage.allocations.length - usage.held,
    held: usage.held,
    free: usage.free,
    usage: shareTaken(usage),
    namespaces: usage.namespaces,
    outside: usage.outside.map(({ allocation: { address, owner }, reason }) => ({
      address: formatAddress(address),
      owner: owner.ref,
      reason,
    })),
    overlaps: pool ? overlappersOf(pool, records) : [],
  };
}
