import assert from 'node:assert/strict';
import { BlockList, isIPv6, SocketAddress } from 'node:net';
import { readManifests } from '../harness/client.ts';
import type { Cluster } from './cluster/cluster.ts';
import { SUBNET } from './cluster/lan.ts';
import { eventually } from './commands.ts';
import { CONF_DIR, writeOnHosts } from './hosts.ts';
import { apply, list } from './kubectl.ts';

export const PRIMARY_CONFIG = `${CONF_DIR}/01-whereabouts-e2e.conflist`;

export interface Network {
  /** Creates or changes the network, with these keys added to its `ipam`. A primary one calls `first` before its own plugin. */
  define(ipam?: object, first?: object[]): Promise<unknown>;
  /** What a pod needs to join it. */
  annotations: Record<string, string>;
  /** The addresses that the pod reports on it. */
  addresses(pod): string[];
  subnets: string[];
}

const family = (address: string) => (isIPv6(address) ? 'ipv6' : 'ipv4');

export function within(subnets: string[], address: string) {
  const blocks = new BlockList();
  for (const [base, length] of subnets.map((subnet) => subnet.split('/'))) {
    blocks.addSubnet(base, Number(length), family(base));
  }
  return blocks.check(address, family(address));
}

/** The dual-stack network that the container runtime gives every pod. */
export function primaryNetwork(cluster: Cluster): Network {
  const subnets = [SUBNET, 'fd00:18::/64'];
  const ipRanges = [{ range: subnets[0], range_start: '198.18.1.1' }, { range: subnets[1] }];
  return {
    subnets,
    annotations: {},
    addresses: (pod) => (pod.status.podIPs ?? []).map(({ ip }) => ip).filter((ip) => within(subnets, ip)),
    define(extra = {}, first = []) {
      const ipam = { type: 'whereabouts', ipRanges, routes: cluster.podRoutes, ...extra };
      const config = {
        cniVersion: '1.0.0',
        name: 'primary',
        plugins: [...first, { ...cluster.podLink, ipam }],
      };
      return writeOnHosts(cluster, PRIMARY_CONFIG, JSON.stringify(config));
    },
  };
}

/** The network of manifests/examples/`name`.yaml, which Multus attaches. */
export function exampleNetwork(cluster: Cluster, name: string): Network {
  const [definition, pod] = readManifests(`manifests/examples/${name}.yaml`);
  const config = JSON.parse(definition.spec.config);
  return {
    subnets: (config.ipam.ipRanges ?? [config.ipam]).map(({ range }) => range),
    annotations: pod.metadata.annotations,
    addresses: ({ metadata }) =>
      JSON.parse(metadata.annotations?.['k8s.v1.cni.cncf.io/network-status'] ?? '[]')
        .filter((status) => status.name.endsWith(`/${name}`))
        .flatMap((status) => status.ips),
    define(extra = {}) {
      const adapted = { ...config, master: cluster.uplink, ipam: { ...config.ipam, ...extra } };
      return apply({ ...definition, spec: { config: JSON.stringify(adapted) } });
    },
  };
}

/** In the address layout, a reservation stands for the entry too. */
export const isSole = ({ spec }) => spec.containerid?.startsWith('hold:address:');

const rowOf = ({ metadata, spec }) => [metadata.name.replaceAll('-', ':'), spec.podref];

/** The network's stored records, each as "address owner". Decoded here, so that the product does not judge itself. */
export async function records(network: Network) {
  const items = await list('ippools,overlappingrangeipreservations');
  const entries = items
    .filter(({ kind }) => kind === 'IPPool')
    .flatMap(({ spec }) =>
      Object.entries(spec.allocations).map(([offset, { podref }]) => [addressAt(spec.range, offset), podref]),
    );
  const reservations = items.filter(({ kind }) => kind !== 'IPPool').map(rowOf);
  const sole = items.filter(isSole).map(rowOf);
  const mine = (rows: string[][]) =>
    rows
      .filter(([address]) => within(network.subnets, address))
      .map((row) => row.join(' '))
      .sort();
  return { entries: mine([...entries, ...sole]), reservations: mine(reservations) };
}

// Good for the ranges used here: IPv6 ones end in "::" and are /64 or smaller.
function addressAt(range: string, offset: string) {
  const [base] = range.split('/');
  if (isIPv6(base)) {
    const groups = BigInt(offset).toString(16).padStart(16, '0').match(/.{4}/g)!;
    return new SocketAddress({ address: base + groups.join(':'), family: 'ipv6' }).address;
  }
  const bytes = Buffer.from(base.split('.').map(Number));
  bytes.writeUInt32BE(bytes.readUInt32BE() + Number(offset));
  return bytes.join('.');
}

/** Waits until entries and reservations are exactly what pods report: no duplicate, no leak, nothing unrecorded. */
export const audit = (network: Network) =>
  eventually(async () => {
    const pods = (await list('pods', '--all-namespaces')).filter((pod) => !pod.spec.hostNetwork);
    const reported = pods
      .flatMap((pod) =>
        network.addresses(pod).map((ip) => `${ip} ${pod.metadata.namespace}/${pod.metadata.name}`),
      )
      .sort();
    assert.deepEqual(await records(network), { entries: reported, reservations: reported });
  }, 120_000);
