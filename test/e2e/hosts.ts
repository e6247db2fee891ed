// The nodes' files are reached through a pod on each, which works on any cluster.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import type { Cluster } from './cluster/cluster.ts';
import { eventually } from './commands.ts';
import { apply, kubectl, list, readyPods } from './kubectl.ts';

export const CONF_DIR = '/etc/cni/net.d';

/** A privileged DaemonSet on the host's network. `mounts` maps container paths to host paths. */
export function hostDaemonSet(cluster: Cluster, name: string, mounts: object, container = {}, pod = {}) {
  const volumes = Object.entries(mounts).map(([mountPath, path], i) => ({ name: `v${i}`, mountPath, path }));
  const spec = {
    hostNetwork: true,
    tolerations: [{ operator: 'Exists' }],
    terminationGracePeriodSeconds: 1,
    volumes: volumes.map(({ name, path }) => ({ name, hostPath: { path, type: 'DirectoryOrCreate' } })),
    containers: [
      {
        name,
        image: cluster.busyboxImage,
        command: ['sleep', '2147483647'],
        securityContext: { privileged: true },
        volumeMounts: volumes.map(({ name, mountPath }) => ({
          name,
          mountPath,
          mountPropagation: 'HostToContainer',
        })),
        ...container,
      },
    ],
    ...pod,
  };
  const labels = { app: name };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export async function openHosts(cluster: Cluster) {
  await apply(hostDaemonSet(cluster, 'host', { '/etc/cni': '/etc/cni', '/opt/cni': '/opt/cni' }));
  await readyPods('app=host', cluster.nodeNames.length);
}

/** Runs a script where the node's /etc/cni and /opt/cni are mounted. Tried again while its kubelet is away. */
export const onHost = (node: string, script: string, input?: string | Buffer) =>
  eventually(async () => {
    const [pod] = await list('pods', '-l', 'app=host', '--field-selector', `spec.nodeName=${node}`);
    return kubectl(['exec', ...(input ? ['-i'] : []), pod.metadata.name, '--', 'sh', '-ec', script], input);
  }, 60_000);

export const onHosts = (cluster: Cluster, script: string, input?: string | Buffer) =>
  Promise.all(cluster.nodeNames.map((node) => onHost(node, script, input)));

export const writeOnHosts = (cluster: Cluster, path: string, content: string | Buffer, mode = 600) =>
  onHosts(cluster, `cat >${path}.new; chmod ${mode} ${path}.new; mv ${path}.new ${path}`, content);

export const installOnHosts = (cluster: Cluster, binary: string) =>
  writeOnHosts(cluster, `/opt/cni/bin/${basename(binary)}`, readFileSync(binary), 755);
