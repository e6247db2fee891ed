import assert from 'node:assert/strict';
import { eventually } from '../commands.ts';
import { kubectl, list } from '../kubectl.ts';
import { audit, exampleNetwork, within } from '../networks.ts';
import { NODE_PODS, RELEASE, rolledOut } from '../release.ts';
import { clear, ping, scale, type Stage, startPods } from '../workloads.ts';
import { assertStartedAtFirstTry } from './first-try.ts';

export async function twoAttachments({ cluster }: Stage) {
  const network = exampleNetwork(cluster, 'macvlan');
  await network.define();
  const [[key, name]] = Object.entries(network.annotations);
  const twice = { ...network, annotations: { [key]: `${name},${name}` } };
  const [pod] = await startPods({ cluster, network: twice }, 'twice', [cluster.nodeNames[0]]);
  assert.equal(new Set(network.addresses(pod)).size, 2);
  await audit(network);
  await clear({ cluster, network });
}

export async function nodeSlices({ cluster }: Stage) {
  const network = exampleNetwork(cluster, 'node-slices');
  await network.define();
  const pods = await startPods({ cluster, network }, 'sliced');
  const [{ status }] = await list('nodeslicepools');
  for (const pod of pods) {
    const { sliceRange } = status.allocations.find(({ nodeName }) => nodeName === pod.spec.nodeName);
    assert.ok(
      within([sliceRange], network.addresses(pod)[0]),
      `${pod.metadata.name} is outside ${sliceRange}`,
    );
  }
  await ping(network, pods[0], pods[1]);
  await audit(network);
  await clear({ cluster, network });
}

export async function burstWithoutAgent(stage: Stage) {
  const containers = async (selector: string) =>
    (await list('pods', '-l', selector)).map((pod) => pod.status.containerStatuses[0]);
  const agentsAreDown = async () =>
    assert.ok((await containers(NODE_PODS)).every(({ state }) => !state.running));
  const multusRestarts = async () => (await containers('app=multus')).map(({ restartCount }) => restartCount);
  const before = await multusRestarts();

  // Deleting the agent's pod would revoke the node's token too. With this image the pod stays, and cannot start.
  await kubectl(['set', 'image', 'pods', '-l', NODE_PODS, `whereabouts=${stage.cluster.busyboxImage}`]);
  await eventually(agentsAreDown);
  // Ten on a node, with their bridge plugins, leave Multus's daemon too little of its 50Mi to page a program in.
  const pods = await scale(stage, 'Deployment', 'burst', 5 * stage.cluster.nodeNames.length);
  await agentsAreDown();
  await assertStartedAtFirstTry(pods);
  assert.deepEqual(await multusRestarts(), before, "Multus's daemon was killed");
  await audit(stage.network);

  await kubectl(['rollout', 'restart', `daemonset/${RELEASE}`]);
  await rolledOut(stage.cluster);
}
