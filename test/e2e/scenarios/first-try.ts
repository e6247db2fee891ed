import assert from 'node:assert/strict';
import { list } from '../kubectl.ts';

/** kubelet retries a failed ADD, so a pod's being ready does not show that none failed. Its events do. */
export async function assertStartedAtFirstTry(pods) {
  const uids = pods.map((pod) => pod.metadata.uid);
  const failures = await list('events', '--field-selector', 'reason=FailedCreatePodSandBox');
  assert.deepEqual(
    failures.filter((event) => uids.includes(event.involvedObject.uid)).map((event) => event.message),
    [],
  );
}
