import assert from 'node:assert/strict';
import { list } from '../kubectl.ts';

/** On a busy machine, Multus gives up on its own read of the pod before it has called any plugin. */
const MULTUS_TIMEOUT = /error waiting for pod: .*deadline exceeded/;

/** kubelet retries a failed ADD, so a pod's being ready does not show that none failed. Its events do. */
export async function assertStartedAtFirstTry(pods) {
  const uids = pods.map((pod) => pod.metadata.uid);
  const failures = await list('events', '--field-selector', 'reason=FailedCreatePodSandBox');
  assert.deepEqual(
    failures
      .filter((event) => uids.includes(event.involvedObject.uid))
      .map((event) => event.message)
      .filter((message) => !MULTUS_TIMEOUT.test(message)),
    [],
  );
}
