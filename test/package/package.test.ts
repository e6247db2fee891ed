import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import {
  callPlugin,
  findTool,
  installNode,
  type Namespace,
  networkConfig,
  output,
  ROOT,
  scratchDir,
  startControlPlane,
  type Tool,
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

/** The README's `helm install`, on a cluster that has none of our CRDs. Gives the node pods' service account. */
async function installChart(cwd: string, system: Namespace) {
  const tool = async (name: Tool, args: string) =>
    output(await findTool(name), args.split(' '), {
      cwd,
      env: { HOME: scratchDir(), KUBECONFIG: system.kubeconfig },
    });
  await tool(
    'helm',
    'install whereabouts manifests/chart -n kube-system --set layout=address,dashboard.enabled=true',
  );
  expect(await tool('helm', 'template manifests/chart --set prometheusRule.enabled=true')).toContain(
    'alert:',
  );
  expect(await tool('kubectl', 'kustomize manifests')).toContain('kind: DaemonSet');

  const installed = await system.list('customresourcedefinitions');
  expect(installed.map(({ spec }) => spec.names.plural)).toEqual(
    expect.arrayContaining(['addresspools', 'ippools', 'overlappingrangeipreservations']),
  );
  expect(await system.list('deployments')).toHaveLength(1);
  const [daemonSet] = await system.list('daemonsets');
  const name = daemonSet.spec.template.spec.serviceAccountName;
  return { name, token: await system.createToken(name) };
}

/** The README's `npm run image`. A stand-in for Docker keeps what it is given: the end-to-end tests run a real image. */
async function buildsImage(cwd: string) {
  const [tools, kept] = [scratchDir(), scratchDir()];
  const docker = `#!/bin/sh\n[ "$1" = build ] || exit 0\nfor context; do :; done\ncp -a "$3" "$context/rootfs" ${kept} && echo "$@" >${kept}/args\n`;
  writeFileSync(join(tools, 'docker'), docker, { mode: 0o755 });
  const args = ['run', 'image', '--', '--tag', 'example.test/w:1'];
  await output('npm', args, { cwd, env: { ...env, PATH: `${tools}:${env.PATH}` } });
  expect(readFileSync(join(kept, 'args'), 'utf8')).toContain(
    '--tag example.test/w:1 --build-arg FILES=prebuilt',
  );
  for (const name of Object.keys(manifest.bin)) {
    expect(await output(join(kept, 'rootfs', name), ['--version'], { env: {} }), name).toContain(
      manifest.version,
    );
  }
}

test.each(Object.entries(SOURCES))(
  'the executables, the chart and the image work when installed from %s',
  async (_, source) => {
    const project = scratchDir();
    writeFileSync(join(project, 'package.json'), '{ "private": true }');
    await output('npm', ['install', await source()], { cwd: project, env });
    const bin = (name: string) => join(project, 'node_modules/.bin', name);

    for (const name of Object.keys(manifest.bin)) {
      expect(await output(bin(name), ['--version'], { env: {} }), name).toContain(manifest.version);
      expect(await output(bin(name), ['--help'], { env: {} }), name).toMatch(/usage/i);
    }

    await using plane = await startControlPlane({ crds: [] });
    const ns = await plane.cluster.createNamespace('kube-system');
    const account = await installChart(join(project, 'node_modules', manifest.name), ns);
    await buildsImage(join(project, 'node_modules', manifest.name));

    await using node = await installNode(ns, {
      account,
      installer: bin('install-cni'),
      env: { CNI_BIN_SRC: bin('whereabouts') },
    });
    const range = '10.0.0.0/24';
    const direct = await callPlugin(bin('whereabouts'), {
      pod: await ns.createPod('direct'),
      config: networkConfig({ range, kubernetes: { kubeconfig: node.kubeconfig } }),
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
