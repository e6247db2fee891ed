import assert from 'node:assert/strict';
import { eventually, run } from './commands.ts';

/** Holds the release, its pools and every test pod. */
export const NAMESPACE = 'whereabouts-e2e';

export const kubectl = (args: string[], input?: string | Buffer) =>
  run('kubectl', ['--namespace', NAMESPACE, ...args], input);

export const get = async (...args: string[]) => JSON.parse(await kubectl(['get', ...args, '-o', 'json']));

export const list = async (...args: string[]) => (await get(...args)).items;

export const apply = (...items: object[]) =>
  kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

export const isReady = (pod) =>
  !pod.metadata.deletionTimestamp &&
  pod.status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

/** Waits until exactly `count` pods match, all of them ready, and returns them. */
export const readyPods = (selector: string, count: number) =>
  eventually(async () => {
    const pods = await list('pods', '-l', selector);
    const waiting = pods.filter((pod) => !isReady(pod)).map((pod) => pod.metadata.name);
    assert.deepEqual({ pods: pods.length, waiting }, { pods: count, waiting: [] }, selector);
    return pods;
  });

export async function printDiagnostics() {
  const show = async (...args: string[]) => console.error(await kubectl(args).catch(String));
  await show('get', 'pods,ippools,overlappingrangeipreservations');
  await show('get', 'events', '--field-selector', 'type=Warning,reason!=MissingClusterDNS');
  await show('logs', '-l', 'name=whereabouts', '--tail', '20', '--prefix');
  await show('logs', '-l', 'control-plane=controller-manager', '--tail', '20', '--prefix');
}
