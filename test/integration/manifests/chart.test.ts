import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { renderPlainManifests } from '../../../release/manifests.ts';
import { findTool, ROOT } from '../../harness/index.ts';
import { CHART, helm, MANIFESTS, render } from './helm.ts';

const read = (...path: string[]) => readFileSync(join(...path), 'utf8');
const memoryLimit = (memory: unknown) => ({ resources: { limits: { memory } } });

test('the chart passes strict linting', async () => {
  expect(await helm(['lint', '--strict', CHART])).toContain('0 chart(s) failed');
});

test('the plain manifests are what `npm run manifests` writes', async () => {
  expect(read(MANIFESTS, 'whereabouts.yaml')).toBe(renderPlainManifests(await findTool('helm')));
});

test("the chart and the kustomization carry the package's version", () => {
  const { version } = JSON.parse(read(ROOT, 'package.json'));
  expect(parse(read(CHART, 'Chart.yaml'))).toMatchObject({ version, appVersion: version });
  expect(parse(read(MANIFESTS, 'kustomization.yaml')).images[0].newTag).toBe(version);
});

test('the manual lists every value with its default, and no other', () => {
  const table = read(ROOT, 'docs/reference/chart.md').split('## Chart values')[1].split('\n## ')[0];
  const rows = new Map(
    [...table.matchAll(/^\| `(\S+)` +\| (.+?) +\|/gm)].map(([, key, cell]) => [key, cell]),
  );
  const flatten = (key: string, value: unknown) =>
    rows.has(key) || value?.constructor !== Object || Object.keys(value).length === 0
      ? [[key, value]]
      : Object.entries(value).flatMap(([name, inner]) => flatten(key ? `${key}.${name}` : name, inner));
  const real = new Map<string, unknown>(flatten('', parse(read(CHART, 'values.yaml'))));
  expect([...rows.keys()].sort()).toEqual([...real.keys()].sort());
  for (const [key, cell] of rows) {
    if (cell.startsWith('`')) expect(parse(cell.slice(1, -1)), key).toEqual(real.get(key));
  }
});

test('containers have no privilege, and have probes and limits', async () => {
  const { nodePod, operatorPod } = await render();
  for (const container of [...nodePod.containers, ...operatorPod.containers]) {
    expect(container.securityContext.privileged).toBeUndefined();
    expect(container).toMatchObject({
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ['ALL'] },
        seccompProfile: { type: 'RuntimeDefault' },
      },
      livenessProbe: expect.anything(),
      resources: { requests: { memory: expect.any(String) }, limits: { memory: expect.any(String) } },
    });
  }
  expect(operatorPod.containers[0].securityContext.runAsNonRoot).toBe(true);
  expect(operatorPod.serviceAccountName).not.toBe(nodePod.serviceAccountName);
});

test('no role has a wildcard, or reads a Secret that it does not name', async () => {
  const { all } = await render({ rbac: { goPlugins: true } });
  const rules = [...all('Role'), ...all('ClusterRole')].flatMap((role) => role.rules);
  expect(JSON.stringify(rules)).not.toContain('*');
  const anySecret = rules.filter((rule) => rule.resources.includes('secrets') && !rule.resourceNames);
  expect(anySecret.flatMap((rule) => rule.verbs)).toEqual(['create']);
});

test.each(['50Mi', '0.1Gi', '100M', 52428800, '5e7', '256m'])(
  'a memory limit of %s is refused',
  async (limit) => {
    await expect(render(memoryLimit(limit))).rejects.toThrow(
      /resources\.limits\.memory .* too low.*set it to 256Mi/,
    );
  },
);

test.each(['160Mi', '0.5Gi', '1G', 536870912, null])('a memory limit of %s is taken', async (limit) => {
  const { nodePod } = await render(memoryLimit(limit));
  expect(nodePod.containers[0].resources.limits?.memory ?? null).toBe(limit);
});

test.each([
  [{ operator: memoryLimit('50Mi') }, 'operator.resources.limits.memory 50Mi is too low'],
  [memoryLimit('256MB'), '"256MB" is not a memory quantity'],
  [{ image: { repository: 'ghcr.io/telekom/whereabouts' } }, 'is a Go implementation'],
  [{ cniConf: { bindir: '/opt/bin' } }, 'bindir'],
  [{ cniConf: { binDir: 'opt/bin' } }, 'binDir'],
  [{ serviceAccount: { create: false } }, 'set serviceAccount.name'],
  [{ agent: null }, '--reuse-values follows a Go chart'],
])('%j is refused, naming the cause', async (values, cause) => {
  await expect(render(values)).rejects.toThrow(cause);
});

test("the operator inherits the node pods' image and placement unless it has its own", async () => {
  const shared = { image: { repository: 'example.test/w', tag: 'a' }, nodeSelector: { rack: '1' } };
  const { nodePod, operatorPod } = await render(shared);
  expect(operatorPod).toMatchObject({
    nodeSelector: nodePod.nodeSelector,
    containers: [{ image: 'example.test/w:a' }],
  });
  const own = await render({
    ...shared,
    operator: { image: { tag: 20260101 }, nodeSelector: { rack: '2' } },
  });
  expect(own.operatorPod).toMatchObject({
    nodeSelector: { rack: '2' },
    containers: [{ image: 'example.test/w:20260101' }],
  });
  expect(own.nodePod.containers[0].image).toBe('example.test/w:a');
});

test("the operator tolerates only the control plane's taints, unless tolerations were set", async () => {
  const anyTaint = [{ operator: 'Exists', effect: 'NoSchedule' }];
  const controlPlane = ['control-plane', 'master'].map((role) => ({
    ...anyTaint[0],
    key: `node-role.kubernetes.io/${role}`,
  }));
  const own = [{ key: 'dedicated', operator: 'Exists' }];
  const tolerations = async (values) => {
    const { nodePod, operatorPod } = await render(values);
    return [nodePod.tolerations, operatorPod.tolerations];
  };
  expect(await tolerations({})).toEqual([anyTaint, controlPlane]);
  // What --reuse-values brings from release 0.1.
  expect(await tolerations({ tolerations: anyTaint, operator: { tolerations: [] } })).toEqual([
    anyTaint,
    controlPlane,
  ]);
  expect(await tolerations({ tolerations: own })).toEqual([own, own]);
  expect(await tolerations({ tolerations: [] })).toEqual([undefined, undefined]);
  expect(await tolerations({ operator: { tolerations: anyTaint } })).toEqual([anyTaint, anyTaint]);
});

test('only the readiness probe asks whether the node can use the API server', async () => {
  const [{ startupProbe, livenessProbe, readinessProbe }] = (await render()).nodePod.containers;
  expect([startupProbe, livenessProbe, readinessProbe].map((probe) => probe?.exec.command.join(' '))).toEqual(
    ['/install-cni check', '/install-cni check', '/install-cni check --ready'],
  );
});

test('an empty stateDir still names a directory, to replace the state_dir of an earlier release', async () => {
  const { nodePod } = await render({ cniConf: { confDir: '/k3s/net.d', stateDir: '' } });
  expect(nodePod.containers[0].env).toContainEqual({
    name: 'WHEREABOUTS_STATE_DIR',
    value: '/host/k3s/net.d/whereabouts.d/attachments',
  });
  expect(nodePod.volumes.map(({ name }) => name)).toEqual(['cni-net-dir', 'cnibin']);
});

test('without the operator there is no webhook either', async () => {
  const { objects } = await render({ operator: { enabled: false }, crds: { install: false } });
  expect(
    objects
      .map(({ kind }) => kind)
      .sort()
      .join(' '),
  ).toBe('ClusterRole ClusterRoleBinding DaemonSet Role RoleBinding ServiceAccount');
});

test("the ServiceMonitor finds the operator's and the agent's metrics", async () => {
  const { all } = await render({
    serviceMonitor: { enabled: true, labels: { team: 'net' } },
    agent: { metricsPort: 9187 },
  });
  const [{ metadata, spec }] = all('ServiceMonitor');
  const selected = all('Service').filter((service) =>
    Object.entries(spec.selector.matchLabels).every(([key, value]) => service.metadata.labels[key] === value),
  );
  expect(metadata.labels.team).toBe('net');
  expect(selected.map((service) => service.spec.ports[0].port)).toEqual([9187, 8080]);
  // Two pods on one node could not both have the port.
  expect(all('DaemonSet')[0].spec.updateStrategy.rollingUpdate.maxSurge).toBe(0);
});

test('the longest release name still gives distinct, legal names', async () => {
  const { objects } = await render(
    { agent: { metricsPort: 9187 }, crds: { install: false } },
    'r'.repeat(53),
  );
  expect(new Set(objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`)).size).toBe(objects.length);
  expect(objects.filter(({ metadata }) => metadata.name.length > 63)).toEqual([]);
});
