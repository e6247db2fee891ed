// A node is upgraded while the sandboxes that release 0.1 wrote into its journal still run.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  callPlugin,
  eventually,
  freshNamespace,
  InstalledNode,
  networkConfig,
  readManifests,
  RESERVATIONS,
  ROOT,
} from '../harness/index.ts';
import { SILENT_SUCCESS } from './direct-network.ts';
import { addressesOf, ROUTES } from './own-network.ts';

const SAMPLE = join(ROOT, 'test/fixtures/stored/v0.1-node');
const SAMPLE_KUBECONFIG = '/etc/cni/net.d/whereabouts.d/whereabouts.kubeconfig';
const SAMPLE_UID_OF_WEB = '602fd8db-0361-42e6-954c-8b8058f92513';

const WEB = ['10.20.0.0-24 1 web', 'fd00-20---64 1 web', '10.20.0.1 web', 'fd00-20--1 web'];
const [DB, JOB] = ['10.21.0.0-24 1 db', '10.21.0.0-24 2 job'];

/** The sample's network without reservations, where only the journal tells which sandboxes are this node's. */
const bare = (outer = {}) =>
  networkConfig(
    { range: '10.21.0.0/24', enable_overlapping_ranges: false },
    { cniVersion: '1.1.0', name: 'bare', ...outer },
  );

async function upgradedNode() {
  const ns = await freshNamespace();
  const [web] = await Promise.all(['web', 'db', 'job'].map((name) => ns.createPod(name)));
  const records = JSON.stringify(readManifests(join(SAMPLE, 'records.yaml')))
    .replaceAll('"default/', `"${ns.name}/`)
    .replaceAll(SAMPLE_UID_OF_WEB, web.metadata.uid);
  for (const object of JSON.parse(records)) await ns.create(object.kind, object);

  const node = new InstalledNode(ns, { name: 'node-1' });
  const journal = join(dirname(node.kubeconfig), 'attachments');
  const names = readdirSync(join(SAMPLE, 'attachments'));
  mkdirSync(journal, { recursive: true });
  for (const name of names) {
    const text = readFileSync(join(SAMPLE, 'attachments', name), 'utf8');
    writeFileSync(join(journal, name), text.replace(SAMPLE_KUBECONFIG, node.kubeconfig));
  }
  await node.start();

  async function stored() {
    const podOf = ({ podref }) => podref.split('/')[1];
    const [pools, reservations] = await Promise.all([ns.list('ippools'), ns.list(RESERVATIONS)]);
    return new Set([
      ...pools.flatMap(({ metadata, spec }) =>
        Object.entries(spec.allocations).map(([key, entry]) => `${metadata.name} ${key} ${podOf(entry)}`),
      ),
      ...reservations.map(({ metadata, spec }) => `${metadata.name} ${podOf(spec)}`),
    ]);
  }
  return {
    ns,
    node,
    stored,
    /** Whether the installer has added to each file whose sandbox it is. */
    isAdopted: () =>
      names.every((name) => readFileSync(join(journal, name), 'utf8').includes(`"${ns.name}/`)),
    [Symbol.asyncDispose]: () => node.killAgent(),
  };
}

describe.concurrent('a journal from release 0.1', () => {
  test.each(ROUTES)('serves DEL and GC, %s', async (_, binary) => {
    await using scene = await upgradedNode();
    const { ns, node, stored } = scene;
    // The network has other ranges by now, so the config does not lead to the records.
    const config = networkConfig({ range: '10.99.0.0/24' }, { name: 'dual' });
    expect(await callPlugin(node[binary], { command: 'DEL', containerId: 'c-web', config })).toMatchObject(
      SILENT_SUCCESS,
    );
    expect(await stored()).toEqual(new Set([DB, JOB]));

    await ns.delete('pods', 'job');
    const valid = { 'cni.dev/valid-attachments': [{ containerID: 'c-db', ifname: 'net1' }] };
    expect(await callPlugin(node[binary], { command: 'GC', config: bare(valid) })).toMatchObject(
      SILENT_SUCCESS,
    );
    expect(await stored()).toEqual(new Set([DB]));
  });

  test('is adopted by the installer, and a later one restores the records of its live sandboxes', async () => {
    await using scene = await upgradedNode();
    const { ns, node, stored } = scene;
    await eventually(scene.isAdopted);
    await node.stop();
    await ns.delete('pods', 'job');
    for (const kind of ['ippools', RESERVATIONS])
      for (const { metadata } of await ns.list(kind)) await ns.delete(kind, metadata.name);
    await node.start();

    await eventually(async () => expect(await stored()).toEqual(new Set([...WEB, DB])));
    const next = await node.call({ pod: await ns.createPod('next'), config: bare() });
    expect(addressesOf(next)).toEqual(['10.21.0.2/24']);
    await node.call({ command: 'DEL', containerId: 'c-db', config: bare() });
    expect(await stored()).toEqual(new Set([...WEB, '10.21.0.0-24 2 next']));
  });
});
