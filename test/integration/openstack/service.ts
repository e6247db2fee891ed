import { expect } from 'vitest';
import type { Json } from '../../harness/index.ts';
import type { Network } from './network.ts';
import { G, soon } from './site.ts';

const READY = `${G}/OctaviaReady`;

/** A Service of the Octavia class, whose VIP and pods are on `net` unless the annotations say otherwise. */
export async function createService(net: Network, spec: Json = {}, annotations: Json = {}) {
  const { site, ns } = net;
  const { octavia } = site.project;
  const { name } = ns;
  await ns.create('services', {
    metadata: {
      name,
      annotations: {
        [`${G}/pool`]: name,
        [`${G}/selector`]: 'app=web',
        'k8s.v1.cni.cncf.io/service-network': name,
        ...annotations,
      },
    },
    spec: {
      type: 'LoadBalancer',
      loadBalancerClass: `${G}/octavia`,
      allocateLoadBalancerNodePorts: false,
      ports: [{ name: 'web', port: 80, targetPort: 'http' }],
      ...spec,
    },
  });
  const balancerName = `whereabouts_${site.clusterId}_${name}_${name}`;
  const balancers = async (): Promise<Json[]> =>
    (await octavia('GET', `loadbalancers?name=${balancerName}`)).loadbalancers;
  const get = () => ns.get('services', name);

  /** For each listener: its protocol, port and allowed CIDRs, its monitor's type, and its members. */
  async function layout() {
    const [balancer, ...others] = await balancers();
    expect([balancer.provisioning_status, others]).toEqual(['ACTIVE', []]);
    const { listeners } = await octavia('GET', `listeners?loadbalancer_id=${balancer.id}`);
    expect(balancer.pools).toHaveLength(listeners.length);
    const lines: string[] = [];
    for (const { protocol, protocol_port: port, allowed_cidrs: cidrs, default_pool_id: id } of listeners) {
      const { pool } = await octavia('GET', `pools/${id}`);
      const { healthmonitor } = await octavia('GET', `healthmonitors/${pool.healthmonitor_id}`);
      const { members } = await octavia('GET', `pools/${id}/members`);
      const targets = members.map((each: Json) => `${each.address}:${each.protocol_port}`).sort();
      lines.push(
        `${protocol}/${port} from [${cidrs ?? ''}] checked by ${healthmonitor.type} to [${targets}]`,
      );
    }
    return lines.sort();
  }

  const expectCondition = (wanted: Json) =>
    soon(async () =>
      expect((await get()).status.conditions.find(({ type }: Json) => type === READY)).toMatchObject(wanted),
    );
  return {
    ...{ name, balancerName, balancers, get, layout, expectCondition },
    expectLayout: (lines: string[]) => soon(async () => expect(await layout()).toEqual(lines)),
    /** Gives the balancer. */
    async ready() {
      await expectCondition({ status: 'True' });
      return (await balancers())[0];
    },
    patch: (patch: Json) => ns.patch('services', name, patch),
    annotate: (changes: Json) => ns.patch('services', name, { metadata: { annotations: changes } }),
    /** The names of its addresses' records. */
    records: async () =>
      (await site.home.list('overlappingrangeipreservations'))
        .filter((each) => each.spec.podref === `${name}/service:${name}`)
        .map(({ metadata }) => metadata.name),
    delete: () => ns.delete('services', name),
    expectGone: () => soon(async () => expect(await ns.find('services', name)).toBeUndefined()),
  };
}
