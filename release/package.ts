// Adds what the npm package needs beyond the executables. npm drops symbolic links, and Node.js runs no TypeScript
// from node_modules.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const ROOT = join(import.meta.dirname, '..');
const CHART = join(ROOT, 'manifests/chart');

rmSync(join(CHART, 'packed'), { recursive: true, force: true });
for (const [link, target] of Object.entries({ definitions: 'crds', monitoring: 'monitoring' })) {
  cpSync(join(ROOT, 'manifests', target), join(CHART, 'packed', link), { recursive: true });
}

await build({
  entryPoints: [join(ROOT, 'release/image.ts')],
  outfile: join(ROOT, 'dist/image.mjs'),
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  // Otherwise each bundled module would take itself for the script that was run.
  define: { 'import.meta.main': 'false' },
  logLevel: 'error',
});
