import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  callPlugin,
  type ControlPlane,
  CRDS,
  dist,
  eventually,
  findTool,
  type Json,
  type Namespace,
  networkConfig,
  type Operator,
  run,
  scratchDir,
  startControlPlane,
  startOperator,
  uniqueName,
} from '../../harness/index.ts';
import { tableRows } from '../../harness/manual.ts';
import { DEFINITION_CRD, definitionOf, nodeFolder, slicedNetwork } from './sliced-network.ts';
import { configureWebhooks, isRefused, postTo } from './webhook-configuration.ts';

const RESERVATIONS = 'overlappingrangeipreservations';
let plane: ControlPlane;
let ns: Namespace;
let operator: Operator;
let podref: string;

const named = (spec: Json) => ({ metadata: { name: uniqueName('x') }, spec });
const pool = (allocations: Json, range = '10.1.0.0/24') => named({ range, allocations });

async function kubectlCreate(object: Json) {
  const args = [
    '--kubeconfig',
    ns.kubeconfig,
    '--cache-dir',
    scratchDir(),
    'create',
    '--validate=false',
    '-f',
    '-',
  ];
  return run(await findTool('kubectl'), args, { input: JSON.stringify(object) });
}

beforeAll(async () => {
  plane = await startControlPlane({ crds: [CRDS, DEFINITION_CRD] });
  ns = await plane.cluster.createNamespace();
  await ns.createPod('old');
  podref = `${ns.name}/old`;
  await ns.create('ippools', {
    metadata: { name: '10.2.0.0-24' },
    spec: {
      range: '10.2.0.0/24',
      allocations: { first: { id: 'c0', podref }, 9: { id: 'c9', podref: 'no-slash' } },
    },
  });
  operator = await startOperator(ns, { 'reconcile-interval': '1s' });
  // So every test here also shows that a configuration which comes late is picked up.
  await eventually(() => operator.logs.some(({ msg }) => msg.startsWith('waiting for ValidatingWebhook')));
  await configureWebhooks(ns, [operator]);
  await eventually(() => isRefused(ns));
});

afterAll(() => plane.stop());

describe.concurrent('through the API server', () => {
  test.for([
    ['ippools', pool({}, '10.1.0.0'), 'invalid spec.range "10.1.0.0": not a CIDR'],
    ['ippools', pool({ '-1': { id: 'c', podref: 'a/b' } }), 'the key is not an offset'],
    ['ippools', pool({ 1: { id: 'c', podref: 'a/ ' } }), 'invalid spec.allocations["1"].podref "a/ "'],
    ['nodeslicepools', named({ range: 'fd00::', sliceSize: '/64' }), 'not a CIDR'],
    ['nodeslicepools', named({ range: '10.0.0.0/24', sliceSize: '/22' }), 'expected "/24" to "/32"'],
    ['nodeslicepools', named({ range: 'fd00::/48', sliceSize: '129' }), 'expected "/48" to "/128"'],
    [RESERVATIONS, named({ podref: 'web' }), 'invalid spec.podref "web" (expected "namespace/name")'],
    [RESERVATIONS, named({}), 'invalid spec.podref ""'],
  ])('a faulty object among the %s is refused with the reason (%#)', async ([resource, object, words]) => {
    await expect(ns.create(resource, object)).rejects.toThrow(words);
  });

  test.for([
    ['ippools', () => pool({ 1: { id: 'c', podref } }, '10.3.0.7/24'), { range: '10.3.0.0/24' }],
    ['nodeslicepools', () => named({ range: 'fd00::/48', sliceSize: '64' }), { sliceSize: '60' }],
    [RESERVATIONS, () => named({ podref, ifname: 'net1' }), { ifname: 'net2' }],
  ] as const)('the spec of %s is not edited by hand, but its labels are', async ([resource, make, spec]) => {
    const { name } = (await ns.create(resource, make())).metadata;
    await expect(ns.patch(resource, name, { spec })).rejects.toThrow('immutable');
    const labelled = await ns.patch(resource, name, { metadata: { labels: { team: 'a' } } });
    expect(labelled.metadata.labels).toEqual({ team: 'a' });
  });

  test('an entry without an owner, or outside the range, only warns', async () => {
    const object = pool({ 1: { id: 'c', podref: '' }, 999: { id: 'c', podref } });
    const { exitCode, stderr } = await kubectlCreate({
      apiVersion: 'whereabouts.cni.cncf.io/v1alpha1',
      kind: 'IPPool',
      ...object,
    });
    expect(exitCode).toBe(0);
    expect(stderr).toMatch(
      /Warning: .*\["1"\] has an empty podref\nWarning: entry "999" .* not an offset in the range/,
    );
  });

  test.for([
    [
      'a typo',
      networkConfig({ range: '10.0.0.0/24', exlude: [] }),
      /^Warning: whereabouts: .*did you mean "exclude"/,
    ],
    [
      'a bad range',
      networkConfig({ range: '10.0.0.0/33' }),
      /^Warning: whereabouts: pods will get no address: invalid range/,
    ],
    ['torn JSON', '{"ipam":\n{"type": "whereabouts"', /^Warning: whereabouts: .* not JSON/],
    ['a sound config', networkConfig({ range: '10.0.0.0/24' }), /^$/],
    ["another plugin's torn JSON", '{"ipam": {"type": "host-local"', /^$/],
  ])('a definition with %s is stored, with any warning', async ([, config, warning]) => {
    const { exitCode, stderr } = await kubectlCreate(definitionOf(uniqueName('net'), config));
    expect(exitCode).toBe(0);
    expect(stderr).toMatch(warning);
  });

  const plugin = (ipam: Json) => {
    const config = networkConfig({ configuration_path: nodeFolder(ns, 'n1'), ...ipam });
    return async (command: string, pod: Json, containerId: string) => {
      const { exitCode, stdout } = await callPlugin(dist('whereabouts'), {
        command,
        config,
        pod,
        containerId,
      });
      expect(exitCode, stdout).toBe(0);
    };
  };

  test('a pool with old faults still gives and takes back addresses', async () => {
    const call = plugin({ range: '10.2.0.0/24' });
    const pod = await ns.createPod('beside-faults');
    const keys = async () => Object.keys((await ns.get('ippools', '10.2.0.0-24')).spec.allocations);
    await call('ADD', pod, 'c1');
    expect(await keys()).toEqual(expect.arrayContaining(['1', 'first']));
    await call('DEL', pod, 'c1');
    expect(await keys()).not.toContain('1');
  });

  test("the plugin's takeovers and holds rewrite a reservation in place", async () => {
    const call = plugin({ range: '10.4.0.0/24', reuse_delay: '1h' });
    const pod = await ns.createPod('taken-over');
    await call('ADD', pod, 'c1');
    const { uid } = (await ns.get(RESERVATIONS, '10.4.0.1')).metadata;
    await call('ADD', pod, 'c2');
    expect(await ns.get(RESERVATIONS, '10.4.0.1')).toMatchObject({
      metadata: { uid },
      spec: { containerid: 'c2' },
    });
    await call('DEL', pod, 'c2');
    expect(await ns.get(RESERVATIONS, '10.4.0.1')).toMatchObject({
      metadata: { uid },
      spec: { podref: `${ns.name}/resting:taken-over` },
    });
    await call('ADD', undefined, 'no-pod');
  });

  test("the operator's own edit of a NodeSlicePool passes", async () => {
    await ns.create('nodes', { metadata: { name: 'n1' } });
    const net = slicedNetwork(ns, ns, { range: '10.5.0.0/16', node_slice_size: '/24' });
    await net.define();
    await net.assigns('n1 10.5.0.0/24');
    await net.define({ node_slice_size: '/20' });
    await net.assigns('n1 10.5.0.0/20');
  });
});

test('requests are counted under the names of both Go designs', async () => {
  const labels = { resource: 'nodeslicepool', operation: 'create' };
  const count = (name: string, more = {}) =>
    operator.metric(`whereabouts_webhook_${name}_total`, { ...labels, ...more });
  const [allowed, rejected] = [
    await count('validation', { result: 'allowed' }),
    await count('validation', { result: 'rejected' }),
  ];
  await expect(ns.create('nodeslicepools', named({ range: '', sliceSize: '' }))).rejects.toThrow('denied');
  expect(await count('denied')).toBe((rejected ?? 0) + 1);
  expect(await count('requests')).toBe((allowed ?? 0) + (rejected ?? 0) + 1);
});

test('a request that is no AdmissionReview gets an error, and harms nothing', async () => {
  const post = (path: string, body: string) => postTo(operator, path, body);
  const path = '/validate-whereabouts-cni-cncf-io-v1alpha1-ippool';
  expect(await post('/validate', '{}')).toBe(404);
  expect(await post(path, '{"request":')).toBe(400);
  expect(
    await post(
      path,
      JSON.stringify({ request: { uid: 'u', operation: 'CREATE', object: { spec: { range: 1 } } } }),
    ),
  ).toBe(400);
  expect(await post(path, ' '.repeat(9 * 2 ** 20))).toBe(400);
  expect(await isRefused(ns)).toBe(true);
});

// Last, because by now this operator has pools, slices and admission requests to report.
test('the manual lists every metric of the operator, with its type and labels', async () => {
  const rows = tableRows('docs/reference/metrics.md', /^whereabouts_(?!agent_)/);
  const types = [...(await operator.metricsText()).matchAll(/^# TYPE (whereabouts_\w+) (\w+)$/gm)];
  expect(rows.map(([name, type]) => [name, type]).sort()).toEqual(
    types.map(([, name, type]) => [name, type]).sort(),
  );
  const samples = await operator.metrics();
  for (const [name, , labels] of rows) {
    for (const sample of samples.filter((each) => [name, `${name}_count`].includes(each.name))) {
      expect(Object.keys(sample.labels).sort(), name).toEqual((labels.match(/\w+/g) ?? []).sort());
    }
  }
});
