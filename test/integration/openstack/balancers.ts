import { expect, test } from 'vitest';
import { type Json, uniqueName } from '../../harness/index.ts';
import { isWrite } from '../../openstack/proxy.ts';
import { createNetwork } from './network.ts';
import { createService } from './service.ts';
import { G, type Site, soon } from './site.ts';

const WEB = 'TCP/80 from [] checked by TCP to []';

export function balancerCases(site: () => Site) {
  test('a Service gets a balancer that follows its ports and pods, refuses what cannot change, and goes with it', async () => {
    const { project, proxy } = site();
    const net = await createNetwork(site(), { openstack: { addressPairs: 'None' } });
    const node = await net.addNode();
    await net.createPool();
    const groupName = uniqueName('group');
    const { security_group: group } = await project.neutron('POST', 'security-groups', {
      security_group: { name: groupName },
    });
    const a = await net.startPod('a', node, { ip: '10.8.0.201' });
    const spec = { loadBalancerIP: '10.8.0.200', loadBalancerSourceRanges: ['198.51.100.0/24', 'fd00::/64'] };
    const service = await createService(net, spec, { [`${G}/octavia-security-group`]: groupName });

    const balancer = await service.ready();
    expect(await service.layout()).toEqual([
      'TCP/80 from [198.51.100.0/24] checked by TCP to [10.8.0.201:8080]',
    ]);
    expect((await service.get()).status.loadBalancer.ingress).toEqual([
      { ip: '10.8.0.200', ipMode: 'Proxy' },
    ]);
    await net.expectPorts(['10.8.0.200', '10.8.0.201']);
    await net.expectCondition('OpenStackClash', { status: 'False' });
    const vipGroups = async () =>
      (await project.neutron('GET', `ports/${balancer.vip_port_id}`)).port.security_groups;
    expect(await vipGroups()).toEqual([group.id]);
    expect(
      await site().operator.metric('whereabouts_openstack_balancers', { state: 'ready' }),
    ).toBeGreaterThan(0);

    // The one write of the next passes puts the group back.
    const from = proxy.requests.length;
    const ids = [
      balancer.id,
      balancer.vip_port_id,
      net.network.id,
      balancer.pools[0].id,
      balancer.listeners[0].id,
    ];
    const since = () =>
      proxy.requests.slice(from).filter((each) => ids.some((id) => JSON.stringify(each).includes(id)));
    await project.neutron('PUT', `ports/${balancer.vip_port_id}`, { port: { security_groups: [] } });
    await soon(async () => expect(await vipGroups()).toEqual([group.id]));
    expect(
      since()
        .filter(isWrite)
        .map(({ body }) => body),
    ).toEqual([{ port: { security_groups: [group.id] } }]);

    await service.annotate({ [`${G}/octavia-provider`]: 'ovn' });
    await site().expectEvent(service.name, 'ImmutableField', 'provider from amphora to ovn');
    await service.patch({
      metadata: { annotations: { [`${G}/octavia-provider`]: null } },
      spec: {
        loadBalancerIP: '10.8.0.210',
        loadBalancerSourceRanges: null,
        ports: [{ port: 53, protocol: 'UDP' }],
      },
    });
    await site().expectEvent(service.name, 'ImmutableField', '10.8.0.200');
    await net.startPod('b', node, { ip: '10.8.0.202' });
    await a.setReady('False');
    await service.expectLayout(['UDP/53 from [] checked by UDP-CONNECT to [10.8.0.202:53]']);
    expect(await service.balancers()).toMatchObject([{ id: balancer.id, vip_address: '10.8.0.200' }]);
    const message = expect.stringContaining(`Service ${net.name}/${net.name}: Its VIP`);
    expect(await site().doctor()).toContainEqual(expect.objectContaining({ level: 'warning', message }));

    // Someone else's member would go with the balancer.
    const [{ pools }] = await service.balancers();
    const members = `pools/${pools[0].id}/members`;
    const { member } = await soon(() =>
      project.octavia('POST', members, { member: { address: '10.8.0.9', protocol_port: 53 } }),
    );
    await service.delete();
    await site().expectEvent(service.name, 'ForeignParts', member.id);
    expect(await service.records()).toHaveLength(1);
    await soon(() => project.octavia('DELETE', `${members}/${member.id}`));
    await service.expectGone();
    expect([await service.balancers(), await service.records()]).toEqual([[], []]);
    const left = (await net.ports()).map(({ fixed_ips: [{ ip_address: address }] }) => address);
    expect(left.sort()).toEqual([node.port.fixed_ips[0].ip_address, '10.8.0.201', '10.8.0.202'].sort());
  });

  test('a balancer on an external network recovers from a time-out and from ERROR, and a namesake is not touched', async () => {
    const { openstack, project } = site();
    const net = await createNetwork(site(), { owner: openstack.admin, network: { 'router:external': true } });
    await net.createPool();
    const service = await createService(net);
    const first = await service.ready();
    expect(first.vip_subnet_id).toBe(net.subnet.id);
    const set = (table: string, id: string, status: string) =>
      openstack.execute(
        'octavia',
        `UPDATE ${table} SET provisioning_status = ?, updated_at = datetime('now', '-6 minutes') WHERE id = ?`,
        status,
        id,
      );
    const poke = () => service.annotate({ poke: uniqueName('at') });

    set('load_balancer', first.id, 'PENDING_UPDATE');
    await poke();
    await service.expectCondition({ status: 'False', reason: 'BalancerTimedOut' });
    set('load_balancer', first.id, 'ERROR');
    await site().expectEvent(service.name, 'BalancerError', first.id);
    const second = await service.ready();
    expect([second.id === first.id, second.vip_address]).toEqual([false, first.vip_address]);
    expect(await service.layout()).toEqual([WEB]);

    // A second balancer takes our name. Making it costs seconds, so this one is only a row.
    const twin = crypto.randomUUID();
    const columns =
      'project_id, name, description, provisioning_status, operating_status, enabled, provider, created_at';
    openstack.execute(
      'octavia',
      `INSERT INTO load_balancer (id, ${columns}) SELECT ?, ${columns} FROM load_balancer WHERE id = ?`,
      twin,
      second.id,
    );
    openstack.execute('octavia', 'INSERT INTO vip (load_balancer_id) VALUES (?)', twin);
    await poke();
    await site().expectEvent(service.name, 'BalancerAmbiguous', twin);

    await service.patch({
      spec: { type: 'ClusterIP', loadBalancerClass: null, allocateLoadBalancerNodePorts: null },
    });
    await soon(async () => {
      const { metadata, status } = await service.get();
      expect([metadata.finalizers, status.conditions, status.loadBalancer]).toEqual([
        undefined,
        undefined,
        {},
      ]);
    });
    expect((await service.balancers()).map(({ id }: Json) => id)).toEqual([twin]);
    expect([await service.records(), await net.ports()]).toEqual([[], []]);
    expect((await project.octavia('GET', `loadbalancers/${twin}`)).loadbalancer.provisioning_status).toBe(
      'ACTIVE',
    );
  });
}
