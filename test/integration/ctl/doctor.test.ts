// One cluster goes from empty, through both Go projects, to our chart. No controllers run, so the tests stand in for them.
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  type ControlPlane,
  CRDS,
  eventually,
  type Json,
  type Namespace,
  networkConfig,
  type Operator,
  startControlPlane,
  startOperator,
  writeKubeconfig,
} from '../../harness/index.ts';
import { goCrds } from '../../harness/stored-data.ts';
import { render } from '../manifests/helm.ts';
import { ctlFor, NETWORK_CRDS, onTerminal, storePool } from './ctl.ts';

const NAME = 'test-whereabouts-chart';

let plane: ControlPlane;
let system: Namespace;
let operator: Operator;

beforeAll(async () => {
  plane = await startControlPlane({ crds: [] });
  system = await plane.cluster.createNamespace('kube-system');
});
afterAll(() => plane.stop());

/** Each topic's findings as `level: message`. */
async function diagnose(where: { kubeconfig: string } = system) {
  const { exitCode, findings } = await ctlFor(where).json('doctor');
  const problems = findings.filter(({ level }) => level === 'warning' || level === 'error');
  expect(problems.filter(({ remedy }) => !remedy)).toEqual([]);
  expect(exitCode).toBe(problems.length > 0 ? 1 : 0);
  const topics = Object.entries(Object.groupBy<string, Json>(findings, ({ topic }) => topic));
  return Object.fromEntries(
    topics.map(([topic, list]) => [topic, list!.map(({ level, message }) => `${level}: ${message}`)]),
  );
}

const like = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

function workload(kind: string, name: string, command: string[], image = 'example.test/whereabouts') {
  const labels = { name };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image, command }] } };
  return system.create(kind, { metadata: { name }, spec: { selector: { matchLabels: labels }, template } });
}

test("an empty cluster lacks everything, and another project's installer does not count", async () => {
  await workload('DaemonSet', 'other-cni', ['/install-cni'], 'example.test/other');
  expect(await diagnose()).toEqual({
    crds: like(
      /^error: ippools.* is missing/,
      /^error: overlapping.* is missing/,
      /^warning: nodeslicepools/,
    ),
    permissions: like(/^ok/),
    nodes: like(/^error: No DaemonSet/),
    operator: like(/^warning: No operator/),
    webhook: like(/^note: None is registered/),
    'go-programs': like(/^ok/),
    networks: like(/^note: There is no NetworkAttachmentDefinition CRD/),
    pools: like(/^note: Not checked/),
    layout: like(/^note: Not checked/),
  });
});

test("both Go projects' programs and CRDs are recognised", async () => {
  await plane.cluster.apply(goCrds('upstream-v0.7'));
  expect((await diagnose()).crds).toEqual(like(/nodeslicepools/, /^warning: .*older than upstream's v0.8/));
  await plane.cluster.apply(goCrds('upstream'));
  await workload('DaemonSet', 'whereabouts', [
    '/bin/sh',
    '-c',
    'SLEEP=false source /install-cni.sh\n/ip-control-loop',
  ]);
  await workload('DaemonSet', 'whereabouts-cni', ['/install-cni']);
  await workload('Deployment', 'whereabouts-controller', ['/node-slice-controller']);
  await workload('Deployment', 'whereabouts-controller-manager', ['/whereabouts-operator', 'controller']);
  await workload('Deployment', 'whereabouts-reconciler', ['/ip-reconciler']);
  const containers = [{ name: 'whereabouts', image: 'none', command: ['/ip-reconciler'] }];
  const jobTemplate = { spec: { template: { spec: { containers, restartPolicy: 'Never' } } } };
  await system.create('cronjobs', { metadata: { name: 'old' }, spec: { schedule: '@daily', jobTemplate } });
  expect(await diagnose()).toMatchObject({
    crds: like(/^ok/, /^note: The CRDs are upstream's/),
    'go-programs': like(
      /^note: DaemonSet kube-system\/whereabouts installs upstream's plugin/,
      /^note: .*whereabouts-cni installs the Go fork's plugin/,
      /^warning: .*whereabouts-controller is upstream's node-slice-controller/,
      /^warning: .*controller-manager is the Go fork's operator/,
      /^warning: .*whereabouts-reconciler is upstream's ip-reconciler/,
      /^warning: CronJob kube-system\/old is upstream's ip-reconciler/,
    ),
  });
});

test('a new installation has nothing ready, and a Go controller beside it is an error', async () => {
  await plane.cluster.apply([...(await render()).objects, CRDS, NETWORK_CRDS]);
  await system.patch('cronjobs', 'old', { spec: { suspend: true } });
  for (const name of ['whereabouts', 'whereabouts-cni']) await system.delete('daemonsets', name);
  for (const name of ['whereabouts-controller', 'whereabouts-controller-manager'])
    await system.delete('deployments', name);
  for (const [name, os] of Object.entries({ starting: 'linux', tainted: 'linux', desktop: 'windows' })) {
    await system.create('nodes', { metadata: { name, labels: { 'kubernetes.io/os': os } } });
  }
  const { labels } = (await system.get('daemonsets', NAME)).spec.template.metadata;
  await system.createPod('installer', { node: 'starting', labels });

  expect(await diagnose()).toMatchObject({
    nodes: like(
      /^error: No installer runs on 1 node \(tainted\)/,
      /^error: .*not ready on 1 node \(starting\)/,
      /^note: .*\(desktop\)/,
    ),
    operator: like(/^error: .*0 of 2 replicas ready$/),
    webhook: like(/^warning: .*has no caBundle/),
    'go-programs': like(/^error: .*ip-reconciler/),
  });
  const { findings } = await ctlFor(system).json('doctor');
  expect(findings.flatMap(({ remedy }) => remedy?.match(/kubectl .* logs .*/) ?? [])).toEqual([
    'kubectl -n kube-system logs installer',
    expect.stringMatching(/^kubectl -n kube-system logs --prefix --tail=50 -l app=\S+-operator$/),
  ]);
  await system.patch('deployments', `${NAME}-operator/status`, { status: { replicas: 2, readyReplicas: 2 } });
  expect((await diagnose()).operator).toEqual(like(/^error: .*but none leads/));
});

test('a working installation has no problems, also from a context in another namespace', async () => {
  await system.patch('deployments', 'whereabouts-reconciler', { spec: { replicas: 0 } });
  await system.delete('nodes', 'tainted');
  await system.setPodStatus('installer', { conditions: [{ type: 'Ready', status: 'True' }] });
  const [service, configuration] = [`${NAME}-webhook`, `${NAME}-webhooks`];
  operator = await startOperator(system, {
    'webhook-service-name': service,
    'webhook-config-name': configuration,
  });
  await system.delete('services', service);
  await system.create('services', {
    metadata: { name: service },
    spec: { type: 'ExternalName', externalName: '127.0.0.1' },
  });
  await system.patch('validatingwebhookconfigurations', configuration, [
    { op: 'replace', path: '/webhooks/0/clientConfig/service/port', value: operator.webhookPort },
  ]);

  const kubeconfig = writeKubeconfig(system.access, { namespace: 'default' });
  await eventually(async () =>
    expect((await diagnose()).webhook).toEqual(like(/^ok: .*refused an invalid pool/)),
  );
  const { exitCode, screen } = await onTerminal('whereaboutsctl doctor', {
    KUBECONFIG: kubeconfig,
    NO_COLOR: '1',
  });
  expect(screen).toMatch(
    /^Using namespace kube-system, where Whereabouts is installed\.\n[^]*No problems found\.\n$/,
  );
  expect((await diagnose()).operator).toEqual(like(/^ok: .*2 of 2 replicas ready, and a leader$/));
  expect(screen.split('\n').filter((line) => line.length > 80)).toEqual([]);
  expect(exitCode).toBe(0);
  expect(await system.list('ippools')).toEqual([]);
});

test('an installer that may not watch pods gets a note', async () => {
  await plane.cluster.apply(
    (await render({ rbac: { watchPods: false } })).objects.filter(({ kind }) => kind === 'ClusterRole'),
  );
  await eventually(async () =>
    expect((await diagnose()).permissions).toContainEqual(
      expect.stringMatching(/^note: .* may not list, watch pods, so each ADD takes one more request$/),
    ),
  );
});

test('a controller that has failed lately is named, with its newest error', async () => {
  const failed = (controller: string, error: string, agoMs: number) =>
    system.create('events', {
      metadata: { generateName: 'failed-' },
      involvedObject: { kind: 'Lease', namespace: system.name, name: 'any' },
      reason: 'ControllerFailed',
      message: `controller ${controller} failed: ${error}`,
      lastTimestamp: new Date(Date.now() - agoMs).toISOString(),
    });
  await failed('slices', 'long ago', 600_000);
  expect((await diagnose()).operator).toEqual(like(/^ok/));
  await failed('cleanup', 'earlier', 10_000);
  await failed('cleanup', 'just now', 0);
  expect((await diagnose()).operator).toEqual(
    like(/^warning: .*ready, but controller cleanup failed: just now$/),
  );
});

test('an operator that has died shows in its Lease and its webhook', async () => {
  await operator.kill();
  const renewTime = new Date(Date.now() - 600_000).toISOString().replace('Z', '000Z');
  await system.patch('leases', 'whereabouts-controller.whereabouts.cni.cncf.io', { spec: { renewTime } });
  expect(await diagnose()).toMatchObject({
    operator: like(/^error: .*last renewed its Lease 1\dm ago/),
    webhook: like(/^warning: .*does not answer/),
  });
  const strict = [{ op: 'replace', path: '/webhooks/0/failurePolicy', value: 'Fail' }];
  await system.patch('validatingwebhookconfigurations', `${NAME}-webhooks`, strict);
  await eventually(async () =>
    expect((await diagnose()).webhook).toEqual(like(/^error: .*blocks edits of pools/)),
  );
  await system.delete('validatingwebhookconfigurations', `${NAME}-webhooks`);
});

test('lost permissions, mistakes in networks and pools near a limit are each named', async () => {
  for (const { metadata } of await system.list('rolebindings')) {
    if (metadata.name.startsWith(NAME)) await system.delete('rolebindings', metadata.name);
  }
  const networks = {
    bad: { range: '10.0.0.0/33' },
    small: { range: '10.1.0.0/24', range_end: '10.1.0.10' },
    typo: { range: '10.2.0.0/24', exclued: [] },
  };
  for (const [name, ipam] of Object.entries(networks)) {
    await system.create('NetworkAttachmentDefinition', {
      metadata: { name },
      spec: { config: JSON.stringify(networkConfig(ipam)) },
    });
  }
  await system.create('NetworkAttachmentDefinition', {
    metadata: { name: 'version' },
    spec: { config: JSON.stringify({ ...networkConfig({ range: '10.5.0.0/24' }), cniVersion: '0.5.0' }) },
  });
  const entries = (count: number, id = 'c') =>
    Object.fromEntries(Array.from({ length: count }, (_, index) => [index + 1, { id, podref: 'a/b' }]));
  await eventually(() => storePool(system, '10.1.0.0-24', '10.1.0.0/24', entries(9)));
  await storePool(system, '10.3.0.0-30', '10.3.0.0/30', entries(2));
  await storePool(system, '10.4.0.0-16', '10.4.0.0/16', entries(100, 'c'.repeat(12_500)));

  await eventually(async () =>
    expect(await diagnose()).toMatchObject({
      permissions: like(/^error: Account .* may not get, create, patch ippools; /),
      networks: like(
        /^error: kube-system\/bad: invalid range/,
        /^warning: kube-system\/typo: .*did you mean "exclude"/,
        /^error: kube-system\/version: unsupported cniVersion "0.5.0"/,
      ),
      pools: like(
        /^warning: 10.1.0.0-24 has 1 of 10 addresses free/,
        /^error: 10.3.0.0-30 has 0 of 2/,
        /^warning: 10.4.0.0-16 takes 83%/,
      ),
    }),
  );
});

test("pools are completed from the installer's namespace, unless another is asked for", async () => {
  await storePool(system, '10.9.0.0-24', '10.9.0.0/24', {});
  const ctl = ctlFor({ kubeconfig: writeKubeconfig(system.access, { namespace: 'default' }) });
  expect((await ctl.text('__complete', 'pools', '10.9')).stdout).toBe('10.9.0.0-24\n:4\n');
  expect((await ctl.text('__complete', '-n', 'default', 'pools', '10.9')).stdout).toBe(':4\n');
});

test('what the caller may not read is reported as not checked', async () => {
  const findings = await diagnose(await system.createServiceAccount());
  expect(Object.values(findings)).toEqual(Array(9).fill(like(/^warning: Not checked: .*forbidden/)));
});
