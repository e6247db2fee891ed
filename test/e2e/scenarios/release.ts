import assert from 'node:assert/strict';
import { eventually } from '../commands.ts';
import { kubectl, list, NAMESPACE } from '../kubectl.ts';
import { helm, OPERATOR, RELEASE } from '../release.ts';
import type { Stage } from '../workloads.ts';

export async function webhookRefuses() {
  const pool = {
    apiVersion: 'whereabouts.cni.cncf.io/v1alpha1',
    kind: 'IPPool',
    metadata: { name: 'mistyped' },
    spec: { range: '10.300.0.0/24', allocations: {} },
  };
  const create = () => kubectl(['create', '--dry-run=server', '-f', '-'], JSON.stringify(pool));
  await eventually(() => assert.rejects(create, /admission webhook .* denied/));
}

export async function imageHasCommandLine() {
  const help = await kubectl(['exec', OPERATOR, '--', '/whereaboutsctl', '--help']);
  assert.match(help, /^Usage: whereaboutsctl/);
}

export async function nothingWasForbidden({ cluster }: Stage) {
  const ours = cluster.machines.controlPlane
    .auditEvents()
    .filter((event) => event.user.username.startsWith(`system:serviceaccount:${NAMESPACE}:${RELEASE}`));
  assert.ok(ours.length > 0);
  const forbidden = ours.filter((event) => event.responseStatus?.code === 403);
  assert.deepEqual([...new Set(forbidden.map((event) => event.responseStatus.message))], []);
}

export async function uninstallKeepsRecords() {
  const names = async () => (await list('ippools')).map((pool) => pool.metadata.name);
  const pools = await names();
  assert.ok(pools.length > 0);
  await helm(['uninstall', RELEASE]);
  assert.deepEqual(await names(), pools);
}
