import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

const WORKING = 'exit 0';
const WITHOUT_BUILDX = 'test "$1" = info';

/** Runs the script with nothing on its PATH but these stand-ins for the engines. */
function buildWith(engines: Record<string, string>, ...args: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'engines-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, body] of Object.entries(engines)) {
    writeFileSync(join(folder, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
  const script = join(import.meta.dirname, '../../release/image.ts');
  return spawnSync(process.execPath, [script, ...args], { env: { PATH: folder }, encoding: 'utf8' });
}

test('Docker builds the image if it has buildx, and otherwise the next engine does', () => {
  expect(buildWith({ docker: WORKING, podman: WORKING }).stdout).toContain('docker push');
  expect(buildWith({ docker: WITHOUT_BUILDX, podman: WORKING }).stdout).toContain('podman push');
});

test.each([[[]], [['--engine', 'docker']]])('with only a Docker that lacks buildx, %j says so', (args) => {
  expect(buildWith({ docker: WITHOUT_BUILDX }, ...args)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('buildx'),
  });
});

test('a build from source names its stage, which buildah would otherwise skip', () => {
  expect(buildWith({ buildah: 'echo "$@"' }).stdout).toContain('--build-arg FILES=source');
});
