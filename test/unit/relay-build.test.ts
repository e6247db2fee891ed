import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { removeScratchDirs, ROOT, scratchDir } from '../harness/paths.ts';
import { run } from '../harness/processes.ts';

/** npm installs scriptc's helpers for this machine's architecture only. */
const OTHER_ARCH = process.arch === 'arm64' ? 'x64' : 'arm64';

test.each([
  { lacking: 'a C linker', arch: process.arch, reason: 'no C linker' },
  {
    lacking: "scriptc's helpers",
    arch: OTHER_ARCH,
    reason: `npm did not install @scriptc/llvm-linux-${OTHER_ARCH}-gnu`,
  },
])('without $lacking the build says so, and goes on without the relay', async ({ arch, reason }) => {
  onTestFinished(removeScratchDirs);
  const empty = scratchDir();
  const relay = join(empty, 'relay');
  const script = `Object.defineProperty(process, 'arch', { value: '${arch}' });
    console.log(await (await import('./cni/relay/compile.mjs')).compileRelay(process.argv[1]))`;
  const args = ['--input-type=module', '-e', script, relay];
  expect(await run(process.execPath, args, { cwd: ROOT, env: { PATH: empty } })).toEqual({
    exitCode: 0,
    stdout: 'false\n',
    stderr: expect.stringMatching(`^Not building the relay: ${reason}.*\n$`),
  });
  expect(existsSync(relay)).toBe(false);
});
