// Lays out the image's file system from dist/: node release/rootfs.ts FOLDER
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import manifest from '../package.json' with { type: 'json' };

const ROOT = join(import.meta.dirname, '..');
const PLUGIN = 'whereabouts';
const RELAY = 'whereabouts-relay';
/** The terms of the libraries, where a Debian builder has them. */
const NOTICES = ['/usr/share/doc/libc6/copyright', '/usr/share/doc/libstdc++6/copyright'];

export function layOutRootfs(folder: string): void {
  const dist = join(ROOT, 'dist');
  if (!existsSync(join(dist, PLUGIN)))
    throw new Error(`dist/${PLUGIN} is missing: run "npm run build" on Linux`);
  cpSync(join(dist, PLUGIN), join(folder, PLUGIN));
  if (existsSync(join(dist, RELAY))) cpSync(join(dist, RELAY), join(folder, RELAY));
  else console.warn(`The image has no relay, so its nodes will run no agent. "npm run build" says why.`);
  // The other programs are links to the plugin.
  for (const name of Object.keys(manifest.bin)) {
    if (name !== PLUGIN && name !== RELAY) symlinkSync(PLUGIN, join(folder, name));
  }
  const loaded = execFileSync('ldd', [join(dist, PLUGIN)], { encoding: 'utf8' });
  const libraries = loaded.match(/\/\S+(?= \(0x)/g) ?? [];
  for (const path of [...libraries, ...NOTICES.filter(existsSync)]) {
    cpSync(realpathSync(path), join(folder, path));
  }
  cpSync(join(ROOT, 'LICENSE'), join(folder, 'LICENSE'));
}

if (import.meta.main) {
  const [folder] = process.argv.slice(2);
  if (!folder) throw new Error('usage: node release/rootfs.ts FOLDER');
  layOutRootfs(folder);
}
