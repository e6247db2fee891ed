// What release 0.2 stored, in the cluster, in a backup and on a node. Its records are in kube-system and its pods in
// default, so these tests have a control plane of their own, and take turns.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import {
  callPlugin,
  CRDS,
  eventually,
  FOREIGN_CRDS,
  InstalledNode,
  type Json,
  type Namespace,
  networkConfig,
  RESERVATIONS,
  ROOT,
  startControlPlane,
  startOperator,
  storeObjects,
} from '../harness/index.ts';
import { G, linesOf, statefulSet } from './ctl/backup-site.ts';
import { ctlFor } from './ctl/ctl.ts';
import { SILENT_SUCCESS } from './direct-network.ts';
import { addressesOf, ROUTES } from './own-network.ts';

const SAMPLE = join(ROOT, 'test/fixtures/stored/v0.2');
const SAMPLE_KUBECONFIG = '/etc/cni/net.d/whereabouts.d/whereabouts.kubeconfig';
const SAMPLE_BOOT = '00000000-0000-4000-8000-000000000000';
const KINDS = ['addresspools', 'ippools', RESERVATIONS, 'nodeslicepools', 'addresshistories'];
const HELD = { range: '10.40.0.0/28', layout: 'address' };

const read = (...path: string[]) => readFileSync(join(SAMPLE, ...path), 'utf8');
const objectsIn = (text: string): Json[] => parseAllDocuments(text).map((document) => document.toJS());
const RECORDS = objectsIn(read('records.yaml'));

let plane: Awaited<ReturnType<typeof startControlPlane>>, system: Namespace, ns: Namespace;
beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
  [system, ns] = await Promise.all(
    ['kube-system', 'default'].map((name) => plane.cluster.createNamespace(name)),
  );
  await ns.create('statefulsets', statefulSet('set', 2));
});
afterAll(() => plane.stop());

async function clear(where: Namespace, kinds: string[]) {
  for (const kind of kinds)
    await Promise.all(
      (await where.list(kind)).map(async ({ metadata: { name, finalizers } }) => {
        if (finalizers) await where.patch(kind, name, { metadata: { finalizers: null } });
        await where.delete(kind, name);
      }),
    );
}
beforeEach(() => Promise.all([clear(system, KINDS), clear(ns, ['pods', 'ipamclaims'])]).then(() => {}));

const createPod = (name: string, claim?: string) =>
  ns.createPod(name, {
    node: 'node-1',
    annotations: claim && {
      'k8s.v1.cni.cncf.io/networks': JSON.stringify([{ name: 'held', 'ipam-claim-reference': claim }]),
    },
    metadata: name.startsWith('set-') && {
      ownerReferences: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'set', uid: 'set' }],
    },
  });
const createClaim = (name: string) =>
  ns.create('ipamclaims', { metadata: { name }, spec: { network: 'held', interface: 'net1' } });
const reserved = async () => (await system.list(RESERVATIONS)).map(({ metadata }) => metadata.name);

/** The sample's records and journal, with the UIDs of pods that run now. */
async function upgradedNode() {
  const node = new InstalledNode(system, { name: 'node-1' });
  const swaps = new Map([
    [SAMPLE_KUBECONFIG, node.kubeconfig],
    [SAMPLE_BOOT, readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()],
  ]);
  for (const name of ['web', 'db', 'sliced', 'set-1', 'pooled']) {
    const { spec } = RECORDS.find((each) => each.spec.podref === `default/${name}`);
    swaps.set(spec.poduid, (await createPod(name)).metadata.uid);
  }
  const adapted = (text: string) =>
    swaps.entries().reduce((all, [old, now]) => all.replaceAll(old, now), text);
  await storeObjects(system, objectsIn(adapted(read('records.yaml'))));
  const journal = join(dirname(node.kubeconfig), 'attachments');
  mkdirSync(journal, { recursive: true });
  for (const name of readdirSync(join(SAMPLE, 'attachments')))
    writeFileSync(join(journal, name), adapted(read('attachments', name)));
  await node.start();
  return node;
}

test('the command line reads each kind of owner, the AddressPool and the history', async () => {
  await storeObjects(system, RECORDS);
  await createClaim('vm1');
  const ctl = ctlFor(system);
  const rowsOf = async (pool: string) =>
    (await ctl.json('pools', pool)).addresses.map(
      ({ address, state, owner }) => `${address} ${state} ${owner}`,
    );
  expect(await rowsOf('10.40.0.0-28')).toEqual([
    '10.40.0.1 in-use cni/container:c-podless',
    '10.40.0.10 sticky default/set-0',
    '10.40.0.11 leaked default/set-1',
    '10.40.0.12 claimed default/ipamclaim:vm1',
    '10.40.0.13 retained default/ipamclaim:vm2',
    '10.40.0.14 resting default/resting:gone',
  ]);
  expect(await rowsOf('storage')).toEqual([
    '10.50.0.3 leaked default/pooled',
    '10.50.0.5 in-use default/service:front',
    '10.50.0.6 retained default/service:kept',
  ]);
  expect((await ctl.json('history', 'default/gone')).tenures).toMatchObject([
    { address: '10.40.0.14', node: 'node-1', from: expect.any(String), until: expect.any(String) },
  ]);
});

test.each(ROUTES)('%s, holds go to their owners alone, and DEL follows the journal', async (_, binary) => {
  await using node = await upgradedNode();
  const add = async (pod: Json, ipam: Json) =>
    addressesOf(await callPlugin(node[binary], { pod, config: networkConfig(ipam, { name: 'held' }) }));
  expect(await add(await createPod('new'), { ...HELD, range_start: '10.40.0.9' })).toEqual(['10.40.0.9/28']);
  const late = {
    pod: await createPod('late'),
    config: networkConfig({ ...HELD, range_start: '10.40.0.9', range_end: '10.40.0.13' }),
  };
  expect((await callPlugin(node[binary], late)).json).toMatchObject({ code: 11 });
  expect(await add(await createPod('set-0'), { ...HELD, sticky: true })).toEqual(['10.40.0.10/28']);
  await createClaim('vm2');
  expect(await add(await createPod('vm2', 'vm2'), HELD)).toEqual(['10.40.0.13/28']);

  // The networks have other ranges by now, so no config leads to the records.
  const sandboxes = {
    web: 'dual',
    db: 'plain',
    sliced: 'sliced',
    pooled: 'pooled',
    podless: 'held',
    'set-1': 'held',
  };
  const deletions = Object.entries(sandboxes).map(([pod, name]) =>
    callPlugin(node[binary], {
      command: 'DEL',
      containerId: `c-${pod}`,
      config: networkConfig({ range: '10.99.0.0/24' }, { name }),
    }),
  );
  for (const result of await Promise.all(deletions)) expect(result).toMatchObject(SILENT_SUCCESS);
  expect(await reserved()).toEqual([
    ...[10, 11, 12, 13, 14, 9].map((host) => `10.40.0.${host}`),
    'storage-10.50.0.5',
    'storage-10.50.0.6',
  ]);
  expect((await system.get(RESERVATIONS, '10.40.0.11')).spec.containerid).toContain('hold:sticky:');
});

test("the journal brings back the records of the node's live sandboxes", async () => {
  await using node = await upgradedNode();
  await node.stop();
  await clear(system, ['ippools', RESERVATIONS]);
  await node.start();
  const live = [
    '10.20.0.9',
    '10.21.0.1',
    '10.30.0.1',
    '10.40.0.1',
    '10.40.0.11',
    'fd00-20--1',
    'storage-10.50.0.3',
  ];
  await eventually(async () => expect(await reserved()).toEqual(live));
});

test('its backup restores into an empty cluster, where pods and Services get their addresses again', async () => {
  const ctl = ctlFor(system);
  const backup = join(SAMPLE, 'backup.jsonl');
  const gone = (address: string) => `${address} obsolete: the pod is gone`;
  const unjudged = (address: string) => `${address} restored: nothing shows whether it was freed since`;
  expect(linesOf(await ctl.json('restore', backup, '--dry-run'))).toEqual(
    expect.arrayContaining([
      '10.30.0.0-22 obsolete: network default/sliced is gone',
      '10.40.0.12 obsolete: the claim is gone and no pod uses it',
      '10.50.0.5 obsolete: the load balancer is gone',
    ]),
  );
  const report = await ctl.json('restore', backup, '--all-holds', '--yes');
  expect([report.exitCode, linesOf(report)]).toEqual([
    0,
    [
      ...['10.20.0.9', '10.21.0.1', '10.30.0.1', '10.50.0.3', 'fd00:20::1'].map(gone),
      ...['10.40.0.1', '10.40.0.13', '10.50.0.6'].map(unjudged),
      ...['10.40.0.10', '10.40.0.11', '10.40.0.12', '10.40.0.14', '10.50.0.5'].map(
        (each) => `${each} restored`,
      ),
      ...['10.30.0.0-22', 'storage', 'kube-system'].map((each) => `${each} restored`),
    ].sort(),
  ]);
  for (const { kind, metadata, spec } of RECORDS.filter(({ kind }) => /^(Address|NodeSlice)/.test(kind)))
    expect((await system.get(kind, metadata.name)).spec).toEqual(spec);

  const spec = { type: 'LoadBalancer', ports: [{ port: 80 }], loadBalancerClass: `${G}/pool` };
  for (const name of ['front', 'kept'])
    await ns.create('services', { metadata: { name, annotations: { [`${G}/pool`]: 'storage' } }, spec });
  await using node = new InstalledNode(system, { name: 'node-2', agent: false });
  await using operator = await startOperator(system, { enable: 'load-balancers', 'webhook-port': 0 });
  await node.start();
  const config = networkConfig({ ...HELD, sticky: true }, { name: 'held' });
  expect(addressesOf(await node.call({ pod: await createPod('set-1'), config }))).toEqual(['10.40.0.11/28']);
  const published = async (name: string) =>
    (await ns.get('services', name)).status.loadBalancer.ingress[0].ip;
  await eventually(async () =>
    expect([await published('front'), await published('kept')]).toEqual(['10.50.0.5', '10.50.0.6']),
  );
  expect((await ctl.json('history', 'default/gone')).tenures).toHaveLength(1);
});
