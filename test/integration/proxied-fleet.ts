import { afterAll, beforeAll } from 'vitest';
import {
  type ApiProxy,
  freshNamespace,
  type Hook,
  type InstalledNode,
  installNode,
  type Json,
  type Namespace,
  type ProxiedRequest,
  startProxy,
} from '../harness/index.ts';
import { ownNetwork } from './own-network.ts';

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
    const plugins = nodes.map((node) => node[binary]);
    const net = {
      ...ownNetwork(ns, plugins, ipam),
      hook: undefined as Hook | undefined,
      requests: [] as ProxiedRequest[],
    };
    networks.set(net.space, net);
    return net;
  };
}
