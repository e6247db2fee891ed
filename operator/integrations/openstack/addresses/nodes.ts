// Which Neutron port is a node's. Neither Nova nor a metadata service is asked.
import type { V1NodeSpec, V1NodeStatus } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../../../../lib/kube/resource.ts';
import type { Table } from '../../../../lib/kube/tables.ts';
import type { Labels } from '../../../../lib/pools/selector.ts';
import { OPENSTACK_ANNOTATIONS } from '../../../../lib/records/openstack.ts';
import { NODES } from '../../../../lib/records/pod.ts';
import { cacheSpec } from '../../../runtime/watch-cache.ts';
import { listed } from '../cloud/match.ts';
import type { Port } from '../cloud/neutron.ts';
import type { Problem } from '../problem.ts';
import { canonical } from '../values.ts';
import { addressesOf } from './ports.ts';

type Node = BuiltIn<{ spec?: V1NodeSpec; status?: V1NodeStatus }>;

export interface Machine {
  readonly name: string;
  readonly labels: Labels;
  /** The names or IDs in its annotation. */
  readonly ports: readonly string[];
  readonly serverId?: string;
  readonly addresses: readonly string[];
}

const machineOf = ({ metadata, spec, status }: Node): Machine => ({
  name: metadata.name,
  labels: metadata.labels ?? {},
  ports: metadata.annotations?.[OPENSTACK_ANNOTATIONS.ports]?.match(/[^,\s][^,]*(?<!\s)/g) ?? [],
  serverId: /^openstack:\/\/[^/]*\/([^/]+)$/.exec(spec?.providerID ?? '')?.[1],
  addresses: status?.addresses?.flatMap(({ address }) => canonical(address) ?? []) ?? [],
});

export const MACHINES = cacheSpec(NODES as Resource<Node>, machineOf, { label: 'openstack-nodes' });

/** Gives each node's one port among those of a network. */
export function portFinder(ports: readonly Port[]): (machine: Machine) => Port | Problem {
  const byDevice = Map.groupBy(ports, (port) => port.device_id);
  const attached = ports.filter((port) => /^(compute|baremetal|trunk):/.test(port.device_owner));
  const byAddress = new Map(attached.flatMap((port) => addressesOf(port).map((address) => [address, port])));

  function candidatesOf({ ports: named, serverId, addresses }: Machine): Port[] {
    const chosen = named.flatMap((each) => ports.filter(({ id, name }) => id === each || name === each));
    if (chosen.length > 0) return chosen;
    // Another network may have the same addresses, so they count only where the server is unknown.
    if (serverId) return byDevice.get(serverId) ?? [];
    return addresses.flatMap((address) => byAddress.get(address) ?? []);
  }

  return (machine) => {
    const [first, ...others] = new Set(candidatesOf(machine));
    const remedy = `name its port in the Node's annotation ${OPENSTACK_ANNOTATIONS.ports}`;
    if (!first)
      return {
        reason: 'NodePortNotFound',
        message: `Node ${machine.name} has no port on the network (attach one, or ${remedy})`,
      };
    if (others.length === 0) return first;
    return {
      reason: 'NodePortAmbiguous',
      message: `Node ${machine.name} has several ports on the network: ${listed([first, ...others])} (${remedy})`,
    };
  };
}

export function nodePortsIn(ports: readonly Port[], machines: Table<Machine>): Port[] {
  return [...machines.values()].map(portFinder(ports)).flatMap((found) => ('reason' in found ? [] : found));
}
