// Multus's part, for runs without its binaries: each new pod gets net1 from a real macvlan call, and a network status.
import type { Cluster } from './cluster/cluster.ts';
import { onHost, writeOnHosts } from './hosts.ts';
import { apply, kubectl, NAMESPACE } from './kubectl.ts';

const PLUGIN = 'second-interface';
const FILES = `/etc/cni/${PLUGIN}`;

const SCRIPT = `#!/bin/sh -e
cat >/dev/null
uid=$(echo "$CNI_ARGS" | tr ';' '\\n' | sed -n 's/^K8S_POD_UID=//p')
CNI_IFNAME=net1 /opt/cni/bin/macvlan <${FILES}.json >"${FILES}-$uid.json" || { cat "${FILES}-$uid.json"; exit 1; }
[ "$CNI_COMMAND" = ADD ] && echo '{"cniVersion": "1.0.0"}' || rm "${FILES}-$uid.json"
`;

export async function secondInterface(cluster: Cluster, definition) {
  await writeOnHosts(cluster, `/opt/cni/bin/${PLUGIN}`, SCRIPT, 755);
  const config = { ...JSON.parse(definition.spec.config), master: cluster.uplink };
  return {
    /** To stand first in the primary network's list. */
    plugin: { type: PLUGIN },

    /** Creates or changes the network, with these keys added to its `ipam`. */
    define(extra = {}) {
      const text = JSON.stringify({ ...config, ipam: { ...config.ipam, ...extra } });
      return Promise.all([
        apply({ ...definition, spec: { config: text } }),
        writeOnHosts(cluster, `${FILES}.json`, text),
      ]);
    },

    /** Copies the plugin's result into the pod's network status, and gives the address. */
    async report({ metadata, spec }) {
      const result = JSON.parse(await onHost(spec.nodeName, `cat ${FILES}-${metadata.uid}.json`));
      const ips = result.ips.map(({ address }) => address.split('/')[0]);
      const status = [{ name: `${NAMESPACE}/${definition.metadata.name}`, interface: 'net1', ips }];
      await kubectl([
        'annotate',
        'pod',
        metadata.name,
        `k8s.v1.cni.cncf.io/network-status=${JSON.stringify(status)}`,
      ]);
      return ips[0];
    },
  };
}
