import { accessSync, constants, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { scratchDir } from './paths.ts';

/** Another implementation's plugin, to share pools with ours. */
export type Peer = { name: string; path: string };

/** Reads a comma-separated list of `name=path` or bare paths. */
export function readPeers(list = process.env.PEERS ?? ''): Peer[] {
  const items = list.split(',').flatMap((item) => item.trim() || []);
  return items.map((item) => {
    const [, name, path] = /^(?:([^=/]+)=)?(.*)$/s.exec(item)!;
    try {
      accessSync(path, constants.X_OK);
    } catch (cause) {
      const expected = 'expected a comma-separated list of name=path or paths';
      throw new Error(`PEERS names "${path}", which is not an executable (${expected})`, { cause });
    }
    return { name: name ?? path, path: resolve(path) };
  });
}

/** The `ipam` keys that lead any implementation to a kubeconfig. Upstream's plugin will not run without a flat file. */
export function peerKeys(kubeconfig: string) {
  const flatFile = join(scratchDir(), 'whereabouts.conf');
  writeFileSync(flatFile, JSON.stringify({ kubernetes: { kubeconfig }, log_level: 'error' }));
  return { configuration_path: flatFile };
}
