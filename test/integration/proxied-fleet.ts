import { afterAll, beforeAll, expect } from 'vitest';
import {
  type ApiProxy,
  callPlugin,
  freshNamespace,
  type Hook,
  type InstalledNode,
  installNode,
  type Json,
  type Namespace,
  networkConfig,
  type PluginCall,
  type ProxiedRequest,
  RESERVATIONS,
  startProxy,
  uniqueName,
} from '../harness/index.ts';

export const ROUTES = [
  ['through the agent', 'binary'],
  ['direct', 'directBinary'],
] as const;

/** The addresses in a result, or the error in their place, so that a failed comparison shows it. */
export const addressesOf = ({ json, stdout }: Json) => json?.ips?.map(({ address }) => address) ?? stdout;

type More = PluginCall & { node?: number; ipam?: Json };

/**
 * Nodes behind one proxy, for a whole test file. Gives the function that makes a network. Each network has an address
 * space, a pod namespace and a hook of its own, so tests can run at once and break only their own requests.
 */
export function proxiedFleet(nodeCount: number) {
  let ns: Namespace, proxy: ApiProxy, nodes: InstalledNode[];
  const networks = new Map<string, { hook?: Hook; requests: ProxiedRequest[] }>();
  const hook: Hook = (request) => {
    const network = networks.get(/net-[0-9a-f]{8}/.exec(request.url + request.body)?.[0] ?? '');
    network?.requests.push(request);
    return network?.hook?.(request);
  };
  beforeAll(async () => {
    ns = await freshNamespace();
    proxy = await startProxy(ns.access, { hook });
    nodes = await Promise.all(Array.from({ length: nodeCount }, () => installNode(proxy.through(ns))));
  });
  afterAll(() => proxy.stop());

  return function network(binary: 'binary' | 'directBinary', ipam: Json) {
    const space = uniqueName('net');
    const call = (command: string, pod: string, { node = 0, ipam: own = ipam, ...more }: More = {}) => {
      const config = networkConfig({ network_name: space, ...own });
      return callPlugin(nodes[node % nodeCount][binary], {
        command,
        config,
        pod: `${space}/${pod}`,
        ...more,
      });
    };
    const mine = async (kind: string) =>
      (await ns.list(kind)).filter(({ metadata }) => metadata.name.includes(space));
    const short = ({ metadata }: Json) => metadata.name.replace(`${space}-`, '');
    const net = {
      ns,
      space,
      hook: undefined as Hook | undefined,
      requests: [] as ProxiedRequest[],
      call,
      add: async (pod: string, more?: More) => addressesOf(await call('ADD', pod, more)),
      async del(pod: string, more?: More) {
        expect(await call('DEL', pod, more)).toMatchObject({ exitCode: 0, stdout: '' });
      },
      /** The keys of each pool and the names of the reservations, without the network's name. */
      async stored() {
        const [pools, reservations] = await Promise.all([mine('ippools'), mine(RESERVATIONS)]);
        return {
          pools: Object.fromEntries(pools.map((pool) => [short(pool), Object.keys(pool.spec.allocations)])),
          reservations: reservations.map(short),
        };
      },
      /** How many entries and reservations there are. */
      async counts() {
        const { pools, reservations } = await net.stored();
        return [Object.values(pools).flat().length, reservations.length];
      },
      /** Stores a reservation as a Go plugin would. */
      reserve: (name: string, podref: string) =>
        ns.create(RESERVATIONS, { metadata: { name: `${space}-${name}` }, spec: { podref, ifname: 'net1' } }),
      createPool: (range: string, allocations: Json) =>
        ns.create('ippools', {
          metadata: { name: `${space}-${range.replace(/[:/]/g, '-')}` },
          spec: { range, allocations },
        }),
    };
    networks.set(space, net);
    return net;
  };
}
