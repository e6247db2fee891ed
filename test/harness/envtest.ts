import { createHash } from 'node:crypto';
import { parse } from 'yaml';
import { output } from './processes.ts';

export const ENVTEST_VERSION = 'v1.34.1';
export const ENVTEST_INDEX =
  'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';
export const ENVTEST_ARCHIVE = `envtest-${ENVTEST_VERSION}-${process.platform}-${process.arch.replace('x64', 'amd64')}.tar.gz`;

async function download(url: string, progress?: (text: string) => void) {
  const response = await fetch(url).catch((error) => {
    throw new Error(`cannot reach ${url}: ${error.cause?.message ?? error.message}`);
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  let reported = 0;
  for await (const chunk of response.body!) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes - reported < 10e6) continue;
    reported = bytes;
    progress?.(`  ${Math.round(bytes / 1e6)} MB`);
  }
  return Buffer.concat(chunks);
}

/** Unpacks etcd, kube-apiserver and kubectl into `folder`, if the archive has the hash that the index gives. */
export async function unpackEnvtest(folder: string, indexUrl: string, progress: (text: string) => void) {
  const release = parse(String(await download(indexUrl)))?.releases?.[ENVTEST_VERSION]?.[ENVTEST_ARCHIVE];
  if (!release) throw new Error(`${indexUrl} does not list ${ENVTEST_ARCHIVE}`);
  progress(`Downloading ${release.selfLink}`);
  const archive = await download(release.selfLink, progress);
  const hash = createHash('sha512').update(archive).digest('hex');
  if (hash !== release.hash) {
    throw new Error(`${ENVTEST_ARCHIVE} has SHA-512 ${hash}, but the published one is ${release.hash}`);
  }
  await output('tar', ['-xzf', '-', '-C', folder, '--strip-components=2'], { input: archive });
}
