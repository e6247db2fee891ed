import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');
export const CRDS = join(ROOT, 'manifests/crds');
/** Other projects' CRDs that the product works with. */
export const FOREIGN_CRDS = join(ROOT, 'test/fixtures/crds');
export const CLAIM_CRD = join(FOREIGN_CRDS, 'ipamclaims.yaml');

/** The path of a built executable. */
export const dist = (name: string) => join(ROOT, 'dist', name);

const made: string[] = [];

/** A new folder that goes when the test file or the process ends. */
export function scratchDir() {
  // A node's socket lies some 40 bytes further down, and a socket's whole path must fit in 108.
  const folder = mkdtempSync(join(tmpdir().length > 40 ? '/tmp' : tmpdir(), 'wa-'));
  made.push(folder);
  return folder;
}

export function removeScratchDirs() {
  for (const folder of made.splice(0)) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}

process.on('exit', removeScratchDirs);
