import { expect } from 'vitest';
import {
  callPlugin,
  type Json,
  type Namespace,
  networkConfig,
  type PluginCall,
  RESERVATIONS,
  uniqueName,
} from '../harness/index.ts';

export const ROUTES = [
  ['through the agent', 'binary'],
  ['direct', 'directBinary'],
] as const;

/** The addresses in a result, or the error in their place, so that a failed comparison shows it. */
export const addressesOf = ({ json, stdout }: Json) => json?.ips?.map(({ address }) => address) ?? stdout;

type Pod = NonNullable<PluginCall['pod']>;
/** `node` chooses the plugin, and `ipam` replaces the network's for this call. */
type More = PluginCall & { node?: number; ipam?: Json };

/**
 * A network with an address space of its own among the records in `ns`, served by one plugin for each node. A bare pod
 * name gets a namespace of that network's own. `keys` go into the `ipam` of every call, and `outer` around it.
 */
export function ownNetwork(ns: Namespace, plugins: string[], ipam: Json, { keys = {}, outer = {} } = {}) {
  const space = uniqueName('net');
  const call = (command: string, pod: Pod, { node = 0, ipam: own = ipam, ...more }: More = {}) =>
    callPlugin(plugins[node % plugins.length], {
      command,
      config: networkConfig({ network_name: space, ...keys, ...own }, outer),
      pod: typeof pod === 'string' && !pod.includes('/') ? `${space}/${pod}` : pod,
      ...more,
    });
  const mine = async (kind: string) =>
    (await ns.list(kind)).filter(({ metadata }) => metadata.name.includes(space));
  const short = ({ metadata }: Json) => metadata.name.replace(`${space}-`, '');
  const entries = async () =>
    (await mine('ippools')).flatMap(({ spec }) => Object.values<Json>(spec.allocations));
  const reservations = () => mine(RESERVATIONS);
  return {
    ns,
    space,
    call,
    add: async (pod: Pod, more?: More) => addressesOf(await call('ADD', pod, more)),
    async del(pod: Pod, more?: More) {
      expect(await call('DEL', pod, more)).toMatchObject({ exitCode: 0, stdout: '' });
    },
    entries,
    reservations,
    /** The keys of each pool and the names of the reservations, without the network's name. */
    async stored() {
      const [pools, reserved] = await Promise.all([mine('ippools'), reservations()]);
      return {
        pools: Object.fromEntries(pools.map((pool) => [short(pool), Object.keys(pool.spec.allocations)])),
        reservations: reserved.map(short),
      };
    },
    /** How many entries and reservations there are. */
    counts: async () => (await Promise.all([entries(), reservations()])).map(({ length }) => length),
    /** Stores a reservation as a Go plugin would. */
    reserve: (name: string, podref: string) =>
      ns.create(RESERVATIONS, { metadata: { name: `${space}-${name}` }, spec: { podref, ifname: 'net1' } }),
    createPool: (range: string, allocations: Json) =>
      ns.create('ippools', {
        metadata: { name: `${space}-${range.replace(/[:/]/g, '-')}` },
        spec: { range, allocations },
      }),
  };
}
