import { expect } from 'vitest';
import {
  type Cluster,
  freePort,
  installNode,
  type Json,
  networkConfig,
  type NodeOptions,
  parseMetrics,
  RESERVATIONS,
  sumOf,
} from '../harness/index.ts';
import { addressesOf } from './own-network.ts';

/** A namespace with two installed nodes and one network, whose pods exist in the API but report nothing. */
export async function twoNodes(cluster: Cluster, ipam: Json = {}, options: NodeOptions = {}) {
  const ns = await cluster.createNamespace();
  const address = `127.0.0.1:${await freePort()}`;
  const nodes = await Promise.all([
    installNode(ns, { env: { WHEREABOUTS_METRICS_ADDRESS: address }, ...options }),
    installNode(ns, { ...options, installer: undefined, env: {} }),
  ]);
  const config = networkConfig({ range: '10.20.0.0/24', ...ipam });
  const call = (command: string, pod: Json, node = 0) => nodes[node].call({ command, pod, config });
  return {
    ns,
    nodes,
    call,
    add: async (pod: Json, node = 0) => addressesOf(await call('ADD', pod, node)),
    del: async (pod: Json, node = 0) => expect(await call('DEL', pod, node)).toMatchObject({ exitCode: 0 }),
    /** The pod names in the pools by offset, and in the reservations by name. */
    async owners() {
      const name = ({ podref }: Json) => podref.split('/')[1];
      const [pools, reservations] = await Promise.all([ns.list('ippools'), ns.list(RESERVATIONS)]);
      return Object.fromEntries([
        ...pools.flatMap(({ spec }) =>
          Object.entries(spec.allocations).map(([key, each]) => [key, name(each)]),
        ),
        ...reservations.map(({ metadata, spec }) => [metadata.name, name(spec)]),
      ]);
    },
    async deleteRecords() {
      for (const kind of ['ippools', RESERVATIONS])
        for (const { metadata } of await ns.list(kind)) await ns.delete(kind, metadata.name);
    },
    /** Of the first node. */
    metric: async (name: string) =>
      sumOf(parseMetrics(await (await fetch(`http://${address}/metrics`)).text()), name),
    logged: (words: string) => nodes[0].logs.filter(({ msg }) => msg.includes(words)),
    [Symbol.asyncDispose]: async () => void (await Promise.all(nodes.map((node) => node.killAgent()))),
  };
}
