// Two control planes, each with its own operator and ID, and one NetBox.
import { beforeAll, expect, test } from 'vitest';
import { installNode, uniqueName } from '../../harness/index.ts';
import { type NetBox, openNetBox } from '../../netbox/netbox.ts';
import { addressesOf, namedPools } from '../named-pools.ts';
import {
  afterRequests,
  eventually,
  claimsIn,
  ensureHashField,
  freeIdentifiers,
  L2VPNS,
  newVrf,
  range,
  startSite,
} from './site.ts';

let netbox: NetBox, east, west;
beforeAll(async () => {
  netbox = await openNetBox();
  await ensureHashField(netbox);
  const namespace = uniqueName('test');
  const open = async () => {
    const site = await startSite(netbox, 'netbox', 'l2vpn');
    const ns = await site.cluster.createNamespace(namespace);
    await site.startOperator();
    return { ...site, ...claimsIn(ns), ns };
  };
  [east, west] = await Promise.all([open(), open()]);
});

test('claims that both clusters send for one identifier at once get two', async () => {
  const first = await freeIdentifiers(netbox);
  const [sent, both] = [[], Promise.withResolvers()];
  east.front.hook = west.front.hook = async ({ method, body }) => {
    if (method !== 'POST') return;
    if (sent.push(body.identifier) === 2) both.resolve(undefined);
    await both.promise;
  };
  const identifiers = await Promise.all([
    east.claim(uniqueName('east'), range(first, first + 5)),
    west.claim(uniqueName('west'), { ...range(first, first + 9), type: 'vxlan-evpn' }),
  ]);
  east.front.hook = west.front.hook = undefined;
  expect(identifiers.sort((a, b) => a - b)).toEqual([first, first + 1]);
  // No record had to give way: NetBox refused the second create.
  expect(sent).toEqual([first, first, first + 1]);
  expect([...east.front.writes(), ...west.front.writes()].map(({ method }) => method)).not.toContain(
    'DELETE',
  );
});

test('a rebuilt cluster restores an identifier, and the old one then leaves it alone', async () => {
  const [first, name] = [await freeIdentifiers(netbox), uniqueName('net')];
  const blocker = await netbox.createNamed(L2VPNS, { type: 'vxlan', identifier: first });
  expect(await east.claim(name, range(first, first + 9))).toBe(first + 1);
  await netbox.delete(L2VPNS, blocker.id);
  expect(await west.claim(name, { ...range(first, first + 9), description: 'west' })).toBe(first + 1);
  await east.expectEvent(name, 'RestoredElsewhere', west.clusterId);
  await east.remove(name);
  expect(await netbox.list(L2VPNS, { name })).toMatchObject([{ identifier: first + 1, description: 'west' }]);
});

test("an L2VPN without a hash does not take another cluster's", async () => {
  const [identifier, name] = [await freeIdentifiers(netbox), uniqueName('net')];
  await east.create(name, { identifier }, 'L2VPN');
  const { status } = await east.expectReady('l2vpns', name);
  await west.create(name, { identifier }, 'L2VPN');
  await west.expectReady('l2vpns', name, { reason: 'IdentifierTaken' });
  await west.remove(name, 'L2VPN');
  expect(await netbox.list(L2VPNS, { identifier })).toMatchObject([{ last_updated: status.lastUpdated }]);
});

test("pools of one name avoid each other's addresses, and remove only their own", async () => {
  const vrf = await newVrf(netbox, ['10.20.0.0/30']);
  const { nameOf, config } = namedPools(east.cluster);
  const pool = {
    metadata: { name: nameOf('a') },
    spec: { ranges: [{ cidr: '10.20.0.0/30' }], netbox: { vrf: vrf.name } },
  };
  const start = async ({ ns }) => {
    const node = await installNode(ns, { agent: false });
    return addressesOf(await node.call({ pod: await ns.createPod('web'), config: config(['a']) }))[0];
  };
  for (const { cluster } of [east, west]) await cluster.create('addresspools', pool);
  const address = await start(east);
  await eventually(async () =>
    expect((await west.cluster.get('addresspools', nameOf('a'))).status.external).toMatchObject([
      { address, description: expect.stringContaining(east.clusterId) },
    ]),
  );
  expect(await start(west)).not.toBe(address);
  const ours = (await vrf.expectAddresses({}, {})).find((each) => each.address === `${address}/30`);
  await afterRequests(east, 2, /ip-ranges/);
  await west.cluster.patch('addresspools', nameOf('a'), { spec: { netbox: null } });
  await vrf.expectAddresses(ours);
});
