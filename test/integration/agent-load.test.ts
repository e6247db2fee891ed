import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { callFrame, decodeFrame, encodeFrame, replyOf } from '../../lib/cni/frame.ts';
import {
  containerIdOf,
  freshNamespace,
  installNode,
  memoryMiB,
  Namespace,
  networkConfig,
  startProxy,
} from '../harness/index.ts';

const config = networkConfig({ range: '10.20.0.0/16', enable_overlapping_ranges: false });

/** What a relay does, without a process for each call. */
async function add(socketPath: string, index: number) {
  const env = { CNI_COMMAND: 'ADD', CNI_IFNAME: 'net1', CNI_NETNS: '/none', CNI_PATH: '/none' };
  const call = { env: { ...env, CNI_CONTAINERID: containerIdOf(`${index}`) }, stdin: JSON.stringify(config) };
  const socket = connect(socketPath);
  socket.write(encodeFrame(callFrame(call)));
  const { stdout } = replyOf(decodeFrame(await buffer(socket)).frame);
  return JSON.parse(stdout).ips?.[0].address ?? expect.fail(stdout);
}

test.concurrent('a burst of 2,000 calls is served in little memory', async () => {
  await using node = await installNode(await freshNamespace());
  const addresses = await Promise.all(Array.from({ length: 2000 }, (_, index) => add(node.socket, index)));
  expect(new Set(addresses).size).toBe(2000);
  expect(memoryMiB(node.daemon.pid, 'VmHWM')).toBeLessThan(150);
});

test.concurrent('an idle agent asks the API server nothing', async () => {
  const ns = await freshNamespace();
  await using proxy = await startProxy(ns.access);
  await using node = await installNode(new Namespace(proxy.access, ns.name));
  expect(proxy.counts.requests).toBe(0);
  await add(node.socket, 0);
  const { requests } = proxy.counts;
  // Past the slowest of its timers, which reads the token again.
  await sleep(5500);
  expect([requests > 0, proxy.counts.requests]).toEqual([true, requests]);
});

test('an agent reads a pool again after a rest, in which etcd may have been restored', async () => {
  const ns = await freshNamespace();
  await using proxy = await startProxy(ns.access);
  await using node = await installNode(proxy.through(ns));
  await add(node.socket, 0);
  await sleep(600);
  const methods: string[] = [];
  proxy.hook = ({ method, resource, name }) => void (resource === 'ippools' && name && methods.push(method));
  await add(node.socket, 1);
  expect(methods).toEqual(['GET', 'PATCH']);
});
