import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ROOT } from './paths.ts';

/** Brings dist/ up to date, showing the build's own progress. */
export async function build() {
  const [exitCode] = await once(
    spawn(process.execPath, ['build.mjs'], { cwd: ROOT, stdio: 'inherit' }),
    'close',
  );
  if (exitCode !== 0) throw new Error('the build failed');
}
