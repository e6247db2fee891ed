// `migrate` looks at every workload of the cluster, so this file has a control plane of its own.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  buildRelease,
  callPlugin,
  containerIdOf,
  CRDS,
  dist,
  networkConfig,
  readManifests,
  ROOT,
  run,
  scratchDir,
  startControlPlane,
  startProxy,
} from '../../harness/index.ts';
import { ctlFor, defineNetwork, NETWORK_CRDS, ownersIn, RESERVATIONS, storePool } from './ctl.ts';

const [RANGE, POOL] = ['10.0.0.0/24', '10.0.0.0-24'];

let plane;
beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, NETWORK_CRDS] });
});
afterAll(() => plane.stop());

async function cluster() {
  const ns = await plane.cluster.createNamespace();
  const ctl = ctlFor(ns);
  return {
    ns,
    ctl,
    migrate: (to, ...more) => ctl.json('migrate', '--to', to, '--yes', ...more),
    layouts: async () =>
      (await ns.list(RESERVATIONS)).map(({ spec }) =>
        spec.containerid?.startsWith('hold:address:') ? 'address' : 'ippool',
      ),
    layoutFindings: async () => (await ctl.json('doctor')).findings.filter(({ topic }) => topic === 'layout'),
    // Its pods would be another test's unrecorded addresses.
    async [Symbol.asyncDispose]() {
      for (const kind of ['pods', 'daemonsets', 'NetworkAttachmentDefinition'])
        for (const { metadata } of await ns.list(kind)) await ns.delete(kind, metadata.name);
    },
  };
}

test('it shows a plan, asks, and moves addresses there and back, where release 0.1 works with them', async () => {
  await using own = await cluster();
  const { ns, ctl, migrate, layouts } = own;
  const net = await defineNetwork(ns, 'blue', { range: RANGE });
  const [first, second] = [await net.start('a'), await net.start('b'), await net.start('c')];
  expect((await ctl.text('migrate', '--to', 'address', '--dry-run')).stdout).toMatch(
    /10\.0\.0\.0-24 +3\nWould move 3 addresses/,
  );
  expect(await ctl.text('migrate', '--to', 'address')).toMatchObject({
    exitCode: 1,
    stdout: expect.stringMatching(/Nothing was changed/),
  });
  expect(await layouts()).toEqual(Array(3).fill('ippool'));

  expect(await migrate('address')).toMatchObject({
    exitCode: 0,
    moved: 3,
    left: [],
    notes: [expect.stringContaining('blue')],
  });
  expect([await layouts(), await ownersIn(ns, POOL)]).toEqual([Array(3).fill('address'), {}]);
  expect(await migrate('address')).toMatchObject({ exitCode: 0, moved: 0 });
  expect(await ctl.json('check')).toMatchObject({ healthy: true, checked: { addresses: 3 } });
  expect((await ctl.json('pools')).pools).toMatchObject([{ name: POOL, used: 3, layout: 'address' }]);
  expect((await ctl.json('who', '10.0.0.2')).addresses).toMatchObject([
    { state: 'in-use', owner: `${ns.name}/b`, pool: POOL },
  ]);
  expect(await own.layoutFindings()).toMatchObject([
    { level: 'ok', message: expect.stringMatching(/^3 addresses in the address layout and 0 in/) },
  ]);
  expect((await net.call('ADD', first.pod)).json.ips[0].address).toBe('10.0.0.1/24');
  await net.call('DEL', first.pod);
  await ns.delete('pods', 'a');

  expect(await migrate('ippool', RANGE)).toMatchObject({ exitCode: 0, moved: 2 });
  expect([await layouts(), await ownersIn(ns, POOL)]).toEqual([Array(2).fill('ippool'), { 2: 'b', 3: 'c' }]);
  const earlier = (name) => join(buildRelease('0.1'), 'dist', name);
  expect(await run(earlier('whereaboutsctl'), ['check', '--kubeconfig', ns.kubeconfig])).toMatchObject({
    exitCode: 0,
  });
  const config = networkConfig({ range: RANGE, kubernetes: { kubeconfig: ns.kubeconfig } });
  await callPlugin(earlier('whereabouts'), { command: 'DEL', pod: second.pod, config });
  expect([await layouts(), await ownersIn(ns, POOL)]).toEqual([['ippool'], { 3: 'c' }]);
});

test("it takes a Go plugin's records: without a reservation, after a takeover, and in the fork's spelling", async () => {
  await using own = await cluster();
  const { ns, migrate } = own;
  const entry = (name) => ({ id: containerIdOf(name), podref: `apps/${name}`, ifname: 'net1' });
  await storePool(ns, 'fd00---64', 'fd00::/64', { 1: entry('bare'), 2: entry('forked'), 3: entry('first') });
  const reserve = (name, spec) =>
    ns.create(RESERVATIONS, { metadata: { name }, spec: { ifname: 'net1', ...spec } });
  await reserve('fd00-0000-0000-0000-0000-0000-0000-0002', {
    podref: 'apps/forked',
    containerid: 'older',
    poduid: 'older',
  });
  await reserve('fd00--3', { podref: 'apps/second' });

  const left = [{ address: 'fd00::3', reason: expect.stringContaining('a second owner, pod apps/second') }];
  expect(await migrate('address')).toMatchObject({ exitCode: 1, moved: 2, left });
  const sole = (name) => ({
    containerid: `hold:address:${containerIdOf(name)}`,
    podref: `apps/${name}`,
    ifname: 'net1',
  });
  expect((await ns.list(RESERVATIONS)).map(({ metadata, spec }) => [metadata.name, spec])).toEqual([
    ['fd00--1', sole('bare')],
    ['fd00--2', sole('forked')],
    ['fd00--3', { podref: 'apps/second', ifname: 'net1' }],
  ]);
  expect(await ownersIn(ns, 'fd00---64')).toEqual({ 3: 'apps/first' });
});

test.each([
  ['before', { kind: 'reset' }],
  ['after', { kind: 'lost' }],
])(
  'killed just %s its write to the pool, it leaves records that calls can use, and a second run ends it',
  async (_, fault) => {
    await using own = await cluster();
    const { ns, migrate, layouts } = own;
    const net = await defineNetwork(ns, 'blue', { range: RANGE });
    const [first] = [await net.start('a'), await net.start('b'), await net.start('c')];
    const killer = new AbortController();
    const hook = ({ method }) => (method === 'PATCH' ? (killer.abort(), fault) : undefined);
    await using proxy = await startProxy(ns.access, { hook });
    const args = ['migrate', '--to', 'address', '--yes', '--kubeconfig', proxy.through(ns).kubeconfig];
    await run(dist('whereaboutsctl'), args, { signal: killer.signal, env: { HOME: scratchDir() } });
    expect(await own.layoutFindings()).toContainEqual(
      expect.objectContaining({ message: expect.stringMatching(/cut short, at 3 addresses/) }),
    );

    expect((await net.start('d')).ips).toEqual(['10.0.0.4']);
    expect(await net.call('DEL', first.pod)).toMatchObject({ exitCode: 0 });
    await ns.delete('pods', 'a');
    expect(await migrate('address')).toMatchObject({ exitCode: 0 });
    expect([await layouts(), await ownersIn(ns, POOL)]).toEqual([Array(3).fill('address'), {}]);
    expect(await own.layoutFindings()).toMatchObject([{ level: 'ok' }]);
  },
);

test('it refuses while an installer of 0.1 runs, even under an upgraded DaemonSet, and doctor warns of one', async () => {
  await using own = await cluster();
  const { ns, ctl, migrate, layouts } = own;
  await (await defineNetwork(ns, 'blue', { range: RANGE })).start('a');
  const daemonSetOf = (root) => {
    const found = readManifests(join(root, 'manifests/whereabouts.yaml')).find(
      ({ kind }) => kind === 'DaemonSet',
    );
    return { ...found, metadata: { ...found.metadata, namespace: ns.name } };
  };
  const [old, upgraded] = [buildRelease('0.1'), ROOT].map(daemonSetOf);
  const refusal = async () => (await ctl.text('migrate', '--to', 'address', '--yes')).stderr;
  await ns.apply(old);
  expect(await refusal()).toMatch(
    /do not know the address layout.*\n +DaemonSet \S+\/whereabouts \(installer\)/,
  );

  await ns.apply(upgraded);
  const { metadata, spec } = old.spec.template;
  await ns.create('serviceaccounts', { metadata: { name: spec.serviceAccountName } });
  const startOld = () =>
    ns.create('pods', {
      metadata: { ...metadata, name: 'whereabouts-old' },
      spec: { ...spec, nodeName: 'node-7' },
    });
  await startOld();
  expect(await refusal()).toContain(`pod ${ns.name}/whereabouts-old (installer on node-7)`);
  expect(await layouts()).toEqual(['ippool']);

  await ns.delete('pods', 'whereabouts-old');
  expect(await migrate('address')).toMatchObject({ exitCode: 0, moved: 1 });
  await startOld();
  expect(await own.layoutFindings()).toContainEqual(
    expect.objectContaining({ level: 'warning', message: expect.stringContaining('whereabouts-old') }),
  );
});

test('a pool without reservations stays, and naming it is refused', async () => {
  await using own = await cluster();
  const { ns, ctl, migrate } = own;
  await (await defineNetwork(ns, 'bare', { range: RANGE, enable_overlapping_ranges: false })).start('a');
  expect(await migrate('address')).toMatchObject({
    exitCode: 0,
    moved: 0,
    pools: [{ obstacle: expect.stringMatching(/in network bare, "enable_over/) }],
  });
  expect(await ctl.text('migrate', POOL, '--to', 'address', '--yes')).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/nothing was moved/),
  });
  expect(await ownersIn(ns, POOL)).toEqual({ 1: 'a' });
});

test('it refuses to go back when the addresses would not fit in an IPPool', async () => {
  await using own = await cluster();
  const { ns, ctl, layouts } = own;
  const net = await defineNetwork(ns, 'blue', { range: '10.0.0.0/16', layout: 'address' });
  await net.start('a');
  await storePool(ns, '10.0.0.0-16', '10.0.0.0/16', {
    0: { id: 'x'.repeat(1_499_700), podref: 'apps/large' },
  });
  const { exitCode, stderr } = await ctl.text('migrate', '--to', 'ippool', '--yes');
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining('would not fit in one IPPool')]);
  expect(await layouts()).toEqual(['address']);
});
