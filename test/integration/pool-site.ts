import { expect } from 'vitest';
import { eventually, installNode, RESERVATIONS, uniqueName } from '../harness/index.ts';
import { namedPools } from './named-pools.ts';

/** A namespace, an installed node and AddressPools of one test's own. */
export async function poolSite(cluster, { agent = true, route = (ns) => ns } = {}) {
  const ns = await cluster.createNamespace();
  const node = await installNode(route(ns), { agent });
  const pools = namedPools(cluster);
  const createPod = (name, parts = {}, where = ns) => where.createPod(name, { node: node.name, ...parts });
  return {
    ...pools,
    ns,
    node,
    createPod,
    add: async (name, config, parts = {}, call = {}) =>
      node.call({ pod: await createPod(name, parts), config, ...call }),
    records: () => ns.list(RESERVATIONS),
    /** An agent takes a moment to hear of an edit. */
    async expectRefusal(config, words) {
      const pod = await createPod(uniqueName('probe'));
      await eventually(async () => {
        const answer = await node.call({ pod, config });
        await node.call({ command: 'DEL', pod, config });
        expect(answer.json.msg).toContain(words);
      });
    },
    [Symbol.asyncDispose]: () => node.killAgent(),
  };
}
