import assert from 'node:assert/strict';
import type { Cluster } from './cluster/cluster.ts';
import { eventually } from './commands.ts';
import { apply, kubectl, readyPods } from './kubectl.ts';
import { audit, type Network } from './networks.ts';

export interface Stage {
  cluster: Cluster;
  network: Network;
}

const template = ({ cluster, network }: Stage, app: string, node?: string, requests = {}) => ({
  metadata: { labels: { app, workload: 'true' }, annotations: network.annotations },
  spec: {
    automountServiceAccountToken: false,
    tolerations: [{ key: 'node-role.kubernetes.io/control-plane', operator: 'Exists' }],
    ...(node && { nodeName: node }),
    containers: [
      {
        name: 'idle',
        image: cluster.busyboxImage,
        command: ['sh', '-c', 'trap exit TERM; sleep 2147483647 & wait'],
        resources: { requests },
        securityContext: { capabilities: { add: ['NET_RAW'] } },
      },
    ],
  },
});

/** Starts one pod on each of `nodes`, and returns them once they are ready. */
export async function startPods(stage: Stage, app: string, nodes = stage.cluster.nodeNames, requests = {}) {
  const pods = nodes.map((node, i) => {
    const { metadata, spec } = template(stage, app, node, requests);
    return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name: `${app}-${i}` }, spec };
  });
  await apply(...pods);
  return readyPods(`app=${app}`, nodes.length);
}

/** Creates or changes a Deployment or StatefulSet, without waiting for its pods. */
export const applySet = (stage: Stage, kind: string, app: string, replicas: number, node?: string) =>
  apply({
    apiVersion: 'apps/v1',
    kind,
    metadata: { name: app, labels: { workload: 'true' } },
    spec: {
      replicas,
      selector: { matchLabels: { app } },
      template: template(stage, app, node),
      ...(kind === 'StatefulSet' && { serviceName: app, podManagementPolicy: 'Parallel' }),
    },
  });

export async function scale(stage: Stage, kind: string, app: string, replicas: number) {
  await applySet(stage, kind, app, replicas);
  return readyPods(`app=${app}`, replicas);
}

/** Pings each of `to`'s addresses, of which it must have one per subnet. */
export async function ping(network: Network, from, to) {
  const addresses = network.addresses(to);
  assert.equal(addresses.length, network.subnets.length, `${to.metadata.name} has [${addresses}]`);
  for (const address of addresses) {
    await eventually(
      () => kubectl(['exec', from.metadata.name, '--', 'ping', '-c1', '-W2', address]),
      20_000,
    );
  }
}

/** Deletes every test pod, and sees their addresses freed. */
export async function clear({ network }: Stage) {
  await kubectl(['delete', 'deployments,statefulsets,pods', '-l', 'workload', '--wait=false']);
  await readyPods('workload', 0);
  await audit(network);
}
