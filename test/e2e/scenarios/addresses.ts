import assert from 'node:assert/strict';
import { eventually } from '../commands.ts';
import { get, isReady, kubectl, readyPods } from '../kubectl.ts';
import { audit } from '../networks.ts';
import { applySet, clear, ping, scale, type Stage, startPods } from '../workloads.ts';

export async function podsPingEachOther(stage: Stage) {
  const [first, second] = await startPods(stage, 'ping');
  await ping(stage.network, first, second);
  await ping(stage.network, second, first);
  await audit(stage.network);
}

export async function churnLeavesNoTrace(stage: Stage) {
  const [, before] = await Promise.all([
    scale(stage, 'Deployment', 'web', 10),
    scale(stage, 'StatefulSet', 'db', 2),
  ]);
  await audit(stage.network);

  await kubectl(['rollout', 'restart', 'statefulset/db']);
  const [survivor, victim] = await scale(stage, 'Deployment', 'web', 2);
  await kubectl(['delete', 'pod', victim.metadata.name, '--force', '--grace-period=0']);
  const old = before.map((pod) => pod.metadata.uid);
  const [restarted] = await eventually(async () => {
    const pods = await readyPods('app=db', 2);
    assert.ok(pods.every((pod) => !old.includes(pod.metadata.uid)));
    return pods;
  });
  await readyPods('app=web', 2);
  await ping(stage.network, survivor, restarted);
  await audit(stage.network);
}

export async function stickyPodMoves(stage: Stage) {
  const { network } = stage;
  const [from, to] = stage.cluster.nodeNames;
  await network.define({ sticky: true });
  // Freed before the move, these lower addresses are the ones that a pod without a hold would get.
  await startPods(stage, 'earlier', [from]);
  await applySet(stage, 'StatefulSet', 'sticky', 1, from);
  const [before] = await readyPods('app=sticky', 1);
  await kubectl(['delete', 'pod', 'earlier-0']);
  await audit(network);

  await applySet(stage, 'StatefulSet', 'sticky', 1, to);
  const after = await eventually(async () => {
    const pod = await get('pod', 'sticky-0');
    assert.ok(pod.spec.nodeName === to && isReady(pod), 'sticky-0 has not moved');
    return pod;
  });
  assert.deepEqual(network.addresses(after), network.addresses(before));
  const [neighbour] = await startPods(stage, 'neighbour', [from]);
  await ping(network, neighbour, after);

  await clear(stage);
  await network.define();
}
