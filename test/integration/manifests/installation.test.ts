import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import {
  type ControlPlane,
  CRDS,
  eventually,
  findTool,
  output,
  readManifests,
  scratchDir,
  startControlPlane,
  writeKubeconfig,
} from '../../harness/index.ts';
import { CHART, helm, MANIFESTS } from './helm.ts';

const VALUES = join(MANIFESTS, 'examples/values');
const NAME = 'old-whereabouts-chart';
const POOL_CRD = 'ippools.whereabouts.cni.cncf.io';

let controlPlane: ControlPlane;
let access: string[];
beforeAll(async () => {
  controlPlane = await startControlPlane({ crds: [] });
  access = ['--kubeconfig', writeKubeconfig(controlPlane.cluster.access), '--namespace', 'kube-system'];
});
afterAll(() => controlPlane.stop());

const kubectl = async (args: string[], input?: string) =>
  output(await findTool('kubectl'), [...access, '--cache-dir', scratchDir(), ...args], { input });
const get = async (...args: string[]) => JSON.parse(await kubectl(['get', ...args, '-o', 'json']));
const upgrade = (values: object, ...flags: string[]) =>
  helm([...access, 'upgrade', '--install', 'old', CHART, '--values', '-', ...flags], values);

/** What matters of either Go chart: CRDs that Helm does not own, and workloads with these selectors. */
function goLikeChart() {
  const dir = scratchDir();
  cpSync(CRDS, join(dir, 'crds'), { recursive: true });
  const [pools] = readManifests(join(CRDS, 'ippools.yaml'));
  delete pools.spec.versions[0].subresources;
  writeFileSync(join(dir, 'crds/ippools.yaml'), stringify(pools));
  const workload = (kind: string, name: string, labels: object) =>
    stringify({
      apiVersion: 'apps/v1',
      kind,
      metadata: { name },
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [{ name: 'go', image: 'go' }] } },
      },
    });
  const labels = {
    name: 'whereabouts',
    app: 'whereabouts-chart',
    'app.kubernetes.io/name': 'whereabouts-chart',
    'app.kubernetes.io/instance': 'old',
  };
  const deployments = [`${NAME}-operator`, `${NAME}-controller`].map((app) =>
    workload('Deployment', app, { app }),
  );
  mkdirSync(join(dir, 'templates'));
  writeFileSync(
    join(dir, 'templates/all.yaml'),
    [workload('DaemonSet', NAME, labels), ...deployments].join('---\n'),
  );
  writeFileSync(join(dir, 'Chart.yaml'), 'apiVersion: v2\nname: whereabouts-chart\nversion: 0.0.1\n');
  return dir;
}

test('the chart replaces a Go release, upgrades its CRDs, and leaves them and the pools on uninstall', async () => {
  await helm([...access, 'install', 'old', goLikeChart()]);
  const pool = {
    apiVersion: 'whereabouts.cni.cncf.io/v1alpha1',
    kind: 'IPPool',
    metadata: { name: '10.0.0.0-24' },
    spec: { range: '10.0.0.0/24', allocations: { 1: { id: 'c1', podref: 'default/web' } } },
  };
  await kubectl(['create', '-f', '-'], JSON.stringify(pool));

  const carriedOver = {
    securityContext: { privileged: true },
    successfulJobsHistoryLimit: 0,
    nodeSliceController: { enabled: true },
    reconciler: { logLevel: 'debug' },
    operator: { serviceCIDRs: ['10.96.0.0/12', 'fd00::/108'] },
  };
  await upgrade(carriedOver, '--take-ownership');
  const { items } = await get('daemonsets,deployments');
  expect(items.map(({ spec }) => spec.template.spec.containers.map(({ command }) => command))).toEqual([
    [['/install-cni']],
    [['/whereabouts-operator']],
  ]);
  expect((await get('crd', POOL_CRD)).spec.versions[0].subresources).toEqual({ status: {} });

  await helm([...access, 'uninstall', 'old']);
  expect((await get('daemonsets,deployments')).items).toEqual([]);
  expect((await get('ippool', pool.metadata.name)).spec).toEqual(pool.spec);
});

test.each(readdirSync(VALUES))('the API server accepts the chart with %s', async (file) => {
  const values = parse(readFileSync(join(VALUES, file), 'utf8'));
  const rendered = await helm(
    ['template', 'example', CHART, '--values', '-', '--show-only', 'templates/daemonset.yaml'],
    values,
  );
  const { spec } = JSON.parse(
    await kubectl(['create', '--dry-run=server', '-o', 'json', '-f', '-'], rendered),
  );
  expect(spec.template.spec.volumes.map(({ hostPath }) => hostPath.path)).toEqual(
    expect.arrayContaining(Object.values(values.cniConf)),
  );
});

test('the kustomization applies, and its webhooks pass over both of our accounts and nobody else', async () => {
  await kubectl(['apply', '-k', MANIFESTS]);
  expect((await get('daemonset', 'whereabouts')).spec.selector).toEqual({
    matchLabels: { name: 'whereabouts' },
  });

  // No operator runs, so under Fail whoever is sent to the webhook is refused.
  const failClosed = [{ op: 'replace', path: '/webhooks/0/failurePolicy', value: 'Fail' }];
  await kubectl([
    'patch',
    'validatingwebhookconfiguration',
    'whereabouts-webhooks',
    '--type=json',
    '-p',
    JSON.stringify(failClosed),
  ]);
  const pool = JSON.stringify({
    apiVersion: 'whereabouts.cni.cncf.io/v1alpha1',
    kind: 'IPPool',
    metadata: { name: '10.1.0.0-24' },
    spec: { range: '10.1.0.0/24', allocations: {} },
  });
  const createAs = (account: string) =>
    kubectl(
      [
        'create',
        '--dry-run=server',
        '-f',
        '-',
        '--as-group=system:masters',
        `--as=system:serviceaccount:kube-system:${account}`,
      ],
      pool,
    );
  await eventually(() => expect(createAs('other')).rejects.toThrow('failed calling webhook'));
  expect(await createAs('whereabouts')).toContain('created');
  expect(await createAs('whereabouts-operator')).toContain('created');
});
