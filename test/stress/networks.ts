import { type Address, parseAddress } from '../../lib/address/address.ts';
import { contains, masked, parseCidr } from '../../lib/address/cidr.ts';
import { poolName } from '../../lib/records/names.ts';
import { reservationNames } from '../../lib/store/format/reservation-names.ts';
import type { Json } from '../harness/client.ts';

/** With `addressPools`, `ipam` only describes what those offer. */
export type Network = { name: string; ipam: Json; addressPools?: Record<string, Json> };
export const REUSE_DELAY_MS = 2000;
const SLICE_PREFIX = 24;

const network = (name: string, ranges: string[], keys: Json = {}): Network => ({
  name,
  ipam: { network_name: name, ipRanges: ranges.map((range) => ({ range })), ...keys },
});

/** The lowest free address wins, so every pod on a network competes for the same few. */
export const NETWORKS = {
  wide: network('wide', ['10.20.0.0/22', 'fd00:20::/64'], { network_name: 'shared' }),
  narrow: network('narrow', ['10.20.0.0/23', 'fd00:20::/112'], { network_name: 'shared' }),
  plain: network('plain', ['10.21.0.0/22']),
  bare: network('bare', ['10.22.0.0/22'], { enable_overlapping_ranges: false }),
  lasting: network('lasting', ['10.23.0.0/22'], { sticky: true }),
  growing: network('growing', ['10.24.0.0/29', '10.25.0.0/22'], { range_selection: 'first-available' }),
  resting: network('resting', ['10.26.0.0/22'], { reuse_delay: `${REUSE_DELAY_MS}ms` }),
  sliced: network('sliced', [], { range: '10.32.0.0/16', node_slice_size: `/${SLICE_PREFIX}` }),
};

export const QUOTA = 6;

/** It shares its first subnet with `plain`. */
export const POOLED: Network = {
  ...network('pooled', ['10.21.0.0/22', '10.27.0.0/22'], { network_name: 'plain' }),
  addressPools: {
    limited: {
      networkName: 'plain',
      ranges: [{ cidr: '10.21.0.0/22', end: '10.21.0.200' }],
      quota: { perNamespace: QUOTA },
    },
    spare: { networkName: 'plain', ranges: [{ cidr: '10.27.0.0/22' }] },
  },
};

export const ipamOf = ({ ipam, addressPools }: Network) =>
  addressPools ? { pools: Object.keys(addressPools) } : ipam;

/** Where an address of a network has to be recorded. */
export function recordsOf({ ipam }: Network, text: string, node: string) {
  const address = parseAddress(text) as Address;
  const slice = ipam.node_slice_size && masked({ ...address, prefix: SLICE_PREFIX });
  const subnet =
    slice ?? ipam.ipRanges.map(({ range }) => parseCidr(range)).find((each) => contains(each, address));
  return {
    pool: poolName(ipam.network_name, subnet, slice && node),
    key: String(address.value - subnet.value),
    reservations:
      ipam.enable_overlapping_ranges === false ? [] : reservationNames(ipam.network_name, address),
  };
}

/** A reservation of the address layout, as the pool entry that it stands for. */
export function asEntry({ metadata: { annotations, uid }, spec }: Json) {
  const [, id] = /^hold:address:(.*)/.exec(spec.containerid ?? '') ?? [];
  if (id === undefined) return [];
  const [pool, address, networkName] = ['pool', 'address', 'network-name'].map(
    (key) => annotations[`whereabouts.cni.cncf.io/${key}`],
  );
  const subnet = parseCidr(pool.replace('address:', ''))!;
  return [
    {
      ...spec,
      id,
      uid,
      pool: poolName(networkName, subnet),
      key: String(parseAddress(address)!.value - subnet.value),
    },
  ];
}

/** The UID of a reservation that was a sole record once, by the pool, key and container of its entry. */
export function asMigratedEntry({ metadata: { annotations, labels, uid }, spec }: Json): [string, string][] {
  if (!labels?.['whereabouts.cni.cncf.io/owner']) return [];
  const [pool, address, name] = ['pool', 'address', 'network-name'].map(
    (key) => annotations[`whereabouts.cni.cncf.io/${key}`],
  );
  const home = Object.values(NETWORKS)
    .filter(({ ipam }) => ipam.network_name === name)
    .flatMap(({ ipam }) => ipam.ipRanges.map(({ range }) => parseCidr(range)))
    .find((subnet) => poolName(name, subnet) === pool);
  return home ? [[`${pool} ${parseAddress(address)!.value - home.value} ${spec.containerid}`, uid]] : [];
}
