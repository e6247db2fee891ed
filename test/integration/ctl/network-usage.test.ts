// The operator and doctor see every namespace, so this file has a control plane of its own.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  type ControlPlane,
  CRDS,
  eventually,
  type Namespace,
  type Operator,
  startControlPlane,
  startOperator,
} from '../../harness/index.ts';
import { ctlFor, defineNetwork, NETWORK_CRDS, networkStatus } from './ctl.ts';

let plane: ControlPlane;
let ns: Namespace;
let operator: Operator;

beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, NETWORK_CRDS] });
  ns = await plane.cluster.createNamespace('shop');
  operator = await startOperator(ns, { 'reconcile-interval': '1s' });
});
afterAll(async () => {
  await operator.stop();
  await plane.stop();
});

const diagnosis = async (topic: string, about = '') =>
  (await ctlFor(ns).json('doctor')).findings
    .filter((each) => each.topic === topic && each.message.includes(about))
    .map(({ level, message }) => `${level}: ${message}`);

const redefine = async (name: string, ipam: object) => {
  await ns.delete('NetworkAttachmentDefinition', name);
  return defineNetwork(ns, name, ipam);
};

describe('a full network in a pool with room', () => {
  const range = '10.20.0.0/24';
  const defineStorage = () =>
    defineNetwork(ns, 'storage', { range, range_start: '10.20.0.10', range_end: '10.20.0.11' });
  beforeAll(async () => {
    await defineNetwork(ns, 'roomy', { range, range_start: '10.20.0.100', range_end: '10.20.0.199' });
    await (await defineStorage()).startAll('db-0', 'db-1');
  });
  // The last test deletes it, which puts its pods out of bounds.
  afterAll(defineStorage);

  test('shows in pools', async () => {
    expect(await ctlFor(ns).json('pools')).toMatchObject({
      pools: [{ capacity: 102, free: 100 }],
      networks: [
        { name: 'shop/roomy', capacity: 100, free: 100, usage: 0 },
        { name: 'shop/storage', capacity: 2, free: 0, usage: 1, pools: ['10.20.0.0-24'] },
      ],
    });
    expect((await ctlFor(ns).text('pools')).stdout).toMatch(/^shop\/storage +2 +0 +\[#{10}\] 100% /m);
  });

  test('is found by its name', async () => {
    expect(await ctlFor(ns).json('pools', 'shop/storage')).toMatchObject({
      exitCode: 0,
      network: { free: 0 },
      pools: [{ name: '10.20.0.0-24' }],
    });
    expect(await ctlFor(ns).text('pools', 'shop/typo')).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('(found shop/roomy, shop/storage)'),
    });
  });

  test('is an error to doctor', async () => {
    expect(await diagnosis('pools')).toEqual([
      'error: Network shop/storage has 0 of 2 addresses free (10.20.0.0/24)',
    ]);
  });

  test('has metrics for as long as it is defined', async () => {
    const figures = (network: string) =>
      Promise.all(
        ['capacity', 'free'].map((name) => operator.metric(`whereabouts_network_${name}`, { network })),
      );
    await eventually(async () => expect(await figures('shop/storage')).toEqual([2, 0]));
    expect(await figures('shop/roomy')).toEqual([100, 100]);
    await ns.delete('NetworkAttachmentDefinition', 'storage');
    await eventually(async () => expect(await figures('shop/storage')).toEqual([undefined, undefined]));
  });
});

describe('a full pool with bounds', () => {
  const ipam = { range: '10.21.0.0/29', range_end: '10.21.0.2' };
  const pool = '10.21.0.0-29';
  beforeAll(async () => (await defineNetwork(ns, 'grows', ipam)).startAll('web-0', 'web-1'));

  test('has no free address in its status', async () => {
    await eventually(async () =>
      expect((await ns.get('ippools', pool)).status).toMatchObject({ totalIPs: 2, usedIPs: 2, freeIPs: 0 }),
    );
  });

  test('is healthy once its network has another range to go on to', async () => {
    const fallback = () => operator.metric('whereabouts_ippool_fallback_free', { pool });
    expect(await diagnosis('pools', '10.21.')).toEqual([
      expect.stringMatching(/^error: 10.21.0.0-29 has 0 of 2/),
    ]);
    await redefine('grows', {
      ...ipam,
      ipRanges: [{ range: '10.22.0.0/24' }],
      range_selection: 'first-available',
    });
    expect(await diagnosis('pools', '10.21.')).toEqual([]);
    await eventually(async () => expect(await fallback()).toBe(254));
    await redefine('grows', { ...ipam, ipRanges: [{ range: '10.22.0.0/24' }] });
    await eventually(async () => expect(await fallback()).toBe(0));
  });
});

test('check warns of live pods outside new bounds, but not of one that asked for its address', async () => {
  const range = '10.23.0.0/24';
  await defineNetwork(ns, 'neighbour', { range });
  await (await defineNetwork(ns, 'moved', { range })).startAll('below', 'asked', 'excluded', 'inside');
  const annotations = {
    ...networkStatus('shop/moved', ['10.23.0.2']),
    'k8s.v1.cni.cncf.io/networks': JSON.stringify([{ name: 'moved', ips: ['10.23.0.2/24'] }]),
  };
  await ns.patch('pods', 'asked', { metadata: { annotations } });
  await redefine('moved', { range, range_start: '10.23.0.3', exclude: ['10.23.0.3'] });
  expect(await ctlFor(ns).json('check')).toMatchObject({
    exitCode: 0,
    healthy: true,
    problems: [],
    warnings: [
      { kind: 'out-of-bounds', address: '10.23.0.1', owner: 'shop/below' },
      { kind: 'out-of-bounds', address: '10.23.0.3', owner: 'shop/excluded' },
    ],
  });
  expect((await ctlFor(ns).text('check')).stdout).toMatch(
    /pod shop\/below has 10.23.0.1 [^]*with 2 warnings/,
  );
});

test('check sees no duplicate where a pool without reservations overlaps another', async () => {
  const first = await (await defineNetwork(ns, 'wide', { range: '10.24.0.0/24' })).start('a');
  const apart = await defineNetwork(ns, 'apart', { range: '10.24.0.0/25', enable_overlapping_ranges: false });
  expect((await apart.start('b')).ips).toEqual(first.ips);
  expect((await ctlFor(ns).json('check')).problems).toEqual([]);
});

test.each([
  [
    { range_start: '10.25.0.255', range_end: '10.25.0.255' },
    7,
    'invalid range_start "10.25.0.255": the bounds hold no host',
  ],
  [
    { exclude: ['10.25.0.9', '10.25.0.7/24'] },
    11,
    'exclude[1] "10.25.0.7/24" covers the whole range (it excludes 10.25.0.0 to 10.25.0.255)',
  ],
])('ADD names what leaves no address in %j, and DEL succeeds', async (ipam, code, words) => {
  const { call } = await defineNetwork(ns, `empty-${code}`, { range: '10.25.0.0/24', ...ipam });
  const pod = await ns.createPod(`empty-${code}`);
  expect((await call('ADD', pod)).json).toMatchObject({ code, msg: expect.stringContaining(words) });
  expect((await call('DEL', pod)).exitCode).toBe(0);
});

test("doctor blames a CRD that has another kind's schema", async () => {
  const crd = (plural: string) => `${plural}.whereabouts.cni.cncf.io`;
  const schemaOf = async (plural: string) =>
    (await plane.cluster.get('customresourcedefinitions', crd(plural))).spec.versions[0].schema;
  const [ofPool, ofSlices] = [await schemaOf('ippools'), await schemaOf('nodeslicepools')];
  expect(await diagnosis('crds')).toEqual(['ok: All three are installed']);
  for (const [plural, value] of Object.entries({
    overlappingrangeipreservations: ofPool,
    nodeslicepools: ofPool,
    ippools: ofSlices,
  }))
    await plane.cluster.patch('customresourcedefinitions', crd(plural), [
      { op: 'replace', path: '/spec/versions/0/schema', value },
    ]);
  expect(await diagnosis('crds')).toEqual([
    expect.stringMatching(
      /^error: The CRD ippools\S+ has the wrong schema: it requires spec.sliceSize, drops spec.allocations$/,
    ),
    expect.stringMatching(
      /^error: The CRD overlapping\S+ has the wrong schema: it requires spec.range, .*drops spec.podref$/,
    ),
    expect.stringMatching(/^warning: The CRD nodeslicepools\S+ has the wrong schema: .*drops spec.sliceSize/),
  ]);
});
