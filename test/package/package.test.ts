import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import {
  callPlugin,
  freshNamespace,
  installNode,
  networkConfig,
  output,
  ROOT,
  scratchDir,
} from '../harness/index.ts';

// A user's shell: neither our node_modules on PATH nor the settings of the npm that runs this test.
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(package|lifecycle|config_local)|NODE_ENV)/.test(name),
    ),
  ),
  PATH: process.env
    .PATH!.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

const SOURCES = {
  async 'the tarball of npm pack'() {
    const folder = scratchDir();
    await output('npm', ['pack', '--pack-destination', folder], { cwd: ROOT, env });
    return join(folder, readdirSync(folder)[0]);
  },
  'the last commit, by its git URL': async () =>
    `git+file://${ROOT}#${(await output('git', ['rev-parse', 'HEAD'], { cwd: ROOT })).trim()}`,
};

test.each(Object.entries(SOURCES))(
  'the executables do the main job when installed from %s',
  async (_, source) => {
    const project = scratchDir();
    writeFileSync(join(project, 'package.json'), '{ "private": true }');
    await output('npm', ['install', await source()], { cwd: project, env });
    const bin = (name: string) => join(project, 'node_modules/.bin', name);

    for (const name of Object.keys(manifest.bin)) {
      expect(await output(bin(name), ['--version'], { env: {} }), name).toContain(manifest.version);
      expect(await output(bin(name), ['--help'], { env: {} }), name).toMatch(/usage/i);
    }

    const ns = await freshNamespace();
    const node = await installNode(ns, {
      installer: bin('install-cni'),
      env: { CNI_BIN_SRC: bin('whereabouts') },
    });
    const range = '10.0.0.0/24';
    const direct = await callPlugin(bin('whereabouts'), {
      pod: await ns.createPod('direct'),
      config: networkConfig({ range, kubernetes: { kubeconfig: ns.kubeconfig } }),
    });
    // Without the single file to fall back on, only the relay and the agent can answer.
    rmSync(node.directBinary);
    const relayed = await node.call({ pod: await ns.createPod('relayed'), config: networkConfig({ range }) });
    expect([direct.json, relayed.json]).toMatchObject([
      { ips: [{ address: '10.0.0.1/24' }] },
      { ips: [{ address: '10.0.0.2/24' }] },
    ]);
  },
);
