// `npm run e2e`. The suite runs in namespaces of its own, so that its end takes the whole cluster with it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { build } from '../harness/build.ts';
import { ROOT, scratchDir } from '../harness/paths.ts';
import { buildRelease } from '../harness/releases.ts';
import { findCniPlugins, findTool, type Tool } from '../harness/tools.ts';
import { cgroupObstacle, removeCgroup } from './cluster/cgroups.ts';
import { NODE_NAMES, nodeCgroups } from './cluster/node.ts';
import { eventually, run } from './commands.ts';

const CLIENTS: Tool[] = ['kubectl', 'helm'];
const SERVERS: Tool[] = [
  'etcd',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kubelet',
  'coredns',
];
const DEBIAN = {
  containerd: 'containerd',
  runc: 'runc',
  buildah: 'buildah',
  busybox: 'busybox-static',
  ip: 'iproute2',
};
// A shell is process 1, because Node.js would not reap orphans.
const ISOLATE = [
  ...'unshare --net --mount --pid --mount-proc --kill-child sh -c'.split(' '),
  '"$@"; exit',
  'sh',
];

const command = new Command('npm run e2e --')
  .description('Install the image by the chart on a real two-node cluster, and run pods on it.')
  .option('--short', 'only the quick scenarios')
  .option('--only <pattern>', 'only the scenarios whose title matches')
  .option('--keep', 'leave the cluster up, until Ctrl-C')
  .option('--if-possible', 'say so and exit 0 where this machine cannot host a cluster')
  .addHelpText(
    'after',
    `
Environment:
  MULTUS_BIN         a folder with multus, multus-shim and multus-daemon: test secondary networks too
  E2E_KUBECONFIG     use this DISPOSABLE cluster; its pod network is replaced during the run
  E2E_IMAGE          with it: the image, as repository:tag (required)
  E2E_BUSYBOX_IMAGE  with it: the image of test pods (default busybox:1.37)
  E2E_INTERFACE      with it: the interface that the nodes share a segment on (default eth0)`,
  )
  .parse();
const options = command.opts();
const { E2E_KUBECONFIG, E2E_IMAGE, MULTUS_BIN } = process.env;
process.env.PATH += ':/usr/sbin:/sbin';

const succeeds = (program: string, ...args: string[]) =>
  run(program, args).then(
    () => true,
    () => false,
  );

async function obstacle() {
  if (process.getuid?.() !== 0) return 'it needs root';
  if (!(await succeeds(ISOLATE[0], ...ISOLATE.slice(1), 'true'))) return 'namespaces are not allowed here';
  return cgroupObstacle();
}

if (E2E_KUBECONFIG) {
  if (!/:[^:/]+$/.test(E2E_IMAGE ?? ''))
    command.error('set E2E_IMAGE to a repository:tag that the cluster can pull');
  process.env.E2E_KUBECONFIG = resolve(E2E_KUBECONFIG);
} else {
  const reason = await obstacle();
  if (reason) {
    console.error(`The end-to-end tests were NOT RUN: ${reason}. E2E_KUBECONFIG can name another cluster.`);
    process.exit(options.ifPossible ? 0 : 1);
  }
  for (const [program, debian] of Object.entries(DEBIAN)) {
    if (!(await succeeds('sh', '-c', `command -v ${program}`)))
      command.error(`${program} is missing: install ${debian}`);
  }
}
for (const name of MULTUS_BIN ? ['multus', 'multus-shim', 'multus-daemon'] : []) {
  if (!existsSync(join(MULTUS_BIN, name))) command.error(`MULTUS_BIN (${MULTUS_BIN}) holds no ${name}`);
}

const dir = scratchDir();
const bin = join(dir, 'bin');
mkdirSync(bin);
for (const tool of E2E_KUBECONFIG ? CLIENTS : [...CLIENTS, ...SERVERS]) {
  symlinkSync(resolve(await findTool(tool)), join(bin, tool));
}
if (!E2E_KUBECONFIG) await build();

const earlier = E2E_KUBECONFIG || options.short ? undefined : buildRelease('0.1');

const settings = JSON.stringify({ ...options, dir, earlier, pluginDir: await findCniPlugins() });
const [program, ...args] = [
  ...(E2E_KUBECONFIG ? [] : ISOLATE),
  process.execPath,
  'test/e2e/suite.ts',
  settings,
];
const suite = spawn(program, args, {
  cwd: ROOT,
  stdio: 'inherit',
  env: { ...process.env, PATH: `${bin}:${process.env.PATH}`, KUBECACHEDIR: join(dir, 'kube-cache') },
});
writeFileSync(join(dir, 'pid'), String(suite.pid));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => suite.kill('SIGKILL'));

const [exitCode] = await once(suite, 'exit');
if (!E2E_KUBECONFIG)
  await eventually(() => NODE_NAMES.flatMap((node) => nodeCgroups(dir, node)).forEach(removeCgroup));
process.exitCode = exitCode ?? 1;
