// Which address pairs a pool needs on its nodes' ports. No I/O.
import { contains, formatCidr } from '../../../../lib/address/cidr.ts';
import type { Table } from '../../../../lib/kube/tables.ts';
import type { NamedPool } from '../../../../lib/pools/pool.ts';
import { mismatch } from '../../../../lib/pools/selector.ts';
import type { OpenStackSettings } from '../../../../lib/records/address-pool.ts';
import { Refusal } from '../../common/refusal.ts';
import type { Pair, Port } from '../cloud/neutron.ts';
import type { Problem } from '../problem.ts';
import type { Assignment, Use } from './assignments.ts';
import { type Machine, portFinder } from './nodes.ts';
import { blocksOf } from './range-blocks.ts';

const MOST_BLOCKS = 32;
/** An even first byte: not multicast. */
const UNICAST_MAC = /^[0-9a-f][02468ace](:[0-9a-f]{2}){5}$/;

/** The reason for what needs only time. */
export const WAITING = 'Waiting';

export interface WantedPair {
  readonly on: Port;
  readonly pair: Pair;
  /** The port that bears its mark: the address's own, or for a range the node's. */
  readonly markOn: Port;
}

/** What one sandbox needs before its traffic passes: a pair, the end of a problem, or nothing. */
export interface Need extends Use {
  readonly address: string;
  readonly needs: WantedPair | Problem | undefined;
}

export interface PairInputs {
  readonly pool: NamedPool;
  readonly settings: OpenStackSettings;
  readonly assignments: readonly Assignment[];
  readonly machines: Table<Machine>;
  readonly ports: readonly Port[];
  /** The address's own port, or why it has none. */
  readonly portOf: (address: string) => Port | Problem;
}

export function planPairs(inputs: PairInputs): { pairs: WantedPair[]; needs: Need[] } {
  const { pool, settings, assignments, machines, ports, portOf } = inputs;
  const { addressPairs = 'Address', macAddress = 'Pod' } = settings;
  const find = portFinder(ports);
  const nodes = new Map([...machines.values()].map((machine) => [machine.name, find(machine)]));
  const blocks = addressPairs === 'Range' ? blocksIn(pool) : [];
  const portsByMac = new Map(ports.map((port) => [port.mac_address.toLowerCase(), port]));
  const blockPair = (on: Port, block: (typeof blocks)[number]): WantedPair => ({
    on,
    pair: { ip_address: formatCidr(block), mac_address: on.mac_address },
    markOn: on,
  });

  function macOf({ pod }: Use, address: string, on: Port): string | Problem {
    if (!pod || macAddress === 'Node') return on.mac_address;
    const report = pod.reports.find((each) => each.address === address);
    if (!report)
      return { reason: WAITING, message: `The pod has not reported the MAC address of ${address}` };
    const { mac = on.mac_address } = report;
    // A pod can write its own network status, and could so draw another machine's frames.
    if (UNICAST_MAC.test(mac) && (portsByMac.get(mac) ?? on) === on) return mac;
    const message = `Pod ${pod.namespace}/${pod.name} reports a MAC address for ${address} that is malformed or another port's`;
    return { reason: 'InvalidMACAddress', message };
  }

  function needOf({ address, text }: Assignment, use: Use): Need['needs'] {
    const markOn = portOf(text);
    if ('reason' in markOn) return markOn;
    if (addressPairs === 'None') return undefined;
    const on = nodes.get(use.node) ?? { reason: 'NodePortNotFound', message: `There is no Node ${use.node}` };
    if ('reason' in on) return on;
    if (!on.port_security_enabled) return undefined;
    const mac = macOf(use, text, on);
    if (typeof mac !== 'string') return mac;
    const block = mac === on.mac_address ? blocks.find((each) => contains(each, address)) : undefined;
    return block ? blockPair(on, block) : { on, pair: { ip_address: text, mac_address: mac }, markOn };
  }

  const needs = assignments.flatMap((assignment) =>
    assignment.uses.map((use) => ({ ...use, address: assignment.text, needs: needOf(assignment, use) })),
  );
  const admitted = [...machines.values()].filter(({ labels }) => !mismatch(pool.selectors.node, labels));
  const ahead = admitted
    .map(find)
    .flatMap((on) =>
      'reason' in on || !on.port_security_enabled ? [] : blocks.map((block) => blockPair(on, block)),
    );
  const needed = needs.flatMap(({ needs: each }) => (each && 'pair' in each ? each : []));
  return { pairs: [...needed, ...ahead], needs };
}

function blocksIn({ ranges }: NamedPool) {
  const blocks = ranges.flatMap(blocksOf);
  if (blocks.length <= MOST_BLOCKS) return blocks;
  throw new Refusal(
    'TooManyPairs',
    `addressPairs: Range needs ${blocks.length} pairs on each node, and the most is ${MOST_BLOCKS}: let each range's start and end be those of a CIDR`,
  );
}
