// Pods and networks are read cluster-wide, so each test here has ranges that no other test uses.
import { beforeAll, describe, expect, test } from 'vitest';
import { freshNamespace, sharedCluster, startProxy } from '../../harness/index.ts';
import {
  ctlFor,
  defineNetwork,
  NETWORK_CRDS,
  ownersIn,
  RESERVATIONS,
  reservationsIn,
  runningPod,
  storePool,
} from './ctl.ts';

beforeAll(() => sharedCluster().apply(NETWORK_CRDS));

const refusal = (words: string) => ({ exitCode: 1, stdout: '', stderr: expect.stringContaining(words) });

describe.concurrent('pools', () => {
  test('counts the bounds and exclusions of every network that uses a pool', async () => {
    const ns = await freshNamespace();
    const range = '10.71.0.0/26';
    const low = await defineNetwork(ns, 'low', { range, range_end: '10.71.0.10', exclude: ['10.71.0.4/31'] });
    await defineNetwork(ns, 'high', { range, range_start: '10.71.0.9', range_end: '10.71.0.20' });
    await low.startAll('web', 'gone');
    await ns.delete('pods', 'gone');
    const allocations = {
      3: { id: 'hold:retain:low:c', podref: `${ns.name}/ipamclaim:vm` },
      6: { id: `hold:rest:0:${Date.now() + 3_600_000}`, podref: `${ns.name}/resting:old` },
      40: { id: 'c', podref: 'cni/container:c' },
    };
    await ns.patch('ippools', '10.71.0.0-26', { spec: { allocations } });
    const ctl = ctlFor(ns);

    expect((await ctl.json('pools')).pools).toMatchObject([
      {
        capacity: 18,
        used: 3,
        held: 1,
        free: 15,
        resting: 1,
        outOfBounds: 1,
        networks: [`${ns.name}/high`, `${ns.name}/low`],
      },
    ]);
    expect((await ctl.text('pools')).stdout).toMatch(/^10.71.0.0-26 +18 +3 +1 +15 +\[#\.{9}\] +16% /m);
    const { stdout } = await ctl.text('pools', range);
    expect(stdout).toContain('10.71.0.1-10.71.0.3, 10.71.0.6-10.71.0.20');
    expect(stdout).toContain(
      '10.71.0.0   -#!h--r. ........ .....--- --------\n10.71.0.32  -------- #------- -------- --------\n',
    );
    expect(stdout).toMatch(new RegExp(`^10.71.0.2 +leaked +${ns.name}/gone +\\d+s +net1 +node-1$`, 'm'));
  });

  test('what an overlapping pool has taken is not free', async () => {
    const ns = await freshNamespace();
    await (await defineNetwork(ns, 'wide', { range: '10.72.0.0/24' })).start('a');
    await (await defineNetwork(ns, 'narrow', { range: '10.72.0.0/30' })).start('b');
    expect((await ctlFor(ns).json('pools')).pools).toMatchObject([
      { name: '10.72.0.0-24', used: 1, unavailable: 1, free: 252 },
      { name: '10.72.0.0-30', used: 1, unavailable: 1, free: 0, usage: 1 },
    ]);
  });

  test('the map of a wide range shows the block that is in use', async () => {
    const ns = await freshNamespace();
    const entry = { id: 'c', podref: 'cni/container:c' };
    await storePool(ns, 'fd00-73---48', 'fd00:73::/48', {
      [String(2n ** 64n + 1n)]: entry,
      [String(2n ** 64n + 1023n)]: entry,
    });
    const { stdout } = await ctlFor(ns).text('pools', 'fd00-73---48');
    expect(stdout).toMatch(/^fd00:73:0:1:: +\+\.{7} /m);
    expect(stdout).toContain(
      'Each mark stands for 2 addresses.\nNothing is taken outside fd00:73:0:1::/118.',
    );
    expect(stdout).toContain('1.2e24 free');
  });

  test('an unknown name and an unreadable pool are reported, and hide no other', async () => {
    const ns = await freshNamespace();
    await storePool(ns, 'broken', 'nonsense', {});
    await storePool(ns, '10.74.0.0-24', '10.74.0.0/24', {});
    const ctl = ctlFor(ns);
    expect(await ctl.json('pools')).toMatchObject({
      exitCode: 1,
      pools: [{ free: 254 }],
      unreadable: ['broken'],
    });
    expect(await ctl.text('pools', 'typo')).toEqual(refusal('no pool typo (it has 10.74.0.0-24)'));
    expect(await ctl.text('pools', 'broken')).toEqual(refusal('no readable spec.range'));
  });
});

describe.concurrent('who', () => {
  test('finds an address in any spelling, and a pod by its name', async () => {
    const ns = await freshNamespace();
    const network = await defineNetwork(ns, 'dual', {
      ipRanges: [{ range: '10.75.0.0/24' }, { range: 'fd00:75::/64' }],
    });
    await network.start('web');
    const ctl = ctlFor(ns);
    const web = `${ns.name}/web`;
    const common = {
      state: 'in-use',
      owner: web,
      pod: web,
      interface: 'net1',
      node: 'node-1',
      network: `${ns.name}/dual`,
    };
    const v4 = {
      ...common,
      address: '10.75.0.1',
      pool: '10.75.0.0-24',
      since: expect.stringMatching(/^20.*Z$/),
    };
    const v6 = { ...common, address: 'fd00:75::1', reservation: 'fd00-75--1' };

    const spellings = {
      '010.075.000.001': v4,
      '10.75.0.1/24': v4,
      '::ffff:10.75.0.1': v4,
      '[FD00:0075:0::0001]': v6,
    };
    for (const [spelling, expected] of Object.entries(spellings)) {
      expect(await ctl.json('who', spelling)).toMatchObject({ exitCode: 0, addresses: [expected] });
    }
    expect((await ctl.json('who', web)).addresses).toMatchObject([v4, v6]);
    expect((await ctl.text('who', '10.75.0.1')).stdout).toMatch(
      new RegExp(`^Owner: +pod ${web}\n[^]*^Age: +\\d+s$`, 'm'),
    );
    expect(await ctl.text('who', '10.75.0.2')).toMatchObject({
      exitCode: 1,
      stdout: 'Nobody has 10.75.0.2. It lies in pool 10.75.0.0-24.\n',
    });
    expect(await ctl.json('who', `${ns.name}/nobody`)).toMatchObject({ exitCode: 1, addresses: [] });
  });

  test("gives the audit's view of each owner", async () => {
    const ns = await freshNamespace();
    const network = await defineNetwork(ns, 'net', { range: '10.76.0.0/24' });
    await network.startAll('gone', 'shared');
    await network.call('ADD', await ns.createPod('new'));
    await ns.delete('pods', 'gone');
    await runningPod(ns, 'rival', 'net', ['10.76.0.2']);
    await runningPod(ns, 'unrecorded', 'net', ['10.76.0.4']);
    await runningPod(ns, 'foreign', 'another-plugin', ['10.76.0.5']);
    await ns.create(RESERVATIONS, {
      metadata: { name: '10.76.0.6' },
      spec: { podref: `${ns.name}/crashed` },
    });

    const states = [1, 2, 3, 4, 5, 6].map(async (offset) =>
      (await ctlFor(ns).json('who', `10.76.0.${offset}`)).addresses.map(({ state }) => state).join(),
    );
    expect(await Promise.all(states)).toEqual([
      'leaked',
      'duplicate,duplicate',
      'starting',
      'unrecorded',
      'foreign',
      'reservation-only',
    ]);
  });

  test('calls only the parties to a duplicate that, whoever else has the address', async () => {
    const ns = await freshNamespace();
    await (await defineNetwork(ns, 'net', { range: '10.176.0.0/24' })).startAll('first');
    await runningPod(ns, 'web-1', 'net', ['10.176.0.1']);
    const status = JSON.stringify([{ name: 'another-plugin', ips: ['10.176.0.1'] }]);
    await ns.createPod('web', {
      annotations: { 'k8s.v1.cni.cncf.io/network-status': status },
      status: { phase: 'Running' },
    });
    const apart = { range: '10.176.0.0/25', network_name: 'apart' };
    await (await defineNetwork(ns, 'apart', apart)).startAll('apart');

    const { addresses } = await ctlFor(ns).json('who', '10.176.0.1');
    expect(Object.fromEntries(addresses.map(({ pod, state }) => [pod.split('/')[1], state]))).toEqual({
      first: 'duplicate',
      'web-1': 'duplicate',
      web: 'foreign',
      apart: 'in-use',
    });
  });
});

describe.concurrent('release', () => {
  test("frees a dead pod's address at once, whatever the reuse delay, and only that one", async () => {
    const ns = await freshNamespace();
    await (
      await defineNetwork(ns, 'net', { range: '10.77.0.0/24', reuse_delay: '1h' })
    ).startAll('gone', 'web');
    await ns.delete('pods', 'gone');
    const ctl = ctlFor(ns);

    expect(await ctl.json('release', '10.77.0.1', '--dry-run')).toMatchObject({
      exitCode: 0,
      released: false,
    });
    expect(await ownersIn(ns, '10.77.0.0-24')).toEqual({ 1: 'gone', 2: 'web' });
    expect(await ctl.json('release', '10.77.0.1')).toMatchObject({
      exitCode: 0,
      released: true,
      pool: '10.77.0.0-24',
    });
    expect(await ownersIn(ns, '10.77.0.0-24')).toEqual({ 2: 'web' });
    expect(await reservationsIn(ns)).toEqual(['10.77.0.2']);
    expect(await ctl.text('release', '10.77.0.1')).toEqual(
      refusal('no pool and no reservation has 10.77.0.1'),
    );
  });

  test('refuses an address that may be in use, naming the user, until it is forced', async () => {
    const ns = await freshNamespace();
    const network = await defineNetwork(ns, 'net', { range: '10.78.0.0/24' });
    await network.startAll('web', 'leaving', 'gone');
    await network.call('ADD', await ns.createPod('new'));
    await network.call('ADD', undefined);
    await ns.delete('pods', 'leaving', { gracePeriodSeconds: 600 });
    await ns.delete('pods', 'gone');
    await runningPod(ns, 'squatter', 'net', ['10.78.0.3']);
    const ctl = ctlFor(ns);

    const reasons = [
      'web is running',
      'leaving is still terminating',
      'squatter says',
      'new is pending',
      'nothing shows that container',
    ];
    const results = await Promise.all(reasons.map((_, index) => ctl.text('release', `10.78.0.${index + 1}`)));
    expect(results).toEqual(reasons.map(refusal));
    expect(await reservationsIn(ns)).toHaveLength(5);
    expect(await ctl.text('release', '10.78.0.1', '--force')).toMatchObject({ exitCode: 0 });
    expect(Object.keys(await ownersIn(ns, '10.78.0.0-24'))).toEqual(['2', '3', '4', '5']);
  });

  test('frees a retained address, unless a pod uses the claim', async () => {
    const ns = await freshNamespace();
    await storePool(ns, '10.79.0.0-24', '10.79.0.0/24', {
      1: { id: 'hold:retain:net:c', podref: `${ns.name}/ipamclaim:vm` },
    });
    const selection = JSON.stringify([{ name: 'net', 'ipam-claim-reference': 'vm' }]);
    await ns.createPod('launcher', { annotations: { 'k8s.v1.cni.cncf.io/networks': selection } });
    const ctl = ctlFor(ns);

    expect((await ctl.json('who', `${ns.name}/launcher`)).addresses).toMatchObject([
      { address: '10.79.0.1' },
    ]);
    expect(await ctl.text('release', '10.79.0.1')).toEqual(refusal(`pod ${ns.name}/launcher`));
    await ns.delete('pods', 'launcher');
    expect((await ctl.json('who', '10.79.0.1')).addresses).toMatchObject([{ state: 'retained' }]);
    expect(await ctl.text('release', '10.79.0.1')).toMatchObject({ exitCode: 0 });
    expect(await ownersIn(ns, '10.79.0.0-24')).toEqual({});
  });

  test('lists the matches of an ambiguous address, even with --force, and frees the one that is chosen', async () => {
    const ns = await freshNamespace();
    const range = '10.80.0.0/24';
    for (const name of ['blue', 'red']) {
      await (await defineNetwork(ns, name, { range, network_name: name })).start(name);
    }
    await ns.create(RESERVATIONS, {
      metadata: { name: 'green-10.80.0.1' },
      spec: { podref: `${ns.name}/green` },
    });
    await ns.delete('pods', 'red');
    const ctl = ctlFor(ns);

    const { exitCode, stderr } = await ctl.text('release', '10.80.0.1', '--force');
    expect(exitCode).toBe(1);
    expect(stderr.match(/--\w+ \S+/g)).toEqual([
      '--pool blue-10.80.0.0-24',
      '--pool red-10.80.0.0-24',
      '--reservation green-10.80.0.1',
    ]);
    expect(await ctl.text('release', '10.80.0.1', '--pool', 'red-10.80.0.0-24')).toMatchObject({
      exitCode: 0,
    });
    expect(await ctl.text('release', '10.80.0.1', '--reservation', 'green-10.80.0.1')).toMatchObject({
      exitCode: 0,
    });
    expect(await reservationsIn(ns)).toEqual(['blue-10.80.0.1']);
  });

  test('leaves an address that a new pod took after the records were read, even with --force', async () => {
    const ns = await freshNamespace();
    const network = await defineNetwork(ns, 'net', { range: '10.81.0.0/24' });
    const { pod } = await network.start('old');
    await using proxy = await startProxy(ns.access);
    proxy.hook = async ({ resource, name }) => {
      if (resource !== RESERVATIONS || !name) return;
      proxy.hook = undefined;
      await network.call('DEL', pod);
      await network.start('new');
    };
    expect(await ctlFor(proxy.through(ns)).text('release', '10.81.0.1', '--force')).toEqual(
      refusal('has just changed'),
    );
    expect(await ownersIn(ns, '10.81.0.0-24')).toEqual({ 1: 'new' });
    expect(await reservationsIn(ns)).toEqual(['10.81.0.1']);
  });
});
