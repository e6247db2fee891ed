import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { ENVTEST_ARCHIVE, ENVTEST_VERSION } from '../harness/envtest.ts';
import { removeScratchDirs, scratchDir } from '../harness/paths.ts';
import { output } from '../harness/processes.ts';
import { findTool } from '../harness/tools.ts';

afterAll(removeScratchDirs);

function folderWith(files: Record<string, string>) {
  const folder = scratchDir();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
  }
  return folder;
}

/** A machine with an empty cache, and the envtest releases on loopback. */
async function machine({ hash = '' } = {}) {
  const tree = folderWith({ 'controller-tools/envtest/etcd': 'from envtest' });
  await output('tar', ['-czf', 'archive', 'controller-tools'], { cwd: tree });
  const archive = readFileSync(join(tree, 'archive'));
  const requests: string[] = [];
  const server = createServer(({ url, headers }, response) => {
    requests.push(url);
    const release = {
      hash: hash || createHash('sha512').update(archive).digest('hex'),
      selfLink: `http://${headers.host}/archive`,
    };
    const index = stringify({ releases: { [ENVTEST_VERSION]: { [ENVTEST_ARCHIVE]: release } } });
    response.end(url === '/archive' ? archive : index);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());

  const cache = scratchDir();
  const envtestIndex = `http://127.0.0.1:${server.address().port}/index`;
  const etcd = async (env = {}) => {
    const options = { env: { XDG_CACHE_HOME: cache, ...env }, envtestIndex, progress: () => {} };
    return readFileSync(await findTool('etcd', options), 'utf8');
  };
  return { etcd, requests, cached: () => readdirSync(join(cache, 'whereabouts-ts')) };
}

const withMicromamba = (script: string) => ({
  PATH: `${folderWith({ micromamba: `#!/bin/sh\n${script}` })}:/bin:/usr/bin`,
});
const INSTALLS =
  'while [ "$1" != -p ]; do shift; done; mkdir -p "$2/bin"; printf "from conda $3" > "$2/bin/etcd"';

test('KUBEBUILDER_ASSETS comes before the cache, and the cache before any download', async () => {
  const { etcd, requests } = await machine();
  expect(await etcd()).toBe('from envtest');
  expect(await etcd({ KUBEBUILDER_ASSETS: folderWith({ etcd: 'given' }) })).toBe('given');
  expect(await etcd(withMicromamba(INSTALLS))).toBe('from envtest');
  expect(requests).toEqual(['/index', '/archive']);
});

test('a pinned conda-forge package comes before the envtest archive', async () => {
  const { etcd, requests } = await machine();
  expect(await etcd(withMicromamba(INSTALLS))).toMatch(/^from conda etcd=\d+\.\d+\.\d+$/);
  expect(requests).toEqual([]);
});

test('an installation that fails halfway is dropped, and the envtest archive serves', async () => {
  const { etcd, cached } = await machine();
  expect(await etcd(withMicromamba(`${INSTALLS}; exit 1`))).toBe('from envtest');
  expect(cached()).toEqual([`envtest-${ENVTEST_VERSION}`]);
});

test('an archive without the published hash is refused, and nothing of it is kept', async () => {
  const { etcd, cached } = await machine({ hash: 'abc' });
  await expect(etcd()).rejects.toThrow(/set KUBEBUILDER_ASSETS.*but the published one is abc/s);
  expect(cached()).toEqual([]);
});
