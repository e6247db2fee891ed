import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { parse } from 'yaml';
import { eventually, run } from '../commands.ts';
import { CONF_DIR, onHost } from '../hosts.ts';
import { get, kubectl, readyPods } from '../kubectl.ts';
import { audit } from '../networks.ts';
import { operatorReady, rolledOut } from '../release.ts';
import { ping, type Stage, startPods } from '../workloads.ts';
import { assertStartedAtFirstTry } from './first-try.ts';

const KUBECONFIG = `${CONF_DIR}/whereabouts.d/whereabouts.kubeconfig`;

const tokenIn = (kubeconfig: string) => parse(kubeconfig).users[0].user.token;
const containers = (pods) => pods.map((pod) => pod.status.containerStatuses[0].containerID);

/** kubelet would renew the token after 48 minutes. It keeps tokens only in memory, so a new kubelet does it at once. */
export async function tokenIsReplaced(stage: Stage) {
  const { cluster } = stage;
  const [node] = cluster.nodeNames;
  const installed = async () => tokenIn(await onHost(node, `cat ${KUBECONFIG}`));
  const running = containers(await rolledOut(cluster));
  const old = await installed();

  await cluster.machines.nodes.get(node).restartKubelet();
  await eventually(async () => assert.ok((await installed()) !== old, 'the token is still the old one'));
  await assertStartedAtFirstTry(await startPods(stage, 'renewed', [node]));

  assert.deepEqual(containers(await rolledOut(cluster)), running, 'the installer was restarted');
  const { jti } = JSON.parse(Buffer.from((await installed()).split('.')[1], 'base64url').toString());
  const uses = cluster.machines.controlPlane
    .auditEvents()
    .filter(
      (event) => event.user.extra?.['authentication.kubernetes.io/credential-id']?.[0] === `JTI=${jti}`,
    );
  assert.ok(
    uses.some((event) => event.verb === 'create'),
    'no reservation was made with the new token',
  );
}

export async function nodeRestartsWithExpiredToken(stage: Stage) {
  const { cluster, network } = stage;
  const [steady, name] = cluster.nodeNames;
  const node = cluster.machines.nodes.get(name);
  const [witness, resident, abandoned] = await startPods(stage, 'before', [steady, name, name]);

  await node.powerOff();
  const file = node.onDisk(KUBECONFIG);
  const text = readFileSync(file, 'utf8');
  writeFileSync(file, text.replace(tokenIn(text), cluster.machines.controlPlane.expire(tokenIn(text))));
  await assert.rejects(
    run('kubectl', ['--kubeconfig', file, 'get', '--raw', '/api']),
    /logged in|Unauthorized/,
  );

  // No DEL can come from a node that is off, so only the operator can free this pod's addresses.
  await kubectl(['delete', 'pod', abandoned.metadata.name, '--force', '--grace-period=0']);
  await audit(network);

  node.powerOn();
  const [fresh] = await startPods(stage, 'after', [name]);
  await ping(network, witness, fresh);
  await eventually(async () => {
    const { status } = await get('pod', resident.metadata.name);
    assert.ok(status.containerStatuses[0].restartCount > 0, 'the resident pod has not restarted');
  });
  const [, revived] = await readyPods('app=before', 2);
  await ping(network, witness, revived);
  await rolledOut(cluster);
  await operatorReady();
  await audit(network);
}
