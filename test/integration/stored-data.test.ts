import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  callPlugin,
  CLAIM_CRD,
  CRDS,
  eventually,
  FORK_PLUGIN_RBAC,
  goCrds,
  InstalledNode,
  networkConfig,
  readFixture,
  RESERVATIONS,
  startControlPlane,
  storeFixture,
} from '../harness/index.ts';
import { failure, SILENT_SUCCESS } from './direct-network.ts';
import { addressesOf, ROUTES } from './own-network.ts';

const DUAL = { range: '10.20.0.0/24', ipRanges: [{ range: 'fd00:20::/64' }] };
const OVERLAPPING = { range: '10.20.0.0/25', ipRanges: [{ range: 'fd00:20::/112' }] };
const BLUE = { range: 'fd00:20::/64', network_name: 'blue-net' };
const SLICED = { range: '10.30.0.0/22', node_slice_size: '/24' };

let controlPlane, node;
beforeAll(async () => {
  controlPlane = await startControlPlane({ crds: [] });
  node = new InstalledNode(await controlPlane.cluster.createNamespace(), { name: 'node-1' });
});
afterAll(() => controlPlane.stop());

/** Installs the node afresh, with no journal, for a new namespace that holds a fixture. */
async function migrate(binary, fixture, rbac) {
  const ns = await controlPlane.cluster.createNamespace();
  if (fixture) await storeFixture(ns, fixture);
  const { token } = rbac ? await ns.createServiceAccount(rbac) : ns.access;
  await node.daemon?.stop();
  node.accountFolder.update({ token });
  await node.start({ WHEREABOUTS_NAMESPACE: ns.name, WHEREABOUTS_STATE_DIR: join(node.confDir, ns.name) });
  const call = (command, name, ipam, more = {}) =>
    callPlugin(node[binary], {
      command,
      config: networkConfig(ipam),
      pod: `${ns.name}/${name}`,
      containerId: `c-${name}`,
      ...more,
    });
  return {
    ns,
    call,
    add: async (...args) => addressesOf(await call('ADD', ...args)),
    del: async (...args) => expect(await call('DEL', ...args)).toMatchObject(SILENT_SUCCESS),
    /** The container IDs in all entries, and the names of all reservations. */
    async left() {
      const entries = (await ns.list('ippools')).flatMap(({ spec }) => Object.values(spec.allocations));
      const reservations = (await ns.list(RESERVATIONS)).map(({ metadata }) => metadata.name);
      return { ids: entries.map(({ id }) => id), reservations };
    },
  };
}

/** The server goes on with the old schema for a moment, so wait until it prunes as the new one does. */
async function useCrds(release) {
  const { cluster } = controlPlane;
  await cluster.apply(release === 'ours' ? CRDS : goCrds(release));
  const fields = { 'upstream-v0.7': 1, upstream: 2, fork: 3, ours: 3 }[release];
  const tryOut = (kind, plural, spec) =>
    cluster.request(
      'POST',
      `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/default/${plural}?dryRun=All`,
      {
        apiVersion: 'whereabouts.cni.cncf.io/v1alpha1',
        kind,
        metadata: { name: 'probe' },
        spec,
      },
    );
  await eventually(async () => {
    const spec = {
      containerid: 'c',
      ifname: 'i',
      poduid: 'u',
      podref: release === 'ours' ? undefined : 'a/b',
    };
    const reservation = await tryOut('OverlappingRangeIPReservation', RESERVATIONS, spec);
    expect(Object.keys(reservation.body.spec).filter((key) => key !== 'podref')).toHaveLength(fields);
  });
}

test.each(ROUTES)('%s, missing CRDs are named, and DEL has nothing to do', async (_, binary) => {
  const { call, del } = await migrate(binary);
  const words = 'ippools.whereabouts.cni.cncf.io is missing: install the CRDs';
  expect(await call('ADD', 'new', DUAL)).toMatchObject(failure(11, words));
  await del('new', DUAL);
});

describe.each([
  ['upstream-v0.7', ['upstream-v0.7']],
  ['upstream', ['upstream', 'v0.1']],
  ['fork', ['fork', 'v0.1'], FORK_PLUGIN_RBAC],
  ['ours', ['upstream-v0.7', 'upstream', 'fork', 'v0.1']],
])('under the CRDs of %s', (release, fixtures, rbac) => {
  beforeAll(() => useCrds(release));

  describe.each(ROUTES)('%s', (_, binary) => {
    test.each(fixtures)('addresses stored by %s are avoided, kept and freed', async (fixture) => {
      const { ns, call, add, del, left } = await migrate(binary, fixture, rbac);
      const [pool, before] = [await ns.get('ippools', '10.20.0.0-24'), await left()];

      expect(await add('new', DUAL)).toEqual(['10.20.0.3/24', 'fd00:20::2/64']);
      expect(await add('beside', OVERLAPPING)).toEqual(['10.20.0.4/25', 'fd00:20::3/112']);
      await Promise.all([del('new', DUAL), del('beside', OVERLAPPING)]);
      expect(await left()).toEqual(before);
      const { spec, status, metadata } = await ns.get('ippools', '10.20.0.0-24');
      expect([spec, status, metadata.finalizers]).toEqual([pool.spec, pool.status, pool.metadata.finalizers]);

      expect(await call('CHECK', 'web', DUAL)).toMatchObject(SILENT_SUCCESS);
      expect(await add('web', DUAL)).toEqual(['10.20.0.1/24', 'fd00:20::1/64']);
      await del('web', DUAL);
      if (fixture === 'upstream-v0.7') await del('nameless', DUAL);
      else {
        const [ipam, successor] = [{ range: DUAL.range }, { containerId: 'c-db-2' }];
        expect(await add('db', ipam, successor)).toEqual(['10.20.0.2/24']);
        await del('db', ipam);
        expect((await left()).reservations).toContain('10.20.0.2');
        expect(await add('next', SLICED)).toEqual(['10.30.1.2/22']);
        await Promise.all([
          del('db', ipam, successor),
          del('blue', BLUE),
          del('sliced', SLICED),
          del('next', SLICED),
        ]);
      }
      const holds = {
        ids: before.ids.filter((id) => /^hold:|podless/.test(id)),
        reservations: before.reservations.filter((name) => name.startsWith('10.40.')),
      };
      expect(await left()).toEqual(holds);
    });

    test("a pod's two interfaces keep their own addresses", async () => {
      const { add, del, left } = await migrate(binary, undefined, rbac);
      const [ipam, second] = [{ range: DUAL.range }, { ifName: 'net2' }];
      expect(await add('web', ipam)).toEqual(['10.20.0.1/24']);
      expect(await add('web', ipam, second)).toEqual(['10.20.0.2/24']);
      await del('web', ipam, second);
      expect(await left()).toEqual({ ids: ['c-web'], reservations: ['10.20.0.1'] });
    });
  });
});

test.each(ROUTES)('%s, the holds of v0.1 go to their owners and to nobody else', async (_, binary) => {
  const { ns, add, del, left } = await migrate(binary, 'v0.1');
  await ns.apply(CLAIM_CRD);
  const ipam = { range: '10.40.0.0/24', sticky: true };
  expect(await add('new', ipam)).toEqual(['10.40.0.6/24']);

  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'set', uid: 'set' }];
  const pod = await ns.createPod('set-0', { metadata: { ownerReferences } });
  expect(await add('set-0', ipam, { pod })).toEqual(['10.40.0.1/24']);
  for (const [claim, address] of Object.entries({ vm1: '10.40.0.2/24', vm2: '10.40.0.3/24' })) {
    await ns.create('ipamclaims', { metadata: { name: claim }, spec: { network: 'test', interface: '' } });
    const networks = JSON.stringify([{ name: 'test', 'ipam-claim-reference': claim }]);
    await ns.createPod(claim, { annotations: { 'k8s.v1.cni.cncf.io/networks': networks } });
    expect(await add(claim, ipam)).toEqual([address]);
  }
  await del('podless', ipam, { pod: undefined });
  expect((await left()).reservations).not.toContain('10.40.0.5');
});

test('what ADD writes has every field of the newest fixture', async () => {
  const { ns, add } = await migrate('binary');
  const fixture = readFixture('v0.1', ns.name);
  const { poduid } = fixture.find(({ metadata }) => metadata.name === '10.20.0.1').spec;
  await add('web', DUAL, { pod: { namespace: ns.name, name: 'web', uid: poduid } });
  for (const name of ['fd00-20---64', 'fd00-20--1', '10.20.0.1']) {
    const expected = fixture.find(({ metadata }) => metadata.name === name);
    const { annotations } = expected.metadata;
    for (const key of Object.keys(annotations).filter((each) => /fence|writ/.test(each))) {
      annotations[key] = expect.any(String);
    }
    expect(await ns.get(expected.kind, name)).toMatchObject(expected);
  }
});
