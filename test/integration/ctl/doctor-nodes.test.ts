// No kubelet runs here, so the tests write the events that it would.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type ControlPlane, eventually, type Namespace, startControlPlane } from '../../harness/index.ts';
import { render } from '../manifests/helm.ts';
import { ctlFor } from './ctl.ts';

let plane: ControlPlane;
let system: Namespace;
let installer;

beforeAll(async () => {
  plane = await startControlPlane();
  system = await plane.cluster.createNamespace('kube-system');
  const { objects, all } = await render({ crds: { install: false } });
  await plane.cluster.apply(objects.filter(({ kind }) => kind !== 'ValidatingWebhookConfiguration'));
  await system.create('nodes', { metadata: { name: 'n1', labels: { 'kubernetes.io/os': 'linux' } } });
  installer = await system.createPod('installer', {
    node: 'n1',
    labels: all('DaemonSet')[0].spec.template.metadata.labels,
  });
});
afterAll(() => plane.stop());

const findingsOn = async (wanted) =>
  (await ctlFor(system).json('doctor')).findings.filter(({ topic }) => topic === wanted);

let seconds = 0;
const tell = (ns, { metadata: { namespace, name, uid } }, reason, message) =>
  ns.create('events', {
    metadata: { generateName: `${name}.` },
    involvedObject: { kind: 'Pod', namespace, name, uid },
    lastTimestamp: new Date(Date.now() + 1000 * seconds++).toISOString(),
    type: 'Warning',
    reason,
    message,
  });

test("an unready installer's latest reasons are shown, until it is ready", async () => {
  const problems = ['cannot write the kubeconfig /k: ENOSPC', 'cannot write the journal /j: ENOSPC'];
  await tell(system, installer, 'Unhealthy', 'Readiness probe failed: an earlier fault\n');
  await tell(system, installer, 'Unhealthy', `Readiness probe failed: ${problems.join('\n')}\n`);
  expect((await findingsOn('nodes')).map(({ message }) => message)).toEqual([
    'The installer is not ready on 1 node (n1)',
    ...problems.map((problem) => `On n1: ${problem}`),
  ]);
  await system.setPodStatus('installer', { conditions: [{ type: 'Ready', status: 'True' }] });
  expect(await findingsOn('nodes')).toMatchObject([{ level: 'ok' }]);
});

test('pods that cannot find the plugin show the likely binDir, for as long as they wait', async () => {
  const apps = await plane.cluster.createNamespace('apps');
  const fail = async (name, plugin, paths) =>
    tell(
      apps,
      await apps.createPod(name, { node: 'n1' }),
      'FailedCreatePodSandBox',
      `Failed to create pod sandbox: error adding container to network "storage": failed to find plugin ${plugin} in path [${paths}]`,
    );
  await fail('web', '\\"whereabouts\\"', '/var/lib/rancher/k3s/data/cni /var/lib/rancher/k3s/data/cni/');
  await fail('other', '"macvlan"', '/srv/cni');
  await fail('odd', '"whereabouts"', '/srv/$(date)');
  expect(await findingsOn('nodes')).toMatchObject([
    {
      level: 'error',
      message: expect.stringMatching(/1 pod \(apps\/web\); it is installed in \/opt\/cni\/bin$/),
      remedy: expect.stringContaining('--set cniConf.binDir=/var/lib/rancher/k3s/data/cni,'),
    },
  ]);
  await apps.setPodStatus('web', { phase: 'Running' });
  expect(await findingsOn('nodes')).toMatchObject([{ level: 'ok' }]);

  await fail('db', '"whereabouts"', '/opt/cni/bin');
  expect(await findingsOn('nodes')).toMatchObject([
    { remedy: expect.stringContaining('That is where it is installed') },
  ]);
});

test('roles from release 0.1 are told what recovery lacks', async () => {
  await eventually(async () => expect(await findingsOn('permissions')).toMatchObject([{ level: 'ok' }]));
  for (const [kind, name, resource, verb] of [
    ['roles', 'cni', 'overlappingrangeipreservations', 'watch'],
    ['clusterroles', 'operator', 'ippools', 'create'],
  ]) {
    const { metadata, rules } = await system.get(kind, `test-whereabouts-chart-${name}`);
    for (const rule of rules)
      if (rule.resources.includes(resource)) rule.verbs = rule.verbs.filter((each) => each !== verb);
    await system.patch(kind, metadata.name, { rules });
  }
  await eventually(async () =>
    expect(await findingsOn('permissions')).toMatchObject([
      { level: 'note', message: expect.stringContaining('may not watch overlappingrangeipreservations') },
      { level: 'warning', message: expect.stringContaining('may not create ippools') },
    ]),
  );
});
