import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  type Cluster,
  CRDS,
  dist,
  FOREIGN_CRDS,
  type Hook,
  type Json,
  type Namespace,
  RESERVATIONS,
  run,
  startControlPlane,
  startProxy,
  storeFixture,
} from '../../harness/index.ts';
import { G, linesOf, siteIn, statefulSet } from './backup-site.ts';
import { ctlFor, onTerminal, runningPod, storePool } from './ctl.ts';

let plane: Awaited<ReturnType<typeof startControlPlane>>, cluster: Cluster;
beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
  ({ cluster } = plane);
});
afterAll(() => plane.stop());

type Site = Awaited<ReturnType<typeof siteIn>>;

/** A restore whose requests pass `hook`, which may kill it. */
async function restoreThrough({ ns, file }: Site, hook: (kill: () => void) => Hook) {
  const killer = new AbortController();
  await using proxy = await startProxy(ns.access, { hook: hook(() => killer.abort()) });
  const env = { KUBECONFIG: proxy.through(ns).kubeconfig };
  const args = ['restore', file, '--yes', '-o', 'json'];
  const { exitCode, stdout } = await run(dist('whereaboutsctl'), args, { env, signal: killer.signal });
  return { exitCode, ...(stdout && JSON.parse(stdout)) };
}

/** Holds the first write that matches until `work` is done. */
const before = (method: string, resource: string, work: () => Promise<unknown>) => (): Hook => {
  let done: Promise<unknown> | undefined;
  return async (request) =>
    void (request.method === method && request.resource === resource && (await (done ??= work())));
};

const LAYOUTS = [
  ['ippool', 1],
  ['address', 2],
] as const;

describe.concurrent.each(LAYOUTS)('in the %s layout', (layout, n) => {
  test('a backup comes back whole into a namespace without records', async () => {
    const site = await siteIn(cluster);
    const { ns, ctl, start, stop, stored } = site;
    const at = (host: number) => `10.${n}.1.${host}`;
    const ipam = { range: `${at(0)}/24`, layout };
    await Promise.all([ns.create('statefulsets', statefulSet('set', 2)), site.claim('vm')]);
    await Promise.all([
      start('web', { ...ipam, ipRanges: [{ range: `fd00:${n}::/64` }] }, { ips: `${at(1)},fd00:${n}::1` }),
      site.hold('set-0', ipam, at(2)),
      start('set-1', { ...ipam, sticky: true }, { ips: at(3) }),
      start('launcher', ipam, { claim: 'vm', ips: at(4) }),
      start('brief', { ...ipam, reuse_delay: '1h' }, { ips: at(5) }).then(() => stop('brief')),
    ]);
    const rows = async () =>
      (await ctl.json('pools', `${at(0)}-24`)).addresses.map((row) => ({ ...row, since: undefined }));
    const [records, shown] = [await stored(), await rows()];
    await site.backup();
    await site.lose();

    const all = [...[1, 2, 3, 4, 5].map(at), `fd00:${n}::1`];
    expect(linesOf(await site.restore('--dry-run'))).toEqual(all.map((each) => `${each} missing`));
    expect(await site.restore()).toMatchObject({ exitCode: 1 });
    expect(await stored()).toEqual([]);
    const report = await site.restore('--yes');
    expect([report.exitCode, linesOf(report)]).toEqual([0, all.map((each) => `${each} restored`)]);
    expect([await stored(), await rows()]).toEqual([records, shown]);
    expect(await ctl.json('check')).toMatchObject({ problems: [] });

    const versions = await ns.list(RESERVATIONS);
    expect(linesOf(await site.restore('--yes'))).toEqual(all.map((each) => `${each} present`));
    expect(await ns.list(RESERVATIONS)).toEqual(versions);

    expect(await start('new', { ...ipam, range_end: at(6) })).toBe(at(6));
    await Promise.all([stop('web'), stop('set-1')]);
    const returning = ['set-0', 'set-1'].map((name) => start(name, { ...ipam, sticky: true }));
    expect(await Promise.all(returning)).toEqual([at(2), at(3)]);
    expect((await stored()).filter((line) => line.endsWith(' web'))).toEqual([]);
  });

  test('a cluster that has moved on keeps all that it has, and each conflict is listed', async () => {
    const site = await siteIn(cluster);
    const { ns, ctl, start, stop, stored } = site;
    const at = (host: number) => `10.${n}.2.${host}`;
    const ipam = { range: `${at(0)}/24`, layout };
    const other = layout === 'ippool' ? 'address' : 'ippool';
    await Promise.all([
      ns.create('statefulsets', statefulSet('set', 8)),
      ns.create('statefulsets', statefulSet('old', 1)),
      site.claim('vm'),
    ]);
    await Promise.all([
      ...[0, 1, 2, 3, 4, 5].map((ordinal) => site.hold(`set-${ordinal}`, ipam, at(10 + ordinal))),
      start('set-6', { ...ipam, sticky: true }, { ips: at(16) }),
      site.hold('old-0', ipam, at(17)),
      start('launcher', ipam, { claim: 'vm', ips: at(18) }).then(() => stop('launcher')),
      start('gone', ipam, { ips: at(19) }),
      start('stays', ipam, { ips: at(20) }),
      start('freed', ipam, { ips: at(21) }),
    ]);
    await site.backup();
    expect((await ctl.text('release', at(21), '--force')).exitCode).toBe(0);
    await Promise.all([stop('gone'), stop('set-6'), ns.delete('statefulsets', 'old')]);
    await site.lose();
    await ns.patch('ipamclaims', 'vm/status', { status: { ips: [`${at(38)}/24`] } });
    await Promise.all([
      start('same', ipam, { ips: at(10) }),
      start('layout', { ...ipam, layout: other }, { ips: at(11) }),
      start('overlap', { range: `${at(0)}/25` }, { ips: at(12) }),
      storePool(ns, `${at(0)}-26`, `${at(0)}/26`, { 13: { id: 'go', podref: `${ns.name}/go` } }),
      runningPod(ns, 'reporter', 'net', [at(14)]),
      start('set-5', { ...ipam, sticky: true }, { ips: at(35) }),
      start('launcher', ipam, { claim: 'vm' }),
      start('heir', ipam, { ips: at(19) }),
    ]);
    const live = await stored();

    const has = (pod: string, prefix: number, net = ' (interface net1)') =>
      `conflict: pod ${ns.name}/${pod}${net} has it in pool ${at(0)}-${prefix}`;
    const expected = (done: string) => [
      `${at(10)} ${has('same', 24)}`,
      `${at(11)} ${has('layout', 24)}`,
      `${at(12)} ${has('overlap', 25)}`,
      `${at(13)} ${has('go', 26, '')}`,
      `${at(14)} conflict: pod ${ns.name}/reporter says that it has it`,
      `${at(15)} conflict: its owner has ${at(35)} by now`,
      `${at(16)} ${done}`,
      `${at(17)} obsolete: its StatefulSet is gone`,
      `${at(18)} conflict: its owner has ${at(38)} by now`,
      `${at(19)} obsolete: the pod is gone`,
      `${at(20)} ${done}`,
      `${at(21)} obsolete: it was released by force`,
    ];
    const plan = await site.restore('--dry-run');
    expect([plan.exitCode, linesOf(plan), await stored()]).toEqual([1, expected('missing'), live]);
    const report = await site.restore('--yes');
    expect([report.exitCode, linesOf(report)]).toEqual([1, expected('restored')]);
    const entries = layout === 'ippool' ? [`${at(0)}-24[16] set-6 sticky`, `${at(0)}-24[20] stays`] : [];
    expect(await stored()).toEqual([...live, ...entries, `${at(16)} set-6`, `${at(20)} stays`].sort());
    expect((await ctl.json('check')).problems.filter(({ kind }) => kind === 'duplicate')).toEqual([]);

    const { stdout } = await ctl.text('restore', site.file, '--yes', '--all-holds');
    expect(stdout.match(/^conflict: /gm)).toHaveLength(7);
    expect(stdout).toContain('Restored 1 record.');
    expect(await stored()).toContain(`${at(17)} old-0`);
    expect(await start('set-6', { ...ipam, sticky: true })).toBe(at(16));
  });

  // The writes are the pool, the entry and the reservation, or else the one record.
  test.each(layout === 'ippool' ? [1, 2, 3] : [1])(
    'a restore that is killed after write %i is finished by a repeat, which loses a reply',
    async (last) => {
      const site = await siteIn(cluster);
      await site.ns.create('statefulsets', statefulSet('set', 1));
      await site.hold('set-0', { range: `10.${n}.${10 + last}.0/24`, layout });
      const records = await site.stored();
      await site.backup();
      await site.lose();
      let writes = 0;
      const killed = await restoreThrough(site, (kill) => ({ method }) => {
        if (writes < last) return void (writes += Number(method !== 'GET'));
        kill();
        return { kind: 'reset' };
      });
      const repeat = await restoreThrough(
        site,
        () =>
          ({ method }) =>
            method !== 'GET' && writes++ === last ? { kind: 'lost' } : undefined,
      );
      expect([killed.exitCode, repeat.exitCode, await site.stored()]).toEqual([null, 0, records]);
    },
  );

  test.each([
    [
      'through an overlapping pool',
      'newcomer',
      4,
      (range: string) => ({ range: `${range}/25` }),
      1,
      /has it in pool/,
    ],
    [
      'for the same sticky pod',
      'set-0',
      5,
      (range: string) => ({ range: `${range}/24`, layout, sticky: true }),
      2,
      /owner has/,
    ],
  ])('an ADD %s that crosses the write wins', async (_, pod, third, ipamOf, host, reason) => {
    const site = await siteIn(cluster);
    const at = (last: number) => `10.${n}.${third}.${last}`;
    await site.ns.create('statefulsets', statefulSet('set', 1));
    await site.hold('set-0', { range: `${at(0)}/24`, layout }, at(1));
    await site.backup();
    await site.lose();
    const add = () => site.start(pod, ipamOf(at(0)), { ips: at(host) });
    // A sticky pod would find the entry, so its ADD comes before that.
    const crossing =
      layout === 'ippool' && pod === 'set-0'
        ? before('PATCH', 'ippools', add)
        : before('POST', RESERVATIONS, add);
    const report = await restoreThrough(site, crossing);
    expect([report.exitCode, linesOf(report)]).toEqual([1, [expect.stringMatching(reason)]]);
    const left = await site.stored();
    expect(left).toContain(`${at(host)} ${pod}`);
    expect(left.filter((line) => !new RegExp(`(\\.${host}|\\[${host}\\]) ${pod}$`).test(line))).toEqual([]);
  });

  test('a DEL that crosses the write leaves no record', async () => {
    const site = await siteIn(cluster);
    await site.start('web', { range: `10.${n}.6.0/24`, layout }, { ips: `10.${n}.6.1` });
    await site.backup();
    await site.lose();
    const report = await restoreThrough(
      site,
      before('POST', RESERVATIONS, () => site.stop('web')),
    );
    expect([linesOf(report), await site.stored()]).toEqual([[`10.${n}.6.1 obsolete: the pod is gone`], []]);
  });
});

describe.concurrent('a backup', () => {
  test("gives a reservation that has outlived its pool to the sandbox that it names, and none to a replaced pod's", async () => {
    const site = await siteIn(cluster);
    const { ns, start, stop } = site;
    const ipam = { range: '10.3.1.0/24' };
    await Promise.all([start('web', ipam, { ips: '10.3.1.1' }), start('db', ipam, { ips: '10.3.1.2' })]);
    await site.backup();
    await Promise.all([stop('web'), stop('db')]);
    await Promise.all([start('web', ipam, { ips: '10.3.1.1' }), start('db', ipam, { ips: '10.3.1.2' })]);
    const { spec } = await ns.get('ippools', '10.3.1.0-24');
    await Promise.all([ns.delete('ippools', '10.3.1.0-24'), ns.delete(RESERVATIONS, '10.3.1.2')]);
    expect(await site.restore('--yes')).toMatchObject({ exitCode: 0 });
    const { uid } = (await ns.get('pods', 'db')).metadata;
    expect((await ns.get('ippools', '10.3.1.0-24')).spec.allocations).toEqual({
      1: spec.allocations[1],
      2: { ...spec.allocations[2], id: `restored-${uid}` },
    });
  });

  test('keeps networks apart that share addresses on purpose, and owners that this release does not know', async () => {
    const site = await siteIn(cluster);
    const { ns, start, stored } = site;
    await start('plain', { range: '10.3.2.0/24' });
    await start('blue', { range: '10.3.2.0/24', network_name: 'blue' });
    await start('bare', { range: '10.3.2.0/25', enable_overlapping_ranges: false });
    const later = { id: 'hold:future:x', podref: `${ns.name}/gadget:y` };
    await storePool(ns, '10.3.3.0-24', '10.3.3.7/24', { 2: later, x: { id: 'c' } });
    const records = await stored();
    await site.backup();
    await site.lose();
    expect(linesOf(await site.restore('--yes'))).toEqual([
      ...Array(3).fill('10.3.2.1 restored'),
      '10.3.3.0-24 conflict: entry "x" of pool 10.3.3.0-24 is not an offset in the range',
      '10.3.3.9 restored: nothing shows whether it was freed since',
    ]);
    expect(await stored()).toEqual(records.filter((line) => !line.includes('[x]')));
    expect((await ns.get('ippools', '10.3.3.0-24')).spec).toEqual({
      range: '10.3.3.7/24',
      allocations: { 2: later },
    });
    expect((await ns.get('ippools', '10.3.2.0-25')).metadata.annotations).toHaveProperty([`${G}/unreserved`]);
  });

  test.each(['upstream-v0.7', 'upstream', 'fork', 'v0.1'] as const)(
    'of what %s stored comes back',
    async (release) => {
      const site = await siteIn(cluster);
      const { ns, ctl } = site;
      await Promise.all([
        storeFixture(ns, release),
        ...['web', 'db', 'blue', 'sliced'].map((name) => ns.createPod(name)),
      ]);
      const stateOf = async (ns: Namespace) => ({
        pools: (await ns.list('ippools')).map(({ metadata, spec }) => [metadata.name, spec]),
        slices: (await ns.list('nodeslicepools')).map(({ metadata, spec, status }) => [
          metadata.name,
          spec,
          status.allocations,
        ]),
        reservations: (await ns.list(RESERVATIONS)).length,
      });
      // The samples' pod UIDs are made up, and a pod with another UID would have replaced the owner.
      for (const { metadata, spec } of await ns.list(RESERVATIONS)) {
        const pod = spec.poduid && (await ns.find('pods', spec.podref.split('/')[1]));
        const uid = pod?.metadata.uid;
        if (uid)
          await ns.patch(RESERVATIONS, metadata.name, {
            metadata: { annotations: { [`${G}/pod-uid`]: uid } },
          });
      }
      await site.backup();
      const empty = await cluster.createNamespace();
      expect(await ctl.json('restore', site.file, '--yes', '--all-holds', '-n', empty.name)).toMatchObject({
        exitCode: 0,
      });
      expect(await stateOf(empty)).toMatchObject(await stateOf(ns));
    },
  );

  test('gives a node its slice back, unless another has it or the node has another', async () => {
    const site = await siteIn(cluster);
    const { ns } = site;
    const slices = (...nodes: string[]) =>
      nodes.map((nodeName, at) => ({ nodeName, sliceRange: `10.4.${at}.0/24` }));
    async function list(name: string, sliceSize: string, allocations: Json) {
      await ns.create('nodeslicepools', { metadata: { name }, spec: { range: '10.4.0.0/21', sliceSize } });
      await ns.patch('nodeslicepools', `${name}/status`, { status: { allocations } });
    }
    const slicePool = (node: string, at: number, entry: Json) =>
      ns.create('ippools', {
        metadata: {
          name: `cut-${node}-10.4.${at}.0-24`,
          annotations: { [`${G}/network-name`]: 'cut', [`${G}/node`]: node },
        },
        spec: { range: `10.4.${at}.0/24`, allocations: { 1: entry } },
      });
    await Promise.all([
      list('cut', '/24', slices('a', 'b', 'c', 'd')),
      list('recut', '/24', slices('a')),
      slicePool('a', 0, { id: 'hold:retain:net:c', podref: `${ns.name}/ipamclaim:vm` }),
    ]);
    await site.backup();
    await site.lose();
    await Promise.all([
      list('cut', '/24', slices('z', '', '', '', 'b')),
      list('recut', '/25', []),
      slicePool('y', 3, { id: 'c', podref: `${ns.name}/web` }),
    ]);
    expect(linesOf(await site.restore('--yes'))).toEqual([
      '10.4.0.1 conflict: node z has the slice 10.4.0.0/24',
      'cut 10.4.0.0/24 conflict: node z has 10.4.0.0/24 by now',
      'cut 10.4.1.0/24 conflict: node b has 10.4.4.0/24 by now',
      'cut 10.4.3.0/24 conflict: node y has 10.4.3.0/24 by now',
      'cut restored',
      'recut conflict: it is 10.4.0.0/21 in slices of /25 by now',
    ]);
    const { allocations } = (await ns.get('nodeslicepools', 'cut')).status;
    expect(allocations.map(({ nodeName, sliceRange }) => `${sliceRange} ${nodeName}`).sort()).toEqual([
      '10.4.0.0/24 z',
      '10.4.1.0/24 ',
      '10.4.2.0/24 c',
      '10.4.4.0/24 b',
    ]);
  });

  test("is restored after a yes on a terminal, with the manual's permissions", async () => {
    const site = await siteIn(cluster);
    await site.start('web', { range: '10.3.4.0/24' });
    const records = await site.stored();
    await site.backup();
    await site.lose();
    const reader = [{ apiGroups: [G], resources: ['ippools', RESERVATIONS], verbs: ['get', 'list'] }];
    const writer = [
      { apiGroups: [G], resources: ['ippools'], verbs: ['create', 'patch'] },
      { apiGroups: [G], resources: [RESERVATIONS], verbs: ['create', 'update', 'delete'] },
    ];
    const clusterRules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get', 'list'] }];
    const account = (rules: Json) => site.ns.createServiceAccount({ rules, clusterRules });
    expect(await ctlFor(await account(reader)).text('restore', site.file, '--yes')).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/can be run again: cannot create IPPool/),
    });
    const { kubeconfig } = await account([...reader, ...writer]);
    const { exitCode, screen } = await onTerminal(
      `whereaboutsctl restore ${site.file}`,
      { KUBECONFIG: kubeconfig },
      'y\n',
    );
    expect([exitCode, screen]).toEqual([0, expect.stringMatching(/10\.3\.4\.1 [^]*Restored 2 records/)]);
    expect(await site.stored()).toEqual(records);
  });
});

// Last and alone, since every backup has all the cluster's AddressPools.
test('an AddressPool gives no address before it knows what others hold, and one that differs is left', async () => {
  const site = await siteIn(cluster);
  const spec = { ranges: [{ cidr: '10.5.0.0/24' }], netbox: {} };
  const external = [{ source: 'netbox', address: '10.5.0.1-10.5.0.9', description: 'routers' }];
  const edited = { ranges: [{ cidr: '10.5.1.0/24' }] };
  for (const name of ['lost', 'applied']) {
    await cluster.create('addresspools', { metadata: { name, labels: { team: 'red' } }, spec });
    await cluster.patch('addresspools', `${name}/status`, { status: { external } });
  }
  await cluster.create('addresspools', { metadata: { name: 'edited' }, spec: edited });
  await site.ns.create('statefulsets', statefulSet('set', 1));
  await site.hold('set-0', { pools: ['edited'] }, '10.5.1.7');
  await site.backup();
  await site.lose();
  await cluster.delete('addresspools', 'lost');
  await cluster.patch('addresspools', 'applied/status', { status: { external: null } });
  await cluster.patch('addresspools', 'edited', { spec: { reserved: [{ address: '10.5.1.7' }] } });

  const killed = await restoreThrough(
    site,
    (kill) =>
      ({ url }) =>
        url.endsWith('lost/status') ? (kill(), { kind: 'reset' }) : undefined,
  );
  expect([killed.exitCode, (await cluster.get('addresspools', 'lost')).spec.draining]).toEqual([null, true]);
  expect(linesOf(await site.restore('--yes'))).toEqual([
    '10.5.1.7 conflict: AddressPool edited reserves it',
    expect.stringMatching(/^applied (restored|present)/),
    'edited conflict: it exists with another spec.reserved',
    'lost restored: it lacks what others hold',
  ]);
  for (const name of ['lost', 'applied']) {
    const { metadata, ...pool } = await cluster.get('addresspools', name);
    expect([pool.spec, pool.status, metadata.labels]).toEqual([spec, { external }, { team: 'red' }]);
    expect(Object.keys(metadata.annotations)).toEqual([`${G}/external-revision`]);
  }
  expect(await site.start('web', { pools: ['lost'] })).not.toMatch(/^10\.5\.0\.\d$/);
});
