// Warnings about what stands around the ipam block, which the plugin does not read or cannot judge.
import { quote } from '../../lib/cni/error.ts';
import { pluginsOf } from '../../lib/config/definition.ts';
import { describe, type Fields, tryText } from '../../lib/config/field.ts';
import { bare, nearest, PERSISTENT_IPS } from '../../lib/config/keys.ts';
import { allocates, type Network } from '../../lib/config/network.ts';

/** KubeVirt's claim controller reads the key at the top of the config, and nowhere else. */
export function onPersistentIps(top: Fields): string[] {
  return [...new Set([top, ...pluginsOf(top)])].flatMap((fields) =>
    fields.entries().flatMap(([key, field]) => {
      if (!nearest(bare(key), [PERSISTENT_IPS])) return [];
      if (key !== PERSISTENT_IPS.toLowerCase())
        return `unknown key ${quote(field.path)} is ignored: did you mean "${PERSISTENT_IPS}"?`;
      if (typeof field.value !== 'boolean')
        return `${describe(field)} is not a boolean (expected true or false, without quotes)`;
      return fields === top || top.get(key)
        ? []
        : `${describe(field)} is ignored: it belongs at the top of the config, beside "name"`;
    }),
  );
}

/** For a config that the runtime itself reads. From 1.1.0 on, it asks the plugin for its STATUS. */
export function onPrimaryNetwork(top: Fields, network: Network): string[] {
  const versions = [tryText(top.get('cniVersion')), top.get('cniVersions')?.value].flat();
  if (!network.failsStatusWhenFull || !allocates(network) || !versions.includes('1.1.0')) return [];
  return [
    'if this is the primary network, containerd marks every node not ready once the range is full, because STATUS then fails at cniVersion 1.1.0 (add "fail_status_when_full": false to the ipam block)',
  ];
}
