// Records are deleted while their sandboxes run, and no operator helps.
import { describe, expect, test } from 'vitest';
import { eventually, sharedCluster } from '../harness/index.ts';
import { ctlFor } from './ctl/ctl.ts';
import { directNetwork, failure } from './direct-network.ts';
import { twoNodes } from './recovering-node.ts';

const UNRESERVED = { enable_overlapping_ranges: false };
const expectOwners = (net, owners) => eventually(async () => expect(await net.owners()).toEqual(owners));

describe.concurrent('a call', () => {
  test.each([{}, UNRESERVED])("never gives out what its node's live sandbox has: %j", async (ipam) => {
    const net = await directNetwork({ range: '10.20.0.0/24', ...ipam });
    const [live, gone, next, eager] = await Promise.all(
      ['live', 'gone', 'next', 'eager'].map((name) => net.ns.createPod(name)),
    );
    expect([await net.add('', { pod: live }), await net.add('', { pod: gone })]).toEqual([
      ['10.20.0.1/24'],
      ['10.20.0.2/24'],
    ]);
    const { pools, reservations } = await net.stored();
    for (const name of Object.keys(pools)) await net.ns.delete('ippools', name);
    for (const name of reservations) await net.ns.delete('overlappingrangeipreservations', name);
    await net.ns.delete('pods', 'gone');

    expect(await net.add('', { pod: next })).toEqual(['10.20.0.2/24']);
    const request = { pod: eager, args: { IP: '10.20.0.1' } };
    expect(await net.call('ADD', '', request)).toMatchObject(failure(11, '/live'));
    expect(await net.add('', { pod: live })).toEqual(['10.20.0.1/24']);
  });

  test('that is repeated fails if another node has given out its address', async () => {
    const net = await directNetwork({ range: '10.20.0.0/24', ...UNRESERVED });
    const pod = await net.ns.createPod('web');
    await net.add('', { pod });
    const rival = { id: 'elsewhere', podref: 'other/pod', ifname: 'net1' };
    await net.ns.patch('ippools', '10.20.0.0-24', { spec: { allocations: { 1: rival } } });
    expect(await net.call('ADD', '', { pod })).toMatchObject(failure(11, 'was given 10.20.0.1'));
    expect((await net.stored()).pools).toEqual({ '10.20.0.0-24': ['1'] });
    await net.call('DEL', '', { pod });
    expect(await net.add('', { pod })).toEqual(['10.20.0.2/24']);
  });

  test("of a deleted pod does not get what its successor's sandbox has", async () => {
    const net = await directNetwork({ range: '10.20.0.0/24', ...UNRESERVED });
    const old = await net.ns.createPod('web');
    await net.ns.delete('pods', 'web');
    const successor = await net.ns.createPod('web');
    expect(await net.add('', { pod: successor, containerId: 'new' })).toEqual(['10.20.0.1/24']);
    await net.ns.delete('ippools', '10.20.0.0-24');
    expect(await net.add('', { pod: old, containerId: 'old' })).toEqual(['10.20.0.2/24']);
  });
});

describe.concurrent('an installer', () => {
  test.each([
    { agent: true, ipam: {}, owners: { 1: 'web', '10.20.0.1': 'web' } },
    { agent: false, ipam: {}, owners: { 1: 'web', '10.20.0.1': 'web' } },
    { agent: true, ipam: UNRESERVED, owners: { 1: 'web' } },
  ])(
    'restores the records of a live sandbox, and its DEL frees them: %j',
    async ({ agent, ipam, owners }) => {
      await using net = await twoNodes(sharedCluster(), ipam, { agent });
      const [web, gone, next] = await Promise.all(
        ['web', 'gone', 'next'].map((name) => net.ns.createPod(name)),
      );
      await net.add(web);
      await net.add(gone);
      await net.ns.delete('pods', 'gone');
      await net.deleteRecords();

      await expectOwners(net, owners);
      await eventually(() =>
        expect(net.logged('restored a lost record')).toMatchObject([{ address: '10.20.0.1' }]),
      );
      if (agent) expect(await net.metric('whereabouts_agent_records_restored_total')).toBe(1);
      expect(await net.add(next, 1)).toEqual(['10.20.0.2/24']);
      await net.del(next, 1);
      await net.del(web);
      expect(await net.owners()).toEqual({});
    },
  );

  test('reports an address that another node has given out meanwhile, and restores it once that is free', async () => {
    await using net = await twoNodes(sharedCluster());
    const [first, second] = await Promise.all(['first', 'second'].map((name) => net.ns.createPod(name)));
    await net.add(first);
    await net.nodes[0].stop();
    await net.deleteRecords();
    expect(await net.add(second, 1)).toEqual(['10.20.0.1/24']);
    await net.nodes[0].start();

    await eventually(() => net.logged('someone else has the address').length > 0);
    expect(net.logged('someone else has the address')).toMatchObject([
      { address: '10.20.0.1', pod: `${net.ns.name}/first`, owner: expect.stringContaining('/second') },
    ]);
    expect(await net.metric('whereabouts_agent_address_clashes')).toBe(1);
    expect(await net.owners()).toEqual({ 1: 'second', '10.20.0.1': 'second' });

    await net.del(second, 1);
    await expectOwners(net, { 1: 'first', '10.20.0.1': 'first' });
    await eventually(async () => (await net.metric('whereabouts_agent_address_clashes')) === 0);
  });

  test('leaves an address that was released by force, and gives it out again', async () => {
    await using net = await twoNodes(sharedCluster());
    const [freed, kept, next] = await Promise.all(
      ['freed', 'kept', 'next'].map((name) => net.ns.createPod(name)),
    );
    await net.add(freed);
    await net.add(kept);
    expect(await ctlFor(net.ns).text('release', '10.20.0.1', '--force')).toMatchObject({ exitCode: 0 });
    // The look that restores the one has seen the other too.
    await net.deleteRecords();
    await eventually(() => net.logged('restored a lost record').length > 0);
    expect(await net.owners()).toEqual({ 2: 'kept', '10.20.0.2': 'kept' });
    expect(await net.add(next)).toEqual(['10.20.0.1/24']);
  });
});
