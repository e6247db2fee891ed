import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { POOL_WARNING_BYTES } from '../../../lib/store/pool.ts';
import {
  CRDS,
  eventually,
  freePort,
  installNode,
  networkConfig,
  parseMetrics,
  ROOT,
  startControlPlane,
  startOperator,
} from '../../harness/index.ts';
import { MANIFESTS, render } from './helm.ts';

const read = (...path: string[]) => readFileSync(join(...path), 'utf8');
const { groups } = parse(read(MANIFESTS, 'monitoring/alerts.yaml'));
const dashboard = JSON.parse(read(MANIFESTS, 'monitoring/dashboard.json'));
const rules = groups.flatMap((group) => group.rules);

/** The series that a query selects, with the label values that it asks for by name. */
function selectorsIn(query: string) {
  const bare = query.replace(/\b(by|without) \(.*?\)|\[.*?\]/g, '');
  const names = bare.matchAll(/\b([a-z_]\w*)\b(?! *\()(\{.*?\})?/g);
  return [...names]
    .filter(([, name]) => !['and', 'or', 'unless'].includes(name))
    .map(([, name, matchers = '']) => ({
      name,
      labels: [...matchers.matchAll(/(\w+)[=!]/g)].map(([, label]) => label),
    }));
}

test('each query names only metrics and labels that the running programs export', async () => {
  await using plane = await startControlPlane({ crds: [CRDS, join(ROOT, 'test/fixtures/crds')] });
  const ns = await plane.cluster.createNamespace();
  const address = `127.0.0.1:${await freePort()}`;
  const [operator, node] = await Promise.all([
    startOperator(ns, { 'reconcile-interval': '1s', enable: 'load-balancers,netbox,openstack' }),
    installNode(ns, { env: { WHEREABOUTS_METRICS_ADDRESS: address } }),
  ]);
  const config = JSON.stringify(networkConfig({ range: '10.1.0.0/16', node_slice_size: '/24' }));
  await ns.create('NetworkAttachmentDefinition', { metadata: { name: 'sliced' }, spec: { config } });
  const plain = JSON.stringify(networkConfig({ range: '10.0.0.0/24' }));
  await ns.create('NetworkAttachmentDefinition', { metadata: { name: 'plain' }, spec: { config: plain } });
  const spec = {
    ranges: [{ cidr: '10.2.0.0/24' }],
    quota: { namespaces: { red: 1 } },
    netbox: {},
    openstack: { network: 'lan' },
  };
  await plane.cluster.create('addresspools', { metadata: { name: 'named' }, spec });
  await node.call({ pod: await ns.createPod('web'), config: networkConfig({ range: '10.0.0.0/24' }) });

  const queries = [
    ...[...rules, ...dashboard.panels.flatMap((panel) => panel.targets)].map(({ expr }) => expr),
    /^label_values\((\w+)/.exec(dashboard.templating.list[1].query)![1],
  ];
  expect(queries.filter((query) => selectorsIn(query).length === 0)).toEqual([]);
  await eventually(async () => {
    const samples = [
      ...(await operator.metrics()),
      ...parseMetrics(await (await fetch(`http://${address}/metrics`)).text()),
    ];
    const unknown = queries
      .flatMap(selectorsIn)
      .filter(
        ({ name, labels }) =>
          !samples.some((each) => each.name === name && labels.every((label) => label in each.labels)),
      );
    expect(unknown).toEqual([]);
  });
});

test('each alert has a promtool test in which it fires, and a row in the manual', () => {
  const folder = join(ROOT, 'test/alerts');
  const fired = readdirSync(folder)
    .flatMap((file) => parse(read(folder, file)).tests)
    .flatMap((each) => each.alert_rule_test)
    .filter((each) => each.exp_alerts.length > 0);
  const names = new Set(rules.map(({ alert }) => alert));
  expect(new Set(fired.map(({ alertname }) => alertname))).toEqual(names);
  expect(new Set(read(ROOT, 'docs/reference/alerts.md').match(/Whereabouts[A-Z]\w+/g))).toEqual(names);
});

test('the size alert starts where the plugin and doctor begin to warn', () => {
  expect(rules.find(({ alert }) => alert === 'WhereaboutsPoolNearSizeLimit').expr).toContain(
    `>= ${POOL_WARNING_BYTES}`,
  );
});

test('the chart ships the same rules and dashboard, when asked to', async () => {
  const { all } = await render({
    prometheusRule: { enabled: true, labels: { release: 'metrics' } },
    dashboard: { enabled: true, namespace: 'grafana' },
  });
  const [[rule], [map]] = [all('PrometheusRule'), all('ConfigMap')];
  expect(rule.spec).toEqual({ groups });
  expect(rule.metadata).toMatchObject({ namespace: 'kube-system', labels: { release: 'metrics' } });
  expect(map.metadata).toMatchObject({ namespace: 'grafana', labels: { grafana_dashboard: '1' } });
  expect(JSON.parse(map.data['whereabouts.json'])).toEqual(dashboard);
});

test('without the operator the chart has no alert that it is down', async () => {
  const { all } = await render({
    prometheusRule: { enabled: true },
    dashboard: { enabled: true },
    operator: { enabled: false },
  });
  expect(all('PrometheusRule')[0].spec.groups.map(({ name }) => name)).toEqual(['whereabouts-agent']);
  expect(all('ConfigMap')[0].metadata.namespace).toBe('kube-system');
});
