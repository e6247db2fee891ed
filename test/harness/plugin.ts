import { createHash } from 'node:crypto';
import { dirname } from 'node:path';
import type { Json } from './client.ts';
import { run, type Env } from './processes.ts';

export type PodName = { namespace: string; name: string; uid?: string };

export type PluginCall = {
  /** ADD unless given. */
  command?: string;
  /** An object, or text to send as it is. */
  config?: Json;
  /** Unless given, derived from the pod, so that its ADD and DEL agree. */
  containerId?: string;
  ifName?: string;
  /** A pod object from the API, its parts, or "namespace/name". */
  pod?: { metadata: PodName } | PodName | string;
  /** More CNI_ARGS. */
  args?: Record<string, string> | string;
  /** Laid over the CNI variables; undefined removes one. */
  env?: Env;
  /** Kills the plugin when aborted. */
  signal?: AbortSignal;
};

/** A network config around the keys of an `ipam` object. */
export function networkConfig(ipam: Json, outer: Json = {}) {
  return {
    cniVersion: '1.0.0',
    name: 'test',
    type: 'macvlan',
    ...outer,
    ipam: { type: 'whereabouts', ...ipam },
  };
}

/** A container ID of the usual 64 digits, the same for the same seed. */
export const containerIdOf = (seed: string) => createHash('sha256').update(seed).digest('hex');

function podName(pod: PluginCall['pod']): PodName | undefined {
  if (typeof pod !== 'string') return pod && 'metadata' in pod ? pod.metadata : pod;
  const [name, namespace = 'default'] = pod.split('/').reverse();
  return { namespace, name };
}

function parsed(stdout: string): Json {
  try {
    return JSON.parse(stdout);
  } catch {
    return undefined;
  }
}

/** Calls a CNI plugin as Multus does, with no other environment. `json` is stdout, if that is one document. */
export async function callPlugin(binary: string, call: PluginCall = {}) {
  const { command = 'ADD', config, ifName = 'net1', args = {}, env, signal } = call;
  const pod = podName(call.pod);
  const containerId = call.containerId ?? containerIdOf(`${pod?.namespace}/${pod?.name}/${pod?.uid}`);
  const podArgs = pod && {
    IgnoreUnknown: 'true',
    K8S_POD_NAMESPACE: pod.namespace,
    K8S_POD_NAME: pod.name,
    K8S_POD_INFRA_CONTAINER_ID: containerId,
    ...(pod.uid && { K8S_POD_UID: pod.uid }),
  };
  const pairs = (values = {}) => Object.entries(values).map((pair) => pair.join('='));
  const attachment = {
    CNI_CONTAINERID: containerId,
    CNI_NETNS: `/var/run/netns/${containerId}`,
    CNI_IFNAME: ifName,
    CNI_ARGS: [...pairs(podArgs), ...(typeof args === 'string' ? [args] : pairs(args))].join(';'),
  };
  const result = await run(binary, [], {
    env: {
      CNI_COMMAND: command,
      CNI_PATH: dirname(binary),
      ...(!['VERSION', 'STATUS', 'GC'].includes(command) && attachment),
      ...env,
    },
    input: typeof config === 'string' ? config : JSON.stringify(config),
    signal,
  });
  return { ...result, json: parsed(result.stdout) };
}
