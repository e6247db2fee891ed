import { join } from 'node:path';
import { expect } from 'vitest';
import {
  callPlugin,
  dist,
  type Env,
  type Json,
  type Namespace,
  networkConfig,
  ROOT,
  run,
  scratchDir,
} from '../../harness/index.ts';
import { writeFileSync } from 'node:fs';

export const NETWORK_CRDS = join(ROOT, 'test/fixtures/crds');
export const RESERVATIONS = 'overlappingrangeipreservations';

/** With a home of its own, so that this machine's kubeconfig is never read. */
export const runCtl = (args: string[], { env = {} as Env, input = '', program = 'whereaboutsctl' } = {}) =>
  run(dist(program), args, { env: { HOME: scratchDir(), ...env }, input });

/** Runs a shell command on a terminal 80 columns wide. Stdout and stderr both arrive in `screen`. */
export async function onTerminal(command: string, env: Env = {}, input = '') {
  const { exitCode, stdout } = await run('script', ['-qec', `stty cols 80; ${command}`, '/dev/null'], {
    env: { HOME: scratchDir(), PATH: `${dist('')}:${process.env.PATH}`, ...env },
    input,
  });
  // A progress line is wiped before anything else is written.
  const lines = stdout.split('\r\n').map((line) => line.split('\r\u001b[K').at(-1));
  return { exitCode, screen: lines.join('\n') };
}

/** The tool, pointed at one namespace. */
export function ctlFor({ kubeconfig }: { kubeconfig: string }) {
  const text = (...args: string[]) => runCtl(args, { env: { KUBECONFIG: kubeconfig } });
  async function json(...args: string[]) {
    const { exitCode, stdout, stderr } = await text(...args, '-o', 'json');
    expect(stdout, stderr).not.toBe('');
    return { exitCode, ...JSON.parse(stdout) };
  }
  return { text, json };
}

export const networkStatus = (name: string, ips: string[]) => ({
  'k8s.v1.cni.cncf.io/network-status': JSON.stringify([{ name, interface: 'net1', ips }]),
});

/** Creates a pod that runs and says that it has these addresses. */
export const runningPod = (ns: Namespace, name: string, network: string, ips: string[]) =>
  ns.createPod(name, {
    node: 'node-1',
    annotations: networkStatus(network, ips),
    status: { phase: 'Running' },
  });

/** A NetworkAttachmentDefinition, and pods that get their addresses from the built plugin. */
export async function defineNetwork(ns: Namespace, name: string, ipam: Json) {
  const dir = scratchDir();
  const flatFile = join(dir, 'whereabouts.conf');
  writeFileSync(
    flatFile,
    JSON.stringify({ kubernetes: { kubeconfig: ns.kubeconfig }, state_dir: join(dir, 'state') }),
  );
  await ns.create('NetworkAttachmentDefinition', {
    metadata: { name },
    spec: { config: JSON.stringify(networkConfig(ipam, { name })) },
  });
  const config = networkConfig({ ...ipam, configuration_path: flatFile }, { name });
  const call = (command: string, pod: Json) =>
    callPlugin(dist('whereabouts'), { command, pod, config, env: { NODENAME: 'node-1' } });

  /** As kubelet and Multus do it: the pod, the ADD, the network status, and then it runs. */
  async function start(podName: string) {
    const pod = await ns.createPod(podName, { node: 'node-1' });
    const { exitCode, stdout, json } = await call('ADD', pod);
    expect(exitCode, stdout).toBe(0);
    const ips: string[] = json.ips.map(({ address }) => address.split('/')[0]);
    await ns.patch('pods', podName, { metadata: { annotations: networkStatus(`${ns.name}/${name}`, ips) } });
    await ns.setPodStatus(podName, { phase: 'Running' });
    return { pod, ips };
  }

  return {
    call,
    start,
    /** In turn, so that each gets the next address. */
    async startAll(...podNames: string[]) {
      for (const podName of podNames) await start(podName);
    },
  };
}

export const storePool = (ns: Namespace, name: string, range: string, allocations: Json) =>
  ns.create('ippools', { metadata: { name }, spec: { range, allocations } });

/** The owner of each entry of a pool, by offset. */
export async function ownersIn(ns: Namespace, pool: string) {
  const { spec } = await ns.get('ippools', pool);
  return Object.fromEntries(
    Object.entries<Json>(spec.allocations).map(([key, { podref }]) => [
      key,
      podref.replace(`${ns.name}/`, ''),
    ]),
  );
}

export const reservationsIn = async (ns: Namespace) =>
  (await ns.list(RESERVATIONS)).map(({ metadata }) => metadata.name);
