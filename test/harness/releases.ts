// Earlier releases, built from this repository's history.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './paths.ts';

const COMMITS = { '0.1': '4045ca3' };

/** The folder with that release's source and its `dist`. It is built once, and needs a clone that is not shallow. */
export function buildRelease(version: keyof typeof COMMITS) {
  const home = join(ROOT, '.cache/releases');
  const root = join(home, version);
  if (existsSync(root)) return root;
  mkdirSync(home, { recursive: true });
  const draft = mkdtempSync(`${root}-`);
  try {
    const archive = execFileSync('git', ['archive', COMMITS[version]], { cwd: ROOT, maxBuffer: 2 ** 28 });
    execFileSync('tar', ['-x', '-C', draft], { input: archive });
    symlinkSync(join(ROOT, 'node_modules'), join(draft, 'node_modules'));
    execFileSync(process.execPath, ['build.mjs'], { cwd: draft, stdio: 'pipe' });
    if (!existsSync(root)) renameSync(draft, root);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return root;
}

/** Options for `installNode`, with which the node gets that release. */
export function nodeOfRelease(version: keyof typeof COMMITS) {
  const dist = join(buildRelease(version), 'dist');
  return { installer: join(dist, 'install-cni'), env: { CNI_BIN_SRC: join(dist, 'whereabouts') } };
}
