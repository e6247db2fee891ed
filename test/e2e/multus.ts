import { join } from 'node:path';
import { readManifests } from '../harness/client.ts';
import type { Cluster } from './cluster/cluster.ts';
import { CONF_DIR, hostDaemonSet, installOnHosts, onHosts, writeOnHosts } from './hosts.ts';
import { kubeconfigText } from './kubeconfig.ts';
import { apply, get, kubectl, NAMESPACE, readyPods } from './kubectl.ts';
import { PRIMARY_CONFIG } from './networks.ts';

export const MULTUS_CONFIG = `${CONF_DIR}/00-multus.conf`;
export const MULTUS_ROLE = 'whereabouts-e2e-multus';

export async function prepareMultus(cluster: Cluster, binaries: string) {
  const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name: MULTUS_ROLE } };
  await apply(
    ...readManifests('test/fixtures/crds/network-attachment-definitions.yaml'),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'multus' } },
    {
      ...rbac,
      kind: 'ClusterRole',
      rules: [
        {
          apiGroups: ['', 'k8s.cni.cncf.io'],
          resources: ['pods', 'pods/status', 'events', 'network-attachment-definitions'],
          verbs: ['get', 'list', 'watch', 'create', 'update', 'patch'],
        },
      ],
    },
    {
      ...rbac,
      kind: 'ClusterRoleBinding',
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: MULTUS_ROLE },
      subjects: [{ kind: 'ServiceAccount', name: 'multus', namespace: NAMESPACE }],
    },
  );
  for (const name of ['multus', 'multus-shim', 'multus-daemon'])
    await installOnHosts(cluster, join(binaries, name));
}

export async function useThinMultus(cluster: Cluster) {
  const server = (await get('service', 'kubernetes', '--namespace', 'default')).spec.clusterIP;
  const ca = (await get('configmap', 'kube-root-ca.crt')).data['ca.crt'];
  const token = (await kubectl(['create', 'token', 'multus', '--duration', '2h'])).trim();
  const kubeconfig = '/etc/cni/multus.kubeconfig';
  await writeOnHosts(cluster, kubeconfig, kubeconfigText(server, ca, token));
  const config = {
    cniVersion: '1.0.0',
    name: 'multus',
    type: 'multus',
    clusterNetwork: PRIMARY_CONFIG,
    kubeconfig,
  };
  await writeOnHosts(cluster, MULTUS_CONFIG, JSON.stringify(config));
}

/** The daemon runs plugins inside its own cgroup, so they share the 50Mi that Multus's manifest gives it. */
export async function useMultusDaemon(cluster: Cluster) {
  const settings = '/etc/cni/multus-daemon.json';
  await writeOnHosts(
    cluster,
    settings,
    JSON.stringify({
      cniVersion: '1.0.0',
      chrootDir: '/hostroot',
      socketDir: '/host/run/multus/',
      multusConfigFile: 'auto',
      multusAutoconfigDir: CONF_DIR,
      cniConfigDir: CONF_DIR,
      logToStderr: true,
    }),
  );
  const shared = ['/etc/cni', '/opt/cni/bin', '/var/run/netns', '/var/lib/cni/multus'];
  const mounts = { '/hostroot': '/', '/host/run': '/run', ...Object.fromEntries(shared.map((p) => [p, p])) };
  const container = {
    command: ['/opt/cni/bin/multus-daemon', '-config', settings],
    env: [
      { name: 'MULTUS_NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
      // It looks up its user, and the image has no /etc/passwd.
      { name: 'USER', value: 'root' },
    ],
    resources: { limits: { memory: '50Mi' } },
  };
  await apply(
    hostDaemonSet(cluster, 'multus', mounts, container, { hostPID: true, serviceAccountName: 'multus' }),
  );
  await readyPods('app=multus', cluster.nodeNames.length);
  await onHosts(cluster, `grep multus-shim ${MULTUS_CONFIG}`);
}
