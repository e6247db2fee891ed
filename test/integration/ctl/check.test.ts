// An audit reads every pod and network of the cluster, so these tests take turns on a control plane of their own.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  type ControlPlane,
  CRDS,
  type Namespace,
  startControlPlane,
  startProxy,
} from '../../harness/index.ts';
import { goCrds, storeFixture } from '../../harness/stored-data.ts';
import {
  ctlFor,
  defineNetwork,
  NETWORK_CRDS,
  onTerminal,
  ownersIn,
  RESERVATIONS,
  reservationsIn,
  runningPod,
  storePool,
} from './ctl.ts';

const POOL = '10.0.0.0-24';
const HEALTHY = { exitCode: 0, healthy: true, problems: [] };

let plane: ControlPlane;
let ns: Namespace;
let ctl: ReturnType<typeof ctlFor>;

beforeAll(async () => {
  plane = await startControlPlane({ crds: [] });
});
afterAll(() => plane.stop());
beforeEach(async () => {
  ns = await plane.cluster.createNamespace();
  ctl = ctlFor(ns);
});
afterEach(async () => {
  await ns.request('DELETE', `/api/v1/namespaces/${ns.name}/pods`, { gracePeriodSeconds: 0 });
  await ns.request('DELETE', `/apis/k8s.cni.cncf.io/v1/namespaces/${ns.name}/network-attachment-definitions`);
});

const kindsIn = ({ problems }) => problems.map(({ kind }) => kind);

test('without the CRDs it cannot run, and says what is missing', async () => {
  expect(await ctl.text('check')).toEqual({
    exitCode: 2,
    stdout: '',
    stderr: expect.stringContaining('install the CRDs'),
  });
});

describe('without the NetworkAttachmentDefinition CRD', () => {
  async function startPods() {
    await runningPod(ns, 'web', 'test', ['10.20.0.1', 'fd00:20::1']);
    await runningPod(ns, 'db', 'test', ['10.20.0.2']);
    await runningPod(ns, 'blue', 'blue', ['fd00:20::1:0']);
    await runningPod(ns, 'sliced', 'sliced', ['10.30.1.1']);
  }

  test("every command reads upstream's oldest data, under its CRDs", async () => {
    await plane.cluster.apply(goCrds('upstream-v0.7'));
    await storeFixture(ns, 'upstream-v0.7');
    await runningPod(ns, 'web', 'test', ['10.20.0.1', 'fd00:20::1']);

    expect((await ctl.json('pools')).pools).toMatchObject([{ used: 2, free: 252 }, { used: 1 }]);
    expect((await ctl.json('who', 'fd00:20::1')).addresses).toMatchObject([
      { state: 'in-use', interface: 'net1' },
    ]);
    expect(await ctl.json('check', '--fix', '--yes')).toMatchObject({
      exitCode: 1,
      problems: [{ kind: 'malformed', address: '10.20.0.2', fixable: false }],
    });
    expect(await ctl.text('release', '10.20.0.2')).toMatchObject({ exitCode: 1 });
    expect(await ctl.text('release', '10.20.0.2', '--force')).toMatchObject({ exitCode: 0 });
    expect(await ctl.json('check')).toMatchObject(HEALTHY);
  });

  test.each(['upstream', 'fork'] as const)(
    "every command works on %s's data, under its CRDs",
    async (release) => {
      await plane.cluster.apply(goCrds(release));
      await startPods();
      await storeFixture(ns, release);

      expect((await ctl.json('pools')).pools).toMatchObject([
        { name: '10.20.0.0-24', networkName: '', used: 2, free: 252 },
        { name: 'blue-net-fd00-20---64', networkName: 'blue-net', used: 1, unavailable: 0 },
        { name: 'fd00-20---64', networkName: '', used: 1, unavailable: 0 },
        { name: 'node-1-10.30.1.0-24', networkName: '', node: 'node-1', used: 1 },
      ]);
      expect((await ctl.json('who', 'fd00:20::1:0')).addresses).toMatchObject([
        { state: 'in-use', pod: `${ns.name}/blue`, node: 'node-1', since: expect.any(String) },
      ]);
      expect(await ctl.json('check')).toMatchObject({
        ...HEALTHY,
        checked: { pools: 4, addresses: 5, reservations: 5, pods: 4 },
      });
      expect((await ctl.text('release', '10.30.1.1')).stderr).toContain(`pod ${ns.name}/sliced is running`);

      for (const name of ['web', 'blue', 'sliced']) await ns.delete('pods', name);
      expect(await ctl.text('release', 'fd00:20::1:0')).toMatchObject({ exitCode: 0 });
      expect(await ctl.json('check', '--fix', '--yes')).toMatchObject({ ...HEALTHY, repairs: { length: 3 } });
      expect(await ownersIn(ns, '10.20.0.0-24')).toEqual({ 2: 'db' });
      expect(await reservationsIn(ns)).toEqual(['10.20.0.2']);
    },
  );

  test("our first release's holds are told apart, and a lost pool is rebuilt from its reservations", async () => {
    await plane.cluster.apply(CRDS);
    await startPods();
    await storeFixture(ns, 'v0.1');
    const template = {
      metadata: { labels: { a: 'b' } },
      spec: { containers: [{ name: 'c', image: 'none' }] },
    };
    await ns.create('statefulsets', {
      metadata: { name: 'set' },
      spec: { selector: { matchLabels: { a: 'b' } }, template },
    });

    const { pool, addresses } = await ctl.json('pools', '10.40.0.0-24');
    expect(pool).toMatchObject({ used: 1, held: 3, resting: 1, free: 250 });
    expect(addresses.map(({ state }) => state)).toEqual([
      'sticky',
      'claimed',
      'retained',
      'resting',
      'in-use',
    ]);
    expect(await ctl.text('release', '10.40.0.1')).toMatchObject({ exitCode: 0 });
    await ns.delete('ippools', '10.20.0.0-24');
    expect(await ctl.json('check', '--fix', '--yes')).toMatchObject({ ...HEALTHY, repairs: { length: 2 } });
    expect(await ownersIn(ns, '10.20.0.0-24')).toEqual({ 1: 'web', 2: 'db' });
  });
});

describe('on our data', () => {
  beforeAll(() => plane.cluster.apply([CRDS, NETWORK_CRDS]));
  const network = () => defineNetwork(ns, 'net', { range: '10.0.0.0/24' });

  test('check names each kind of damage, and --fix repairs all but the duplicate', async () => {
    await (await network()).startAll('gone', 'unreserved', 'unlisted', 'shared');
    expect(await ctl.json('check')).toMatchObject(HEALTHY);
    await ns.delete('pods', 'gone');
    await ns.delete(RESERVATIONS, '10.0.0.2');
    await ns.patch('ippools', POOL, { spec: { allocations: { 3: null } } });
    await runningPod(ns, 'rival', 'net', ['10.0.0.4']);
    await ns.create(RESERVATIONS, { metadata: { name: '10.0.0.9' }, spec: { podref: `${ns.name}/crashed` } });

    const { exitCode, stdout } = await ctl.text('check', '--fix', '--dry-run', '--yes');
    expect(exitCode).toBe(1);
    expect(stdout.match(/^\S+ \(1\)$/gm)).toEqual(
      ['duplicate', 'missing-entry', 'missing-reservation', 'orphan', 'lone-reservation'].map(
        (kind) => `${kind} (1)`,
      ),
    );
    expect(stdout).toContain('  Plan: Free the address.');
    expect(await ownersIn(ns, POOL)).toEqual({ 1: 'gone', 2: 'unreserved', 4: 'shared' });

    expect(await ctl.json('check', '--fix', '--yes')).toMatchObject({
      exitCode: 1,
      repairs: Array(4).fill({ result: 'repaired' }),
      problems: [{ kind: 'duplicate', address: '10.0.0.4', message: expect.stringMatching(/shared.*rival/) }],
    });
    expect(await ownersIn(ns, POOL)).toEqual({ 2: 'unreserved', 3: 'unlisted', 4: 'shared' });
    expect(await reservationsIn(ns)).toEqual(['10.0.0.2', '10.0.0.3', '10.0.0.4']);
  });

  test('--fix changes nothing unless a person at a terminal says yes', async () => {
    await storePool(ns, POOL, '10.0.0.0/24', { 1: { id: 'c', podref: `${ns.name}/gone` } });
    const ask = (answer: string) =>
      onTerminal('whereaboutsctl check --fix', { KUBECONFIG: ns.kubeconfig }, answer);
    expect(await ctl.text('check', '--fix')).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('add --yes'),
    });
    expect(await ask('\n')).toMatchObject({
      exitCode: 1,
      screen: expect.stringContaining('Make 1 repair? [y/N]'),
    });
    expect(await ownersIn(ns, POOL)).toEqual({ 1: 'gone' });
    expect(await ask('y\n')).toMatchObject({
      exitCode: 0,
      screen: expect.stringContaining('Repaired 1 of 1.'),
    });
    expect(await ownersIn(ns, POOL)).toEqual({});
  });

  test('--fix rebuilds records that are all lost from what running pods report, and ADDs go round them', async () => {
    const net = await network();
    await runningPod(ns, 'web', 'net', ['10.0.0.1']);
    await runningPod(ns, 'db', `${ns.name}/net`, ['10.0.0.2']);
    await runningPod(ns, 'elsewhere', 'another-plugin', ['10.0.0.3']);
    expect(await ctl.json('check', '--fix', '--yes')).toMatchObject({ ...HEALTHY, repairs: { length: 2 } });
    expect(await reservationsIn(ns)).toEqual(['10.0.0.1', '10.0.0.2']);
    expect((await net.start('new')).ips).toEqual(['10.0.0.3']);
  });

  test('evidence that must last five minutes is reported and not acted on', async () => {
    await storePool(ns, POOL, '10.0.0.0/24', { 1: { id: 'c', podref: `${ns.name}/web`, ifname: 'net1' } });
    await runningPod(ns, 'web', 'net', ['192.0.2.1']);
    expect(await ctl.json('check', '--fix', '--yes')).toMatchObject({
      exitCode: 1,
      repairs: [],
      problems: [{ kind: 'orphan', fixable: false, remedy: expect.stringContaining('five minutes') }],
    });
    expect((await ctl.json('who', '10.0.0.1')).addresses).toMatchObject([{ state: 'suspect' }]);
  });

  test('a repair that is refused is reported, with the reason', async () => {
    await storePool(ns, POOL, '10.0.0.0/24', { 1: { id: 'c', podref: `${ns.name}/gone` } });
    const reader = await ns.createServiceAccount({
      clusterRules: [
        {
          apiGroups: ['', 'whereabouts.cni.cncf.io'],
          resources: ['pods', 'ippools', RESERVATIONS],
          verbs: ['get', 'list'],
        },
      ],
    });
    expect(await ctlFor(reader).json('check', '--fix', '--yes')).toMatchObject({
      exitCode: 1,
      repairs: [{ result: 'failed', error: expect.stringContaining('cannot patch') }],
      problems: [{ kind: 'orphan' }],
    });
  });

  test('a DEL between two lists is not a problem', async () => {
    const net = await network();
    const { pod } = await net.start('web');
    await using proxy = await startProxy(ns.access);
    let reservationsRead = false;
    proxy.hook = async ({ resource }) => {
      reservationsRead ||= resource === RESERVATIONS;
      if (!reservationsRead || resource !== 'ippools') return;
      proxy.hook = undefined;
      await net.call('DEL', pod);
      await ns.delete('pods', 'web');
    };
    expect(await ctlFor(proxy.through(ns)).json('check')).toMatchObject({
      ...HEALTHY,
      checked: { addresses: 0 },
    });
  });

  test('--fix leaves the address of a pod that came back after the plan was made', async () => {
    const net = await network();
    await net.start('db-0');
    await ns.delete('pods', 'db-0');
    await using proxy = await startProxy(ns.access);
    proxy.hook = async ({ method }) => {
      if (method !== 'DELETE') return;
      proxy.hook = undefined;
      await net.start('db-0');
    };
    expect(await ctlFor(proxy.through(ns)).json('check', '--fix', '--yes')).toMatchObject({
      ...HEALTHY,
      repairs: [{ result: 'left' }],
    });
    expect(await ownersIn(ns, POOL)).toEqual({ 1: 'db-0' });
    expect(await reservationsIn(ns)).toEqual(['10.0.0.1']);
  });

  test('--fix beside running ADDs frees every leak and nothing live', async () => {
    const net = await network();
    const names = Array.from({ length: 24 }, (_, index) => `pod-${index}`);
    // Half of the leaks are under the names of the pods that are about to start.
    const leaks = names.map((name, index) => [
      index + 1,
      { id: 'dead', podref: `${ns.name}/${index % 2 ? name : `gone-${index}`}`, ifname: 'net1' },
    ]);
    await storePool(ns, POOL, '10.0.0.0/24', Object.fromEntries(leaks));

    const live = new Map<string, string>();
    const queue = names.values();
    const starter = async () => {
      for (const name of queue) live.set(name, (await net.start(name)).ips[0]);
    };
    const fixer = async () => {
      while (live.size < names.length)
        expect((await ctl.text('check', '--fix', '--yes')).exitCode).toBeLessThan(2);
    };
    await Promise.all([fixer(), starter(), starter(), starter()]);

    expect(await ownersIn(ns, POOL)).toEqual(
      Object.fromEntries([...live].map(([name, ip]) => [ip.split('.')[3], name])),
    );
    expect(new Set(live.values()).size).toBe(names.length);
    expect(new Set(await reservationsIn(ns))).toEqual(new Set(live.values()));
  });

  test('slices are checked against each other, the nodes and the pools', async () => {
    for (const name of ['n1', 'n2', 'n3']) await ns.create('nodes', { metadata: { name } });
    await ns.create('nodeslicepools', {
      metadata: { name: 'blue' },
      spec: { range: '10.0.0.0/16', sliceSize: '/24' },
    });
    const slices = {
      n1: '10.0.0.0/23',
      n2: '10.0.1.0/24',
      deleted: '10.0.2.0/24',
      draining: '10.0.3.0/24',
      '': '10.0.0.0/24',
    };
    const allocations = Object.entries(slices).map(([nodeName, sliceRange]) => ({ nodeName, sliceRange }));
    await ns.patch('nodeslicepools', 'blue/status', { status: { allocations } });
    for (const [node, subnet] of [
      ['draining', '10.0.3.0'],
      ['n3', '10.0.4.0'],
    ]) {
      const annotations = {
        'whereabouts.cni.cncf.io/network-name': 'blue',
        'whereabouts.cni.cncf.io/node': node,
      };
      await ns.create('ippools', {
        metadata: { name: `blue-${node}-${subnet}-24`, annotations },
        spec: { range: `${subnet}/24`, allocations: { 1: { id: 'c', podref: 'cni/container:c' } } },
      });
    }
    const report = await ctl.json('check');
    expect(kindsIn(report)).toEqual(['slice-overlap', 'slice-unlisted', 'slice-orphan', 'slice-missing']);
    expect(report.problems.map(({ message }) => message)).toEqual([
      'NodeSlicePool blue gives 10.0.0.0/23 to n1 and 10.0.1.0/24 to n2',
      'pool blue-n3-10.0.4.0-24 has addresses, but no NodeSlicePool gives its slice to n3',
      'NodeSlicePool blue keeps 10.0.2.0/24 for deleted, which is no node',
      'NodeSlicePool blue has no slice for 1 node: n3',
    ]);
  });
});
