// A network with AddressPools, as the networks with ranges that it stands for.
import { formatAddress } from '../address/address.ts';
import { touches } from '../address/spans.ts';
import { CniError, Code } from '../cni/error.ts';
import { exclusionOf } from '../config/bounds.ts';
import type { Network } from '../config/network.ts';
import type { NamedPool } from './pool.ts';

/** The network of someone who names one pool and has no CNI config. */
export const networkNaming = (pool: string): Network => ({
  name: '',
  networkName: '',
  pools: [pool],
  ranges: [],
  rangeSelection: 'first-available',
  staticAddresses: [],
  sharedAddresses: [],
  routes: [],
  dns: {},
  reservations: true,
  layout: 'address',
  owner: 'container',
  failsStatusWhenFull: false,
  sticky: false,
  reuseDelayMs: 0,
  sleepForRaceMs: 0,
  warnings: [],
});

/** The network as if it had this pool's ranges and settings itself. */
export const networkOfPool = (network: Network, pool: NamedPool): Network => ({
  ...network,
  pools: [pool.name],
  networkName: pool.networkName,
  ranges: pool.ranges,
  sticky: network.owner === 'pod' && (pool.sticky ?? network.sticky),
  reuseDelayMs: pool.reuseDelayMs ?? network.reuseDelayMs,
});

/** For what must be decided before a pool is chosen. It is sticky if an address may be. */
export const networkOfAll = (network: Network, pools: readonly NamedPool[]): Network => ({
  ...network,
  ranges: pools.flatMap(({ ranges }) => ranges),
  sticky: network.sticky || pools.some((pool) => networkOfPool(network, pool).sticky),
  reuseDelayMs: 0,
});

/** Static and shared addresses are never recorded, so no pool may give them too. */
export function refuseUnrecorded({ staticAddresses, sharedAddresses }: Network, pool: NamedPool): void {
  const clash = [...staticAddresses.map(({ address }) => exclusionOf(address)), ...sharedAddresses].find(
    (span) =>
      pool.ranges.some(({ subnet, allowed }) => subnet.family === span.family && touches(allowed, span)),
  );
  if (!clash) return;
  const address = formatAddress({ family: clash.family, value: clash.first });
  throw new CniError(
    Code.invalidConfig,
    `${address} is in addresses or shared_addresses, but AddressPool ${pool.name} could give it to another pod (add it to spec.reserved)`,
  );
}
