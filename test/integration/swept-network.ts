import { join } from 'node:path';
import { expect } from 'vitest';
import {
  type Cluster,
  containerIdOf,
  CRDS,
  eventually,
  type Hook,
  type Json,
  type Operator,
  type PluginCall,
  type ProxiedRequest,
  ROOT,
} from '../harness/index.ts';
import { directNetwork } from './direct-network.ts';

export const RESERVATIONS = 'overlappingrangeipreservations';
export const STATUS = 'k8s.v1.cni.cncf.io/network-status';
export const POOL = '10.20.0.0-24';
export const ALL_CRDS = [CRDS, join(ROOT, 'test/fixtures/crds')];

/** A network in a namespace of its own, whose pods exist in the API and report as Multus would have them do. */
export async function sweptNetwork(cluster: Cluster, ipam: Json = {}) {
  const net = await directNetwork({ range: '10.20.0.0/24', ...ipam }, { cluster });
  const { ns } = net;
  const pools = async () => (await ns.list('ippools')).map(({ spec }) => spec);

  const self = {
    ...net,
    /** ADD for a pod object, with its UID. Gives bare addresses. */
    attach: async (pod: Json, more: PluginCall = {}): Promise<string[]> =>
      (await net.add('', { pod, ...more })).map((address: string) => address.split('/')[0]),
    detach: (pod: Json, more: PluginCall = {}) => net.call('DEL', '', { pod, ...more }),
    async report(name: string, ips: string[], more: Json = {}) {
      const status = [{ name: `${ns.name}/test`, interface: 'net1', ips, ...more }];
      await ns.patch('pods', name, { metadata: { annotations: { [STATUS]: JSON.stringify(status) } } });
      await ns.setPodStatus(name, { phase: 'Running' });
    },
    /** A running pod that reports the addresses it was given. */
    async run(name: string, parts: Json = {}, call: PluginCall = {}) {
      const pod = await ns.createPod(name, { node: 'node-1', ...parts });
      const ips = await self.attach(pod, call);
      await self.report(name, ips);
      return { ...pod, ips };
    },
    /** Stores entries as a Go plugin would, by offset: `{ 1: 'web' }`. */
    async seed(owners: Record<number, string>, { name = POOL, range = '10.20.0.0/24', metadata = {} } = {}) {
      const allocations = Object.fromEntries(
        Object.entries(owners).map(([key, pod]) => [
          key,
          { id: containerIdOf(`${pod} ${key}`), podref: `${ns.name}/${pod}`, ifname: 'net1' },
        ]),
      );
      if (await ns.find('ippools', name)) return ns.patch('ippools', name, { spec: { allocations } });
      return ns.create('ippools', { metadata: { name, ...metadata }, spec: { range, allocations } });
    },
    reserve: (name: string, pod: string) =>
      ns.create(RESERVATIONS, { metadata: { name }, spec: { podref: `${ns.name}/${pod}`, ifname: 'net1' } }),
    define: (more: Json = {}) =>
      ns.create('NetworkAttachmentDefinition', {
        metadata: { name: 'test' },
        spec: { config: JSON.stringify(net.configWith(more)) },
      }),
    entries: async (): Promise<Json[]> => (await pools()).flatMap((spec) => Object.values(spec.allocations)),
    /** The offsets in all pools, and the names of the reservations. */
    async held() {
      const stored = await net.stored();
      return [Object.values(stored.pools).flat(), stored.reservations];
    },
    events: async (reason: string) => (await ns.list('events')).filter((event) => event.reason === reason),
  };
  return self;
}

type SweptNetwork = Awaited<ReturnType<typeof sweptNetwork>>;

export const EMPTY = [[], []];

export const expectHeld = (net: SweptNetwork, held: string[][]) =>
  eventually(async () => expect(await net.held()).toEqual(held));

/** A proxy's hooks by namespace, so that cases can run side by side. */
export class Hooks extends Map<string, Hook> {
  readonly hook: Hook = (request) =>
    this.get(/\/namespaces\/([^/]+)/.exec(request.url)?.[1] ?? '')?.(request);

  /** Holds the matching requests until the gate is opened. */
  hold({ ns }: SweptNetwork, matches: (request: ProxiedRequest) => boolean) {
    const [reached, opened] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    this.set(ns.name, async (request) => {
      if (!matches(request)) return;
      reached.resolve();
      await opened.promise;
    });
    return { reached: reached.promise, open: opened.resolve };
  }
}

/** Waits until a whole sweep has begun and ended after this call, and the looks at pools that it asked for are over. */
export async function afterSweep(operator: Operator) {
  for (let round = 0; round < 3; round++) {
    const sinceS = Date.now() / 1000;
    const last = () => operator.metric('whereabouts_cleanup_last_sweep_timestamp_seconds');
    await eventually(async () => ((await last()) ?? 0) > sinceS, { intervalMs: 300 });
  }
}
