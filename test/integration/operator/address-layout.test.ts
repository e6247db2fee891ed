import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  buildRelease,
  eventually,
  startControlPlane,
  startOperator,
  startProxy,
} from '../../harness/index.ts';
import { ctlFor, defineNetwork, RESERVATIONS, runningPod } from '../ctl/ctl.ts';
import { ALL_CRDS } from '../swept-network.ts';

/** The next sweep is an hour away, so only a change can make it act. */
const FLAGS = { 'webhook-port': 0, 'leader-elect': false, 'reconcile-interval': '1h' };

let plane;
beforeAll(async () => {
  plane = await startControlPlane({ crds: ALL_CRDS });
});
afterAll(() => plane.stop());

/** An operator watches every namespace, so each case has a range of its own and leaves nothing. */
let cases = 0;
async function network(keys = { layout: 'address' }) {
  const [ns, prefix] = [await plane.cluster.createNamespace(), `10.30.${++cases}`];
  return {
    ...(await defineNetwork(ns, 'blue', { range: `${prefix}.0/24`, ...keys })),
    ns,
    prefix,
    pool: `${prefix}.0-24`,
    owners: async () => (await ns.list(RESERVATIONS)).map(({ spec }) => spec.podref.split('/')[1]).sort(),
    async [Symbol.asyncDispose]() {
      for (const kind of ['pods', 'NetworkAttachmentDefinition', RESERVATIONS, 'ippools'])
        for (const { metadata } of await ns.list(kind)) await ns.delete(kind, metadata.name);
    },
  };
}
const swept = (operator) =>
  eventually(() => operator.metric('whereabouts_cleanup_last_sweep_timestamp_seconds'));

test("it frees a dead pod's address, counts a pool that has no object, and writes nothing to the others", async () => {
  await using net = await network();
  await net.startAll('gone', 'finished', 'live');
  await using operator = await startOperator(net.ns, FLAGS);
  const metric = (name) => operator.metric(`whereabouts_ippool_${name}`, { pool: net.pool });
  await eventually(async () => (await metric('address_layout_allocations')) === 3);
  const live = (await net.ns.list(RESERVATIONS)).find(({ spec }) => spec.podref.endsWith('/live'));

  await net.ns.delete('pods', 'gone');
  await net.ns.setPodStatus('finished', { phase: 'Succeeded' });
  await eventually(async () =>
    expect(await Promise.all(['allocations', 'free', 'orphans_cleaned_total'].map(metric))).toEqual([
      1, 253, 2,
    ]),
  );
  expect([await net.ns.list(RESERVATIONS), await net.ns.list('ippools')]).toEqual([[live], []]);
});

test('it ends a cooldown', async () => {
  await using net = await network({ layout: 'address', reuse_delay: '1s' });
  await net.startAll('gone');
  await net.ns.delete('pods', 'gone');
  await using operator = await startOperator(net.ns, { ...FLAGS, 'reconcile-interval': '1s' });
  await eventually(async () => expect(await net.owners()).toEqual([]));
  expect(operator.logs.flatMap(({ finding }) => finding ?? [])).toEqual(['orphan', 'expired-hold']);
});

test("it restores a running pod's record in the layout that its flag names", async () => {
  await using net = await network({});
  await runningPod(net.ns, 'web', `${net.ns.name}/blue`, [`${net.prefix}.7`]);
  await using _ = await startOperator(net.ns, { ...FLAGS, 'default-layout': 'address' });
  await eventually(async () => expect(await net.owners()).toEqual(['web']));
  expect((await net.ns.get(RESERVATIONS, `${net.prefix}.7`)).spec.containerid).toMatch(
    /^hold:address:restored-/,
  );
  expect(await net.ns.list('ippools')).toEqual([]);
  expect(await ctlFor(net.ns).json('check')).toMatchObject({ healthy: true });
});

test.each(['ippool', 'address'])(
  'it frees an address of the %s layout while the list of pods has yet to come',
  async (layout) => {
    await using net = await network({ layout });
    await net.startAll('gone', 'live');
    await net.ns.delete('pods', 'gone');
    const hook = ({ resource, name }) => (resource === 'pods' && !name ? { kind: 'stall' } : undefined);
    await using proxy = await startProxy(net.ns.access, { hook });
    await using operator = await startOperator(proxy.through(net.ns), FLAGS);
    await eventually(async () => expect(await net.owners()).toEqual(['live']));
    expect(await operator.metric('whereabouts_cleanup_last_sweep_timestamp_seconds')).toBe(0);
  },
);

test('the operator of 0.1 leaves sole records as they are, and makes no entries for them', async () => {
  await using net = await network();
  await net.startAll('running');
  await net.call('ADD', await net.ns.createPod('pending'));
  const before = await net.ns.list(RESERVATIONS);
  await net.ns.create(RESERVATIONS, {
    metadata: { name: `${net.prefix}.0` },
    spec: { podref: `${net.ns.name}/gone` },
  });
  const command = [join(buildRelease('0.1'), 'dist/whereabouts-operator')];
  await using operator = await startOperator(net.ns, FLAGS, { command });
  await swept(operator);
  await eventually(async () => expect(await net.ns.list(RESERVATIONS)).toEqual(before));
  expect((await net.ns.list('ippools')).flatMap(({ spec }) => Object.keys(spec.allocations))).toEqual([]);
});
