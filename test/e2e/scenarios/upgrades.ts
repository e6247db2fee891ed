import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { kubectl } from '../kubectl.ts';
import { audit } from '../networks.ts';
import { installChart, OPERATOR, operatorReady, RELEASE, rolledOut } from '../release.ts';
import { type Stage, startPods } from '../workloads.ts';
import { assertStartedAtFirstTry } from './first-try.ts';

export async function operatorRolledOut() {
  await kubectl(['rollout', 'status', OPERATOR, '--timeout=4m']);
  return operatorReady();
}

/** Starts and deletes pods on every node, round after round, for as long as `change` takes to roll out. */
export async function startPodsThrough(stage: Stage, change: () => Promise<unknown>) {
  const old = (await rolledOut(stage.cluster)).map((pod) => pod.metadata.uid);
  const app = `during-${randomUUID().slice(0, 6)}`;
  let rolling = true;
  const rollOut = async () => {
    try {
      await change();
      return await rolledOut(stage.cluster);
    } finally {
      rolling = false;
    }
  };
  const churn = async () => {
    const started = [];
    // The last round begins after the old pods, and so their tokens, are gone.
    for (let round = 0, last = false; !last; round++) {
      last = !rolling;
      started.push(...(await startPods(stage, `${app}-${round}`)));
      await kubectl(['delete', 'pods', '-l', `app=${app}-${round}`, '--wait=false']);
    }
    return started;
  };
  const [current, started] = await Promise.all([rollOut(), churn()]);
  assert.ok(
    current.every((pod) => !old.includes(pod.metadata.uid)),
    'a node pod was not replaced',
  );
  await assertStartedAtFirstTry(started);
  await audit(stage.network);
}

export const rollingRestart = (stage: Stage) =>
  startPodsThrough(stage, () => kubectl(['rollout', 'restart', `daemonset/${RELEASE}`]));

export async function helmUpgrade(stage: Stage) {
  const podAnnotations = { upgrade: randomUUID() };
  const operator = { ...stage.cluster.values.operator, podAnnotations };
  await startPodsThrough(stage, () => installChart(stage.cluster, { podAnnotations, operator }));
  await operatorRolledOut();
}

/** The scheduler favours the emptier node. With both replicas there, its loss would stop the clean-up. */
export async function operatorStaysSpread(stage: Stage) {
  await startPods(stage, 'ballast', [stage.cluster.nodeNames[0]], { cpu: '300m', memory: '300Mi' });
  // Where new replicas go depends on where the old ones are, so one rollout can be lucky.
  for (let round = 0; round < 2; round++) {
    await kubectl(['rollout', 'restart', OPERATOR]);
    const [first, second] = await operatorRolledOut();
    assert.notEqual(first.spec.nodeName, second.spec.nodeName, 'both replicas are on one node');
  }
}
