import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { removeScratchDirs, ROOT, scratchDir } from '../harness/paths.ts';
import { run } from '../harness/processes.ts';

test('without a C linker the build says so, and goes on without the relay', async () => {
  onTestFinished(removeScratchDirs);
  const empty = scratchDir();
  const relay = join(empty, 'relay');
  const script = `console.log(await (await import('./cni/relay/compile.mjs')).compileRelay(process.argv[1]))`;
  const args = ['--input-type=module', '-e', script, relay];
  expect(await run(process.execPath, args, { cwd: ROOT, env: { PATH: empty } })).toEqual({
    exitCode: 0,
    stdout: 'false\n',
    stderr: expect.stringMatching(/^Not building the relay: no C linker/),
  });
  expect(existsSync(relay)).toBe(false);
});
