import { expect, test } from 'vitest';
import { type Json, uniqueName } from '../../harness/index.ts';
import { SET } from '../named-pools.ts';
import { at, createNetwork, SYNCED } from './network.ts';
import { G, type Site, soon } from './site.ts';

export function addressCases(site: () => Site) {
  test("a pod's addresses become tagged ports and pairs, which go with it and spare what is not ours", async () => {
    const { project, tag, proxy } = site();
    const groupName = uniqueName('group');
    const { security_group: group } = await project.neutron('POST', 'security-groups', {
      security_group: { name: groupName },
    });
    const ranges = [
      { cidr: '10.8.0.0/24', start: '10.8.0.128' },
      { cidr: 'fd00:8::/64', start: 'fd00:8::100' },
    ];
    const net = await createNetwork(site(), { spec: { ranges }, openstack: { securityGroups: [groupName] } });
    const node = await net.addNode({ allowed_address_pairs: [{ ip_address: '192.0.2.0/28' }] });
    await net.addSubnet({ ip_version: 6, cidr: 'fd00:8::/64' });
    await net.createPool();

    // Someone adds a pair between our read of the port and our write.
    const theirs = ['192.0.2.0/28', '192.0.2.99'];
    proxy.hook = async ({ method, path }) => {
      if (method !== 'PUT' || !path.endsWith(node.port.id)) return;
      proxy.hook = undefined;
      const port = { allowed_address_pairs: theirs.map((ip_address) => ({ ip_address })) };
      await project.neutron('PUT', `ports/${node.port.id}`, { port });
    };
    const mac = '02:00:00:00:00:01';
    const pod = await net.startPod('web', node, { mac });
    await pod.expectGate();
    expect(await node.pairs()).toEqual([...theirs, ...pod.ips.map((ip) => `${ip} ${mac}`)].sort());
    const [first, second] = await net.expectPorts(pod.ips);
    expect(first).toMatchObject({
      description: `Address of pod ${net.name}/web`,
      security_groups: [group.id],
      tags: expect.arrayContaining([tag, `whereabouts-pool=${net.name}`]),
    });
    for (const name of ['ports', 'address_pairs'])
      expect(await site().operator.metric(`whereabouts_openstack_${name}`, { pool: net.name })).toBe(2);

    // Drift: one port is deleted, and the other loses its group.
    await project.neutron('DELETE', `ports/${first.id}`);
    await project.neutron('PUT', `ports/${second.id}`, { port: { security_groups: [] } });
    await soon(async () => {
      const own = await net.expectPorts(pod.ips);
      expect(own.map((each) => [each.security_groups, each.tags.length])).toEqual(
        Array(2).fill([[group.id], 3]),
      );
    });

    const alike = { name: first.name, description: first.description };
    const [untagged, elsewhere] = [await net.createPort(alike), await net.createPort(alike)];
    const tags = ['whereabouts-cluster=other', `whereabouts-pool=${net.name}`];
    await project.neutron('PUT', `ports/${elsewhere.id}/tags`, { tags });
    await pod.stop();
    await net.expectPorts([]);
    expect(await node.pairs()).toEqual(theirs);
    expect((await net.ports()).map(({ id }) => id).sort()).toEqual(
      [node.port.id, untagged.id, elsewhere.id].sort(),
    );
  });

  test('a sticky address and a claim keep their ports, and their pairs follow them', async () => {
    const net = await createNetwork(site(), { spec: { sticky: true } });
    // Neither has a provider ID.
    const a = await net.addNode({}, ({ id }) => ({
      metadata: { annotations: { [`${G}/openstack-ports`]: `other, ${id}` } },
    }));
    const b = await net.addNode(at('10.8.0.1'), () => ({
      status: { addresses: [{ type: 'InternalIP', address: '10.8.0.1' }] },
    }));
    await net.createPool();
    const labels = { app: 'db' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
    await net.ns.create('statefulsets', {
      metadata: { name: 'db' },
      spec: { selector: { matchLabels: labels }, template },
    });
    await net.ns.create('ipamclaims', {
      metadata: { name: 'vm' },
      spec: { network: net.name, interface: '' },
    });
    const selection = JSON.stringify([{ name: net.name, 'ipam-claim-reference': 'vm' }]);
    const startBoth = async (node: Json) => [
      await net.startPod('db-0', node, { metadata: { ownerReferences: [SET] } }),
      await net.startPod(uniqueName('vm'), node, {
        metadata: { annotations: { 'k8s.v1.cni.cncf.io/networks': selection } },
      }),
    ];

    const pods = await startBoth(a);
    const addresses = pods.map(({ address }) => address);
    await a.expectPairs(addresses);
    const ids = async () => (await net.expectPorts(addresses)).map(({ id }) => id).sort();
    const before = await ids();
    for (const pod of pods) await pod.stop();
    for (const pod of await startBoth(b)) await pod.expectGate();
    expect([await a.pairs(), await b.pairs()]).toEqual([[], addresses.toSorted()]);
    expect(await ids()).toEqual(before);
  });

  test("other ports' addresses are not given, and a clash takes nothing from either side", async () => {
    const net = await createNetwork(site(), {
      spec: { ranges: [{ cidr: '10.8.0.0/24', start: '10.8.0.200', end: '10.8.0.202' }] },
    });
    const node = await net.addNode();
    const other = await net.createPort({
      name: 'filer',
      ...at('10.8.0.200'),
      allowed_address_pairs: [{ ip_address: '10.8.0.201' }],
    });
    await net.createPool();
    await net.expectCondition(SYNCED, { status: 'True' });
    expect((await site().ctl.text('who', '10.8.0.200')).stdout).toContain(other.id);
    await net.editPool({ openstack: null });
    await soon(async () => expect((await net.pool()).status.external).toBeUndefined());
    const early = await net.startPod('early', node, { ip: '10.8.0.200' });
    await net.editPool({ openstack: { network: net.network.id, subnets: [net.subnet.id] } });

    await net.expectCondition('OpenStackClash', {
      status: 'True',
      message: expect.stringContaining('10.8.0.200'),
    });
    await early.expectGate({ status: 'False', reason: 'AddressClash' });
    const late = await net.startPod('late', node);
    expect(late.address).toBe('10.8.0.202');
    await node.expectPairs([late.address]);
    expect((await site().project.neutron('GET', `ports/${other.id}`)).port.revision_number).toBe(
      other.revision_number,
    );

    await site().project.neutron('DELETE', `ports/${other.id}`);
    await early.expectGate();
    await net.expectCondition('OpenStackClash', { status: 'False' });
  });

  test('the limit of ten pairs is reported, the whole range gets past it, and a deleted pool leaves nothing', async () => {
    const net = await createNetwork(site());
    const theirs = Array.from({ length: 9 }, (_, index) => `192.0.2.${index}`);
    const node = await net.addNode({ allowed_address_pairs: theirs.map((ip_address) => ({ ip_address })) });
    const idle = await net.addNode();
    await net.createPool();
    const tenth = await net.startPod('tenth', node);
    await tenth.expectGate();
    const eleventh = await net.startPod('eleventh', node);
    await eleventh.expectGate({ status: 'False', reason: 'TooManyPairs' });
    await net.expectCondition(SYNCED, {
      reason: 'TooManyPairs',
      message: expect.stringContaining('the 10 address pairs'),
    });
    expect(await node.pairs()).toEqual([...theirs, tenth.address].sort());
    expect(await site().operator.metric('whereabouts_openstack_blocked_addresses', { pool: net.name })).toBe(
      1,
    );

    await net.editPool({ openstack: { addressPairs: 'Range' } });
    await eleventh.expectGate();
    expect(await node.pairs()).toEqual([...theirs, '10.8.0.128/25'].sort());
    await idle.expectPairs(['10.8.0.128/25']);

    for (const pod of [tenth, eleventh]) await pod.stop();
    await site().cluster.delete('addresspools', net.name);
    await soon(async () => expect(await site().cluster.find('addresspools', net.name)).toBeUndefined());
    expect([await node.pairs(), await idle.pairs()]).toEqual([theirs, []]);
    expect((await net.ports()).map(({ tags }) => tags)).toEqual([[], []]);
  });

  test("a pod is told of a node without a port, and cannot have another port's MAC address", async () => {
    const net = await createNetwork(site());
    const [node, open] = [await net.addNode(), await net.addNode({ port_security_enabled: false })];
    const portless = { name: uniqueName('node'), port: {} };
    await site().cluster.create('nodes', { metadata: { name: portless.name } });
    await net.createPool();
    const lost = await net.startPod('lost', portless);
    const copier = await net.startPod('copier', node, { mac: open.port.mac_address });
    const free = await net.startPod('free', open);
    await lost.expectGate({ status: 'False', reason: 'NodePortNotFound' });
    await site().expectEvent('lost', 'NodePortNotFound', 'openstack-ports');
    await copier.expectGate({ status: 'False', reason: 'InvalidMACAddress' });
    await free.expectGate();
    expect([await node.pairs(), await open.pairs()]).toEqual([[], []]);

    await net.editPool({ openstack: { macAddress: 'Node' } });
    await node.expectPairs([copier.address]);
  });

  test('a missing or ambiguous match, or a range outside the subnet, is refused with what was found', async () => {
    const net = await createNetwork(site(), { openstack: { network: 'a&name=b' } });
    const refused = (reason: string, text: string) =>
      net.expectCondition(SYNCED, { status: 'False', reason, message: expect.stringContaining(text) });
    await net.createPool();
    await refused('NetworkNotFound', '"a&name=b"; found: "net-');
    const { network: twin } = await site().project.neutron('POST', 'networks', {
      network: { name: net.name },
    });
    await net.editPool({ openstack: { network: net.name } });
    await refused('NetworkAmbiguous', twin.id);
    await net.editPool({ openstack: { network: net.network.id, subnets: ['v6'] } });
    await refused('SubnetNotFound', `found: "v4" (${net.subnet.id})`);
    await net.editPool({ openstack: { subnets: ['v4'], securityGroups: ['none'] } });
    await refused('SecurityGroupNotFound', '"default"');
    await net.editPool({ ranges: [{ cidr: '10.8.0.0/23' }] });
    await refused('RangeOutsideSubnet', 'found: 10.8.0.0/24 (v4)');
    const message = expect.stringContaining(`AddressPool ${net.name}: The range 10.8.0.0/23`);
    expect(await site().doctor()).toContainEqual(expect.objectContaining({ level: 'warning', message }));
  });

  test("on another project's shared network, the default policy's refusal is explained, and an allowing one serves", async () => {
    const { openstack, project } = site();
    const net = await createNetwork(site(), { owner: openstack.admin, network: { shared: true } });
    const node = await net.addNode();
    await net.createPort(at('10.8.0.201'), openstack.admin);
    await net.createPool();
    const pod = await net.startPod('web', node, { ip: '10.8.0.200' });
    await net.expectCondition(SYNCED, { reason: 'Forbidden', message: expect.stringContaining('policy') });
    await pod.expectGate({ status: 'False', reason: 'Forbidden' });

    await project.makeGuest();
    // A new Secret brings a new token, which has the role.
    await site().setCredentials({ ...site().cloud, identity_api_version: 3 });
    await pod.expectGate();
    expect(await node.pairs()).toEqual([pod.address]);
    const clashing = await net.startPod('clashing', node, { ip: '10.8.0.201' });
    await clashing.expectGate({ status: 'False', reason: 'AddressClash' });
    await soon(async () =>
      expect((await net.pool()).status.external).toMatchObject([{ address: '10.8.0.201' }]),
    );
  });
}
