import assert from 'node:assert/strict';
import type { Cluster } from './cluster/cluster.ts';
import { eventually, run } from './commands.ts';
import { get, NAMESPACE, readyPods } from './kubectl.ts';

export const RELEASE = 'whereabouts';
export const NODE_PODS = 'name=whereabouts';
export const OPERATOR = `deployment/${RELEASE}-operator`;
const OPERATOR_PODS = 'control-plane=controller-manager';
const CHART = 'manifests/chart';
/** For this release's chart only. */
const INTEGRATIONS = { integrations: { services: { enabled: true } } };

export const helm = (args: string[], input?: string) =>
  run('helm', ['--namespace', NAMESPACE, ...args], input);

/** Installs or upgrades the chart, with its own RBAC, limits and security settings. */
export function installChart(cluster: Cluster, extra = {}, chart = CHART) {
  const [, repository, tag] = /^(.+):([^:/]+)$/.exec(cluster.image);
  const values = { image: { repository, tag }, namespaceOverride: '', fullnameOverride: RELEASE };
  return helm(
    ['upgrade', '--install', RELEASE, chart, '--values', '-'],
    JSON.stringify({ ...values, ...(chart === CHART && INTEGRATIONS), ...cluster.values, ...extra }),
  );
}

/** `kubectl rollout status` would pass at once while the DaemonSet still wants no pods. */
export async function rolledOut(cluster: Cluster) {
  await eventually(async () => {
    const { metadata, status } = await get('daemonset', RELEASE);
    assert.equal(status.observedGeneration, metadata.generation);
    assert.equal(status.updatedNumberScheduled, cluster.nodeNames.length);
  });
  return readyPods(NODE_PODS, cluster.nodeNames.length);
}

export async function stopOperator(cluster: Cluster, extra = {}) {
  await installChart(cluster, { ...extra, operator: { ...cluster.values.operator, replicas: 0 } });
  await readyPods(OPERATOR_PODS, 0);
}

export const operatorReady = () => readyPods(OPERATOR_PODS, 2);
