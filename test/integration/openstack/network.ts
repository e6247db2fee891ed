import { expect } from 'vitest';
import { callPlugin, dist, type Json, networkConfig, uniqueName } from '../../harness/index.ts';
import { addressesOf } from '../named-pools.ts';
import { G, type Site, soon } from './site.ts';

export const SYNCED = 'OpenStackSynced';
const GATE = `${G}/openstack-ready`;

export const at = (ip_address: string) => ({ fixed_ips: [{ ip_address }] });

type Options = { owner?: Json; network?: Json; spec?: Json; openstack?: Json };

/** A Neutron network 10.8.0.0/24, an AddressPool of its upper half, and a namespace. All have one name. */
export async function createNetwork(site: Site, options: Options = {}) {
  const { cluster, project } = site;
  const { neutron } = project;
  const { owner = project } = options;
  const name = uniqueName('net');
  const { network } = await owner.neutron('POST', 'networks', { network: { name, ...options.network } });
  const addSubnet = async (subnet: Json) =>
    (
      await owner.neutron('POST', 'subnets', {
        subnet: { network_id: network.id, enable_dhcp: false, ...subnet },
      })
    ).subnet;
  const allocation_pools = [{ start: '10.8.0.2', end: '10.8.0.127' }];
  const subnet = await addSubnet({ name: 'v4', ip_version: 4, cidr: '10.8.0.0/24', allocation_pools });
  const ns = await cluster.createNamespace(name);
  const config = networkConfig({ pools: [name] }, { name });
  await ns.create('NetworkAttachmentDefinition', {
    metadata: { name },
    spec: { config: JSON.stringify(config) },
  });
  const call = (command: string, pod: Json, IP?: string) =>
    callPlugin(dist('whereabouts'), {
      command,
      pod,
      config: { ...config, ipam: { ...config.ipam, configuration_path: site.flatFile } },
      args: IP ? { IP } : {},
      env: { NODENAME: pod.spec.nodeName },
    });
  const createPort = async (port: Json = {}, as: Json = project) =>
    (await as.neutron('POST', 'ports', { port: { network_id: network.id, security_groups: [], ...port } }))
      .port;
  async function ports(query = '') {
    const found: Json[] = [];
    for (let marker = ''; ; marker = `&marker=${found.at(-1).id}`) {
      const page = await neutron('GET', `ports?network_id=${network.id}${query}${marker}`);
      found.push(...page.ports);
      if (!page.ports_links?.some(({ rel }: Json) => rel === 'next')) return found;
    }
  }
  const pool = () => cluster.get('addresspools', name);

  return {
    ...{ site, name, ns, network, subnet, addSubnet, createPort, ports, pool },
    createPool: () =>
      cluster.create('addresspools', {
        metadata: { name },
        spec: {
          networkName: name,
          ranges: [{ cidr: '10.8.0.0/24', start: '10.8.0.128', end: '10.8.0.254' }],
          openstack: { network: name, ...options.openstack },
          ...options.spec,
        },
      }),
    editPool: (spec: Json) => cluster.patch('addresspools', name, { spec }),
    expectCondition: (type: string, wanted: Json) =>
      soon(async () =>
        expect((await pool()).status.conditions.find((each: Json) => each.type === type)).toMatchObject(
          wanted,
        ),
      ),
    /** Gives the ports that have the cluster's tag, once they have just these addresses. */
    expectPorts: (addresses: string[]) =>
      soon(async () => {
        const own = await ports(`&tags=${encodeURIComponent(site.tag)}`);
        expect(own.map((port) => port.fixed_ips[0].ip_address).sort()).toEqual(addresses.toSorted());
        return own;
      }),

    /** A machine with a port on the network, and its Node. */
    async addNode(port: Json = {}, node?: (port: Json) => Json) {
      const [nodeName, serverId] = [uniqueName('node'), crypto.randomUUID()];
      const made = await createPort({ device_id: serverId, device_owner: 'compute:nova', ...port });
      const parts = node?.(made) ?? { spec: { providerID: `openstack:///${serverId}` } };
      await cluster.create('nodes', { ...parts, metadata: { name: nodeName, ...parts.metadata } });
      /** Each is an address or a CIDR, followed by its MAC address if that is not the port's. */
      const pairs = async () =>
        (await neutron('GET', `ports/${made.id}`)).port.allowed_address_pairs
          .map(({ ip_address: ip, mac_address: mac }: Json) =>
            mac === made.mac_address ? ip : `${ip} ${mac}`,
          )
          .sort();
      const expectPairs = (wanted: string[]) =>
        soon(async () => expect(await pairs()).toEqual(wanted.toSorted()));
      return { name: nodeName, port: made, pairs, expectPairs };
    },

    /** As kubelet and Multus do it. Without a `mac` it has the node's, as with ipvlan. */
    async startPod(
      podName: string,
      node: Json,
      { mac = node.port.mac_address, ip, metadata = {} }: Json = {},
    ) {
      const containers = [{ name: 'main', image: 'none', ports: [{ name: 'http', containerPort: 8080 }] }];
      const pod = await ns.create('pods', {
        metadata: { name: podName, labels: { app: 'web' }, ...metadata },
        spec: { nodeName: node.name, containers, readinessGates: [{ conditionType: GATE }] },
      });
      const ips = addressesOf(await call('ADD', pod, ip));
      const status = JSON.stringify([{ name: `${name}/${name}`, interface: 'net1', ips, mac }]);
      await ns.patch('pods', podName, {
        metadata: { annotations: { 'k8s.v1.cni.cncf.io/network-status': status } },
      });
      const path = `/api/v1/namespaces/${name}/pods/${podName}/status`;
      const setReady = (is: string) =>
        ns.request(
          'PATCH',
          path,
          { status: { phase: 'Running', conditions: [{ type: 'Ready', status: is }] } },
          {
            'content-type': 'application/strategic-merge-patch+json',
          },
        );
      await setReady('True');
      const gate = async () =>
        (await ns.get('pods', podName)).status.conditions.find(({ type }: Json) => type === GATE);
      return {
        ...{ ips, address: ips[0], gate, setReady },
        expectGate: (wanted: Json = { status: 'True' }) =>
          soon(async () => expect(await gate()).toMatchObject(wanted)),
        async stop() {
          expect((await call('DEL', pod)).exitCode).toBe(0);
          await ns.delete('pods', podName);
        },
      };
    },
  };
}

export type Network = Awaited<ReturnType<typeof createNetwork>>;
