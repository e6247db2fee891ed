import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import {
  callPlugin,
  dist,
  freshNamespace,
  networkConfig,
  output,
  scratchDir,
  writeKubeconfig,
} from '../harness/index.ts';

const add = (binary: string, kubeconfig: string, env = {}) =>
  callPlugin(binary, {
    pod: 'web',
    config: networkConfig({ range: '10.0.0.0/24', kubernetes: { kubeconfig } }),
    env,
  });
const ADDED = { exitCode: 0, json: { ips: [{ address: '10.0.0.1/24' }] } };

test('under any name but those of the other programs, the executable is the plugin', async () => {
  const renamed = join(scratchDir(), 'constructor');
  symlinkSync(dist('install-cni'), renamed);
  expect(await add(renamed, (await freshNamespace()).kubeconfig)).toMatchObject(ADDED);
});

test("the Node.js settings of the plugin's caller do not reach it", async () => {
  const env = { NODE_OPTIONS: '--require=/missing.js --no-such-flag', NODE_PATH: '/missing' };
  expect(await add(dist('whereabouts'), (await freshNamespace()).kubeconfig, env)).toMatchObject(ADDED);
});

test.each(Object.keys(manifest.bin))(
  '%s answers --version and --help in an empty environment',
  async (name) => {
    expect(await output(dist(name), ['--version'], { env: {} })).toContain(manifest.version);
    expect(await output(dist(name), ['--help'], { env: {} })).toMatch(/usage/i);
  },
);

test('a client certificate is enough for the API server', async () => {
  const { access, name } = await freshNamespace();
  const user = {
    'client-certificate-data': btoa(access.clientCert),
    'client-key-data': btoa(access.clientKey),
  };
  expect(await add(dist('whereabouts'), writeKubeconfig(access, { namespace: name, user }))).toMatchObject(
    ADDED,
  );
});

test('the packed Kubernetes library is loaded for a credential plugin', async () => {
  const ns = await freshNamespace();
  const apiVersion = 'client.authentication.k8s.io/v1';
  const command = join(scratchDir(), 'credential');
  const credential = { apiVersion, kind: 'ExecCredential', status: { token: ns.access.token } };
  writeFileSync(command, `#!/bin/sh\necho '${JSON.stringify(credential)}'\n`, { mode: 0o755 });
  const kubeconfig = writeKubeconfig(ns.access, {
    namespace: ns.name,
    user: { exec: { apiVersion, command } },
  });
  expect(await add(dist('whereabouts'), kubeconfig)).toMatchObject(ADDED);
});
