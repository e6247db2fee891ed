// Lays out the image's file system from dist/: node release/rootfs.ts FOLDER
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import manifest from '../package.json' with { type: 'json' };

const ROOT = join(import.meta.dirname, '..');
const EXECUTABLES = ['whereabouts', 'whereabouts-relay'];
/** The terms of the libraries, where a Debian builder has them. */
const NOTICES = ['/usr/share/doc/libc6/copyright', '/usr/share/doc/libstdc++6/copyright'];

export function layOutRootfs(folder: string): void {
  const dist = join(ROOT, 'dist');
  const missing = EXECUTABLES.find((name) => !existsSync(join(dist, name)));
  if (missing) throw new Error(`dist/${missing} is missing: run "npm run build" on Linux, with a C compiler`);
  for (const name of EXECUTABLES) cpSync(join(dist, name), join(folder, name));
  // The other programs are links to the plugin.
  for (const name of Object.keys(manifest.bin)) {
    if (!EXECUTABLES.includes(name)) symlinkSync('whereabouts', join(folder, name));
  }
  const loaded = execFileSync('ldd', [join(dist, 'whereabouts')], { encoding: 'utf8' });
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
