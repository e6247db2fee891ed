import { beforeAll, expect, test, vi } from 'vitest';
import { Keeper } from '../../../operator/controllers/history/keeper.ts';
import { tenuresOf } from '../../../lib/history/events.ts';
import { periodsOf, readHistory } from '../../../lib/history/stored.ts';
import { Api } from '../../../lib/kube/api.ts';
import {
  containerIdOf,
  eventually,
  RESERVATIONS,
  startControlPlane,
  startOperator,
  startProxy,
} from '../../harness/index.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { ALL_CRDS, sweptNetwork } from '../swept-network.ts';

let cluster;
beforeAll(async () => void ({ cluster } = await startControlPlane({ crds: ALL_CRDS })));

const now = () => new Date().toISOString();
const timeOf = (second) => new Date(second * 1000).toISOString();
const apiOf = (ns) =>
  new Api(async ({ method, path, headers, body }) => {
    const reply = await ns.request(method, path, body && JSON.parse(body), headers);
    return { status: reply.status, body: JSON.stringify(reply.body) };
  });
const linesOf = ({ logs }, { ns }) =>
  logs
    .filter(({ event, namespace }) => event && namespace === ns.name)
    .map(({ msg, owner, late }) => `${msg} ${owner.split('/')[1]}${late ? ' late' : ''}`);

async function watchedNetwork(ipam) {
  const net = await sweptNetwork(cluster, { range_start: '10.20.0.7', range_end: '10.20.0.7', ...ipam });
  const ctl = ctlFor(net.ns);
  const observed = async () => (await ctl.json('history', '10.20.0.7')).observed;
  return {
    ...net,
    ctl,
    /** A time that the stored history covers, after all that has happened so far. */
    async moment() {
      await eventually(async () => (await observed()).length > 0);
      const time = now();
      await eventually(async () => (await observed()).at(-1).until > time);
      return time;
    },
    async whoAt(time) {
      const { known, addresses } = await ctl.json('who', '10.20.0.7', '--at', time);
      return known ? (addresses[0]?.owner.split('/')[1] ?? 'nobody') : 'unknown';
    },
  };
}

test.each([
  { layout: 'ippool' },
  { layout: 'address', reuse_delay: '1h' },
  { enable_overlapping_ranges: false },
])('each allocation and release is logged once, and can be asked about: %j', async (ipam) => {
  const net = await watchedNetwork(ipam);
  const beforeAll = now();
  await using operator = await startOperator(net.ns);
  const told = (count) => eventually(() => linesOf(operator, net).length === count);
  const empty = await net.moment();
  const pod = await net.run('web');
  await net.attach(pod, { containerId: containerIdOf('again') });
  await told(1);
  const first = await net.moment();
  await net.ns.delete('pods', 'web', { gracePeriodSeconds: 30 });
  await net.detach(pod, { containerId: containerIdOf('again') });
  await told(2);
  const between = now();
  await net.run('db');
  await told(3);
  expect(await Promise.all([beforeAll, empty, first, between, now()].map(net.whoAt))).toEqual([
    'unknown',
    'nobody',
    'web',
    'nobody',
    'db',
  ]);
  expect(linesOf(operator, net)).toEqual([
    'address allocated web',
    'address released web',
    'address allocated db',
  ]);
  expect((await net.ctl.text('history', `${net.ns.name}/web`)).stdout).toMatch(
    /^\S+Z +\S+Z +10\.20\.0\.7 +\S+\/web +net1/m,
  );
});

test('history outlasts its leader, and admits the time without one', async () => {
  const net = await watchedNetwork({ layout: 'address' });
  const pod = await net.run('web');
  const first = await startOperator(net.ns, {
    'leader-elect-lease-duration': '5s',
    'leader-elect-renew-deadline': '4s',
    'leader-elect-retry-period': '500ms',
  });
  await net.moment();
  const versions = async () =>
    (await net.ns.list('addresshistories')).map(({ metadata }) => metadata.resourceVersion);
  const written = await versions();
  const idle = await net.moment();
  expect(await versions()).toEqual(written);
  await first.kill();

  await net.ns.delete('pods', 'web', { gracePeriodSeconds: 0 });
  await net.detach(pod);
  await net.run('db');
  const gap = now();
  await using second = await startOperator(net.ns);
  await eventually(() => linesOf(second, net).length === 2);
  const after = await net.moment();
  expect(linesOf(second, net)).toEqual(['address released web late', 'address allocated db late']);
  expect(await Promise.all([idle, gap, after].map(net.whoAt))).toEqual(['web', 'unknown', 'db']);
  expect(await net.ctl.text('who', '10.20.0.7', '--at', gap)).toMatchObject({
    exitCode: 1,
    stdout: expect.stringContaining('does not know who had 10.20.0.7'),
  });
});

test('the time of a stalled watch becomes a gap', async () => {
  const net = await watchedNetwork({ layout: 'address' });
  await using proxy = await startProxy(net.ns.access);
  await using operator = await startOperator(proxy.through(net.ns), { 'reconcile-interval': '3s' });
  await net.moment();
  await new Promise((resolve) => {
    proxy.hook = ({ watch, resource }) => {
      if (!watch || resource !== RESERVATIONS) return undefined;
      resolve((proxy.hook = undefined));
      return { kind: 'stall' };
    };
  });
  await net.run('web');
  const stalled = now();
  await eventually(() => linesOf(operator, net).length === 1);
  await eventually(async () => expect((await net.ctl.json('history', '10.20.0.7')).observed).toHaveLength(2));
  expect(await Promise.all([stalled, await net.moment()].map(net.whoAt))).toEqual(['unknown', 'web']);
});

test('with --history-size=0 it is logged and not stored', async () => {
  const net = await watchedNetwork({});
  await using operator = await startOperator(net.ns, { 'history-size': 0 });
  await eventually(
    async () =>
      (await operator.metric('whereabouts_workqueue_depth', { controller: 'history-ippool' })) !== undefined,
  );
  await net.run('web');
  await eventually(() => linesOf(operator, net).length === 1);
  expect(await net.whoAt(now())).toBe('unknown');
  expect(await net.ns.list('addresshistories')).toEqual([]);
});

test('the stored history keeps to its size, and still names an owner from before its beginning', async () => {
  const ns = await cluster.createNamespace();
  const api = apiOf(ns);
  const limitBytes = 150_000;
  const occupant = (name) => ({
    address: '10.0.0.1',
    networkName: '',
    namespace: ns.name,
    owner: `a/${name}`,
    podUid: containerIdOf(name).slice(0, 36),
  });
  const feed = { occupants: () => [{ occupant: occupant('resident') }].values() };
  const keeper = await Keeper.load({ api, namespace: ns.name, limitBytes });
  keeper.catchUp(feed, timeOf(0));
  for (let second = 1; second <= 40; second++) {
    for (let pod = 0; pod < 200; pod++)
      for (const event of ['allocated', 'released'])
        keeper.add({ event, at: timeOf(second), ...occupant(`${second}-${pod}`) });
    await keeper.save(feed, { from: timeOf(0), until: timeOf(second) });
  }
  const read = async () => {
    const events = [];
    return { events, ...(await readHistory(api, ns.name, (event) => events.push(event))) };
  };
  const stored = await read();
  expect(JSON.stringify(stored.parts).length).toBeLessThan(limitBytes);
  const [period, ...others] = periodsOf(stored);
  expect([period.from > timeOf(10), period.until, others]).toEqual([true, timeOf(40), []]);
  // The oldest part begins within the batch of that second.
  expect(stored.completeSince).toBe(stored.events.find(({ owner }) => owner !== 'a/resident').at);
  expect(tenuresOf(stored.events).filter(({ released }) => !released)).toMatchObject([
    { allocated: { owner: 'a/resident', at: timeOf(0) } },
  ]);

  await ns.patch('addresshistories', stored.parts[1].metadata.name, { spec: { events: 'damaged' } });
  expect((await read()).completeSince).toBeUndefined();
});

test('a first history writes each part once, and the next keeper releases only what has gone', async () => {
  const ns = await cluster.createNamespace();
  const options = { api: apiOf(ns), namespace: ns.name, limitBytes: 2 ** 20 };
  const occupants = Array.from({ length: 2500 }, (_, index) => ({
    address: '10.0.0.1',
    networkName: `net${index}`,
    namespace: ns.name,
    owner: 'a/web',
    podUid: `uid-${index}`,
    node: 'node-1',
  }));
  const feedOf = (all) => ({ occupants: () => all.values().map((occupant) => ({ occupant })) });
  const first = await Keeper.load(options);
  first.catchUp(feedOf(occupants), timeOf(0));
  const [create, update] = ['create', 'update'].map((verb) => vi.spyOn(options.api, verb));
  await first.save(feedOf(occupants), { from: timeOf(0), until: timeOf(1) });
  expect([create.mock.calls.length, update.mock.calls.length]).toEqual([3, 0]);

  const [gone, replaced, ...others] = occupants;
  const successor = { ...replaced, podUid: 'new' };
  const late = { at: timeOf(5), late: true };
  expect((await Keeper.load(options)).catchUp(feedOf([successor, ...others]), timeOf(5))).toEqual([
    { event: 'released', ...late, ...gone },
    { event: 'released', ...late, ...replaced },
    { event: 'allocated', ...late, ...successor },
  ]);
});

test('a lost part, or a time that is taken back, makes the answer unknown', async () => {
  const ns = await cluster.createNamespace();
  const keeper = await Keeper.load({ api: apiOf(ns), namespace: ns.name, limitBytes: 2 ** 20 });
  const feed = { occupants: () => [].values() };
  keeper.catchUp(feed, timeOf(0));
  for (const [second, event] of [[10, 'allocated'], [20, 'released'], [30], [40]]) {
    const common = { at: timeOf(second), networkName: '', namespace: 'elsewhere', owner: 'a/web' };
    if (event) keeper.add({ ...common, event, address: '10.0.0.1' });
    for (let count = event ? 1 : 0; count < 1000; count++)
      keeper.add({ ...common, event: 'released', address: '10.0.0.2' });
    await keeper.save(feed, { from: timeOf(0), until: timeOf(second + 1) });
  }
  async function whoAt(second) {
    const { known, addresses } = await ctlFor(ns).json('who', '10.0.0.1', '--at', timeOf(second));
    return known ? (addresses[0]?.owner ?? 'nobody') : 'unknown';
  }
  await keeper.retract(timeOf(35));
  expect(await Promise.all([10, 33, 38].map(whoAt))).toEqual(['a/web', 'nobody', 'unknown']);
  await ns.delete('addresshistories', 'history-00000002');
  expect(await Promise.all([10, 33].map(whoAt))).toEqual(['a/web', 'unknown']);
});
