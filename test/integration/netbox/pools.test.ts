// The netbox integration, through the built operator, plugin and command line.
import { afterEach, beforeAll, expect, test } from 'vitest';
import { inParallel, times } from '../../bench/in-bulk.ts';
import { installNode, type Operator, RESERVATIONS } from '../../harness/index.ts';
import { type NetBox, openNetBox } from '../../netbox/netbox.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { addressesOf, namedPools, SET } from '../named-pools.ts';
import {
  ADDRESSES,
  afterRequests,
  eventually,
  conditionOf,
  newVrf,
  SECRET,
  type Site,
  startSite,
} from './site.ts';

const PREFIX = '10.20.0.0/24';
const FULL_SYNC = /ip-ranges/;

let netbox: NetBox, site: Site, operator: Operator, ns, node;
beforeAll(async () => {
  netbox = await openNetBox();
  site = await startSite(netbox, 'netbox');
  ns = await site.cluster.createNamespace();
  [operator, node] = await Promise.all([site.startOperator(), installNode(ns)]);
  await site.cluster.create('nodes', { metadata: { name: node.name } });
});

/** So that a case's pools send no requests during the next. */
afterEach(async () => {
  site.front.hook = undefined;
  for (const { metadata, spec } of await site.cluster.list('addresspools'))
    if (spec.netbox) await site.cluster.patch('addresspools', metadata.name, { spec: { netbox: null } });
  await eventually(
    async () => !JSON.stringify(await site.cluster.list('addresspools')).includes('io/netbox"]'),
  );
});

async function newPool(vrf, { settings = {}, ...spec } = {}, pools = namedPools(site.cluster), short = 'a') {
  const name = pools.nameOf(short);
  await pools.create(short, { ranges: [{ cidr: PREFIX }], netbox: { vrf: vrf.name, ...settings }, ...spec });
  const config = pools.config([short]);
  const add = (pod, IP?, containerId?) => node.call({ pod, config, containerId, args: IP && { IP } });
  return {
    name,
    add,
    get: () => pools.get(short),
    edit: (changes) => pools.edit(short, changes),
    expect: (type, wanted) =>
      eventually(async () => {
        const condition = conditionOf(await pools.get(short), type);
        expect(condition).toMatchObject(wanted);
        return condition;
      }),
    async start(podName, IP?, parts = {}) {
      const pod = await ns.createPod(podName, { node: node.name, ...parts });
      const [address] = addressesOf(await add(pod, IP));
      return { pod, address, stop: () => node.call({ command: 'DEL', pod, config }) };
    },
  };
}

/** Gives what makes a pod one of its own. */
async function statefulSet(name: string) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
  const spec = { selector: { matchLabels: labels }, template };
  const { metadata } = await ns.create('statefulsets', { metadata: { name }, spec });
  return { metadata: { ownerReferences: [{ ...SET, name, uid: metadata.uid, controller: true }] } };
}

/** A real NetBox takes minutes for thousands, so only each step has a time limit. */
async function afterBulk(method: string, addresses: number) {
  const done = () => site.front.requests.flatMap((each) => (each.method === method ? each.body : [])).length;
  for (let count = done(); count < addresses; count = done()) await eventually(() => done() > count);
}

const SYNCED = ['NetBoxSynced', { status: 'True' }] as const;

test('an allocation appears with its owner, is reserved while it is held, and goes when it is freed', async () => {
  const vrf = await newVrf(netbox, [PREFIX, 'fd00:20::/64']);
  const [tenant, tag] = [
    await netbox.createNamed('tenancy/tenants'),
    await netbox.createNamed('extras/tags'),
  ];
  const ranges = [{ cidr: PREFIX }, { cidr: 'fd00:20::/64' }];
  const pool = await newPool(vrf, {
    ranges,
    sticky: true,
    settings: { tenant: tenant.name, tags: [tag.slug] },
  });
  const web = await pool.start('web', '10.20.0.7');
  const db = await pool.start('db-0', '10.20.0.8', await statefulSet('db'));
  const shown = {
    status: { value: 'active' },
    tenant: { id: tenant.id },
    tags: [{ id: tag.id }],
    description: `pod ${ns.name}/web on ${node.name} (pool ${pool.name}, cluster ${site.clusterId})`,
  };
  const v6 = { address: expect.stringMatching(/^fd00:20::.*\/64$/) };
  await vrf.expectAddresses({ address: '10.20.0.7/24', ...shown }, { address: '10.20.0.8/24' }, v6, v6);
  expect(await site.diagnose('netbox')).toEqual(['ok: It keeps 1 AddressPool in NetBox']);

  await Promise.all([web.stop(), db.stop()]);
  const held = { status: { value: 'reserved' }, description: expect.stringContaining('/db-0 (pool') };
  await vrf.expectAddresses({ address: '10.20.0.8/24', ...held }, { ...v6, ...held });
  await eventually(async () =>
    expect(await operator.metric('whereabouts_netbox_addresses_written_total', { operation: 'remove' })).toBe(
      2,
    ),
  );

  await pool.edit({ netbox: null });
  await vrf.expectAddresses();
  await eventually(async () => expect(JSON.stringify((await pool.get()).status)).not.toContain('NetBox'));
});

test("others' addresses and ranges are not given, and who names them", async () => {
  const [vrf, elsewhere] = [await newVrf(netbox, [PREFIX]), await newVrf(netbox, [PREFIX])];
  const pool = await newPool(vrf, { ranges: [{ cidr: PREFIX, start: '10.20.0.249' }] });
  await pool.expect(...SYNCED);
  // The agent has the pool in its cache by the time that NetBox changes.
  await pool.start('early', '10.20.0.249');
  const filer = await vrf.add('10.20.0.250/24', {
    description: 'filer \u001b[2J<b>',
    dns_name: 'filer.test',
  });
  await elsewhere.add('10.20.0.251/24');
  const beyond = { start_address: '10.20.0.252/16', end_address: '10.20.1.9/16', description: 'DHCP' };
  const dhcp = await netbox.create('ipam/ip-ranges', { vrf: vrf.id, ...beyond });
  await eventually(async () => expect((await pool.get()).status).toMatchObject({ total: 2, free: 1 }));

  expect((await pool.start('last')).address).toBe('10.20.0.251');
  const late = await ns.createPod('late', { node: node.name });
  expect((await pool.add(late)).exitCode).toBe(1);
  const { stdout } = await ctlFor(ns).text('who', '10.20.0.250');
  expect(stdout).toContain('taken in NetBox');
  expect(stdout).toContain('filer.test: filer \\u001b[2J<b>');
  expect(stdout).toContain(`${site.front.url}/ipam/ip-addresses/${filer.id}/`);
  expect((await ctlFor(ns).json('who', '10.20.0.253')).reserved).toMatchObject([
    { description: 'DHCP', url: `${site.front.url}/ipam/ip-ranges/${dhcp.id}/` },
  ]);

  await netbox.delete(ADDRESSES, filer.id);
  await eventually(async () => expect(addressesOf(await pool.add(late))).toEqual(['10.20.0.250']));
});

test('an address that both have is reported, and taken from neither', async () => {
  const vrf = await newVrf(netbox, [PREFIX], { enforce_unique: false });
  const pool = await newPool(vrf, { sticky: true });
  const first = await pool.start('cache-0', '10.20.0.7', await statefulSet('cache'));
  const second = await pool.start('second', '10.20.0.8');
  const [ours] = await vrf.expectAddresses({}, {});
  const theirs = [await vrf.add('10.20.0.7/24'), await vrf.add('10.20.0.8/24')];
  const message = expect.stringMatching(/10\.20\.0\.7 \(pod .*cache-0\), 10\.20\.0\.8/);
  await pool.expect('NetBoxClash', { status: 'True', message });
  await site.expectEvent(pool.name, 'AddressClash', '10.20.0.7');
  expect(await operator.metric('whereabouts_netbox_clashes', { pool: pool.name })).toBe(2);
  expect(await site.diagnose('netbox')).toEqual([expect.stringMatching(/^warning: .*Someone else has/)]);

  await Promise.all([first.stop(), second.stop()]);
  await vrf.expectAddresses({ id: ours.id, status: { value: 'reserved' } }, ...theirs);
  expect(addressesOf(await pool.add(first.pod, undefined, 'next-sandbox'))).toEqual(['10.20.0.7']);
  await netbox.delete(ADDRESSES, theirs[0].id);
  await pool.expect('NetBoxClash', { status: 'False' });
});

test('edits by hand are undone, and what only looks like ours is left alone', async () => {
  const [vrf, next] = [await newVrf(netbox, [PREFIX]), await newVrf(netbox, [PREFIX])];
  const tag = await netbox.createNamed('extras/tags');
  const pool = await newPool(vrf);
  await pool.start('edited', '10.20.0.1');
  await pool.start('deleted', '10.20.0.2');
  const [edited, deleted] = await vrf.expectAddresses({}, {});
  const { description, comments } = edited;
  const changes = { address: '10.20.0.1/32', status: 'dhcp', description: 'x', tags: [tag.id] };
  await netbox.edit(ADDRESSES, edited.id, { ...changes, comments: `${comments}\r\nA note` });
  await netbox.delete(ADDRESSES, deleted.id);
  const copy = await vrf.add('10.20.0.3/24', { description, comments });
  await vrf.expectAddresses(
    { ...edited, comments: `A note\n\n${comments}`, last_updated: expect.anything() },
    { address: deleted.address, description: deleted.description },
    copy,
  );

  await pool.edit({ netbox: { vrf: next.name } });
  await next.expectAddresses({ address: '10.20.0.1/24' }, { address: '10.20.0.2/24' });
  await vrf.expectAddresses(copy);
});

test('two pools share a prefix, and a deleted one takes only its own addresses along', async () => {
  const [vrf, pools] = [await newVrf(netbox, [PREFIX]), namedPools(site.cluster)];
  const [a, b] = [await newPool(vrf, {}, pools, 'a'), await newPool(vrf, {}, pools, 'b')];
  const [, gone] = [await a.start('stays', '10.20.0.1'), await b.start('goes', '10.20.0.2')];
  const [stays] = await vrf.expectAddresses({}, {});
  await afterRequests(site, 4, FULL_SYNC);
  for (const pool of [a, b]) await pool.expect('NetBoxClash', { status: 'False' });
  await site.cluster.delete('addresspools', b.name);
  await gone.stop();
  await eventually(async () => (await site.cluster.find('addresspools', b.name)) === undefined);
  expect(await vrf.addresses()).toEqual([stays]);
});

test('a name that fits nothing, or more than one thing, is refused', async () => {
  const vrf = await newVrf(netbox, [PREFIX, '10.20.0.0/23', '10.20.0.0/23'], { enforce_unique: false });
  const twins = await newVrf(netbox, []);
  await netbox.create('ipam/vrfs', { name: twins.name });
  const { name: tenant } = await netbox.createNamed('tenancy/tenants');
  const group = await netbox.createNamed('tenancy/tenant-groups');
  await netbox.createNamed('tenancy/tenants', { name: tenant, group: group.id });
  const theirs = await vrf.add('10.20.0.9/24');
  const pool = await newPool(vrf, { settings: { tenant } });
  await pool.start('unlisted', '10.20.0.1');
  await site.expectEvent(pool.name, 'AmbiguousTenant', tenant);
  expect((await pool.get()).status.external).toMatchObject([{ address: '10.20.0.9' }]);

  for (const [settings, reason, text] of [
    [{ tenant: 'x&limit=1' }, 'UnknownTenant', 'tenant "x&limit=1"'],
    [{ tags: ['no such tag'] }, 'UnknownTag', 'tag "no such tag"'],
    [{ vrf: 'null' }, 'UnknownVRF', 'VRF "null"'],
    [{ vrf: twins.name }, 'AmbiguousVRF', twins.name],
    [{ vrf: null }, 'UnknownPrefix', `${PREFIX} in the global table`],
    [{ prefixes: ['10.20.0.0/23'] }, 'AmbiguousPrefix', '10.20.0.0/23'],
    [{ prefixes: ['10.20.0.0/25'] }, 'InvalidSpec', `does not cover the range ${PREFIX}`],
  ]) {
    await pool.edit({ netbox: { vrf: vrf.name, tenant: null, tags: null, prefixes: null, ...settings } });
    await pool.expect('NetBoxSynced', { status: 'False', reason, message: expect.stringContaining(text) });
  }
  expect(await vrf.addresses()).toEqual([theirs]);
});

test('a lost reply and an address that is taken at the last moment cost no other address', async () => {
  const [lax, strict] = [
    await newVrf(netbox, [PREFIX], { enforce_unique: false }),
    await newVrf(netbox, [PREFIX]),
  ];
  const pool = await newPool(lax);
  site.front.hook = async ({ method, body }) => {
    if (method !== 'POST') return undefined;
    site.front.hook = undefined;
    // As if an earlier leader had sent the same.
    await netbox.create(ADDRESSES, body);
    return 'lost';
  };
  for (const last of [1, 2]) await pool.start(`twice-${last}`, `10.20.0.${last}`);
  await lax.expectAddresses({ address: '10.20.0.1/24' }, { address: '10.20.0.2/24' });

  const from = site.front.writes().length;
  site.front.hook = async ({ method }) => {
    if (method !== 'POST') return;
    site.front.hook = undefined;
    await strict.add('10.20.0.1/24', { description: 'faster' });
  };
  await pool.edit({ netbox: { vrf: strict.name } });
  await strict.expectAddresses({ description: 'faster' }, { address: '10.20.0.2/24' });
  await site.expectEvent(pool.name, 'Rejected', /10\.20\.0\.1\/24: address: Duplicate IP address/);
  await pool.expect('NetBoxClash', { status: 'True' });
  await pool.expect(...SYNCED);
  expect(
    site.front
      .writes()
      .slice(from)
      .map(({ method, body }) => [method, body.length]),
  ).toEqual([
    ['DELETE', 2],
    ['POST', 2],
    ['POST', 1],
  ]);
});

test('while NetBox is down, pods start and what is known stays in force, also under a new leader', async () => {
  const vrf = await newVrf(netbox, [PREFIX]);
  await vrf.add('10.20.0.2/24');
  const pool = await newPool(vrf, { ranges: [{ cidr: PREFIX, end: '10.20.0.3' }] });
  const before = await pool.start('before', '10.20.0.1');
  await vrf.expectAddresses({}, {});
  site.front.hook = ({ authorization }) => ({ status: 501, body: { sent: authorization } });
  const failed = {
    status: 'False',
    reason: 'SyncFailed',
    message: expect.stringMatching(/HTTP 501.*dates from 2\d+-/),
  };
  const { message } = await pool.expect('NetBoxSynced', failed);
  expect(JSON.stringify([message, operator.logs, await site.events()])).not.toContain(
    netbox.token.slice(-12),
  );

  await operator.stop();
  operator = await site.startOperator();
  await eventually(
    async () => (await operator.metric('whereabouts_netbox_synced', { pool: pool.name })) === 0,
  );
  await pool.expect('NetBoxSynced', { message: expect.stringContaining(message.split('dates from')[1]) });
  expect((await pool.start('during')).address).toBe('10.20.0.3');
  expect((await pool.add(await ns.createPod('none', { node: node.name }))).exitCode).toBe(1);
  await before.stop();

  site.front.hook = undefined;
  await vrf.expectAddresses({ address: '10.20.0.2/24' }, { address: '10.20.0.3/24' });
  await pool.expect(...SYNCED);
});

test('a Secret that is missing or wrong is named, a new token is picked up, and none is ever shown', async () => {
  const pool = await newPool(await newVrf(netbox, [PREFIX]));
  const wrong = 'nbt_abcdefghijkl.SecretOfAnOldToken';
  await site.system.delete('secrets', SECRET);
  await pool.expect('NetBoxSynced', { reason: 'NoCredentials' });
  expect(await site.diagnose('netbox')).toContainEqual(expect.stringMatching(/^error: There is no Secret/));
  await site.setSecret({ token: wrong });
  await site.expectEvent(pool.name, 'AccessDenied', `check the token in Secret kube-system/${SECRET}`);
  await site.setSecret({ 'ca.crt': '' });
  await pool.expect('NetBoxSynced', { message: expect.stringContaining('certificate') });
  await site.setSecret({ token: `Bearer ${netbox.token}\n` });
  await pool.expect(...SYNCED);
  const shown = JSON.stringify([
    operator.logs,
    await site.events(),
    await pool.get(),
    await operator.metricsText(),
  ]);
  for (const token of [wrong, netbox.token]) expect(shown).not.toContain(token.slice(-12));
});

test(
  '2,000 allocations take under 100 requests, and an idle pool writes nothing',
  { timeout: 600_000 },
  async () => {
    const vrf = await newVrf(netbox, ['10.20.0.0/21']);
    const pools = namedPools(site.cluster);
    const pool = await newPool(vrf, { ranges: [{ cidr: '10.20.0.0/21' }] }, pools);
    const config = pools.config(['a'], { owner: 'container' });
    addressesOf(await node.call({ config, containerId: 'model', args: { IP: '10.20.7.254' } }));
    const model = await ns.get(RESERVATIONS, `${pools.networkName}-10.20.7.254`);
    await vrf.expectAddresses({});
    await operator.stop();
    operator = await site.startOperator({ 'reconcile-interval': '1h' });
    await eventually(
      async () => (await operator.metric('whereabouts_netbox_synced', { pool: pool.name })) === 1,
    );

    site.front.requests = [];
    const { name, annotations, labels } = model.metadata;
    const text = JSON.stringify({ metadata: { name, annotations, labels }, spec: model.spec });
    await inParallel(
      times(2000, (index) => `10.20.${(index + 1) >> 8}.${(index + 1) & 255}`),
      (address) => ns.create(RESERVATIONS, JSON.parse(text.replaceAll('10.20.7.254', address))),
    );
    await afterBulk('POST', 2000);
    expect(new Set((await vrf.addresses()).map(({ address }) => address)).size).toBe(2001);
    expect(site.front.requests.length).toBeLessThan(100);

    await operator.stop();
    site.front.requests = [];
    operator = await site.startOperator();
    await eventually(async () => (await pool.get()).status.used === 2001);
    const { metadata } = await pool.get();
    await afterRequests(site, 3, FULL_SYNC);
    expect(site.front.writes()).toEqual([]);
    expect((await pool.get()).metadata.resourceVersion).toBe(metadata.resourceVersion);

    await pool.edit({ netbox: null });
    await afterBulk('DELETE', 2001);
    expect(await vrf.addresses()).toEqual([]);
  },
);
