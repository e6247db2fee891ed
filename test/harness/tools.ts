import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { ENVTEST_INDEX, ENVTEST_VERSION, unpackEnvtest } from './envtest.ts';
import { output, type Env } from './processes.ts';

const KUBERNETES = '1.34.3';
/** Each tool's pinned conda-forge package, and its folder in there. */
const PACKAGES = {
  etcd: ['etcd=3.4.16', 'bin'],
  etcdctl: ['etcd=3.4.16', 'bin'],
  'kube-apiserver': [`kubernetes-server=${KUBERNETES}`, 'bin'],
  'kube-controller-manager': [`kubernetes-server=${KUBERNETES}`, 'bin'],
  'kube-scheduler': [`kubernetes-server=${KUBERNETES}`, 'bin'],
  kubelet: [`kubernetes-server=${KUBERNETES}`, 'bin'],
  kubectl: [`kubernetes-client=${KUBERNETES}`, 'bin'],
  helm: ['kubernetes-helm=4.2.0', 'bin'],
  cnitool: ['cni=1.0.1', 'bin'],
  coredns: ['coredns=1.8.4', 'bin'],
  bridge: ['cni-plugins=1.3.0', 'lib/cni'],
};
const IN_ENVTEST = ['etcd', 'kube-apiserver', 'kubectl'];

export type Tool = keyof typeof PACKAGES;
type Options = { env?: Env; envtestIndex?: string; progress?: (text: string) => void };

function lookUp(name: string, path = '') {
  return path
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => join(folder, name))
    .find(existsSync);
}

/** Makes `folder` appear whole or not at all, whoever else is making it too. */
export async function fill(folder: string, install: (draft: string) => Promise<unknown>) {
  mkdirSync(dirname(folder), { recursive: true });
  const parent = mkdtempSync(`${folder}.tmp-`);
  const discard = () => rmSync(parent, { recursive: true, force: true });
  process.once('exit', discard);
  try {
    await install(join(parent, 'draft'));
    if (!existsSync(folder)) renameSync(join(parent, 'draft'), folder);
  } finally {
    process.off('exit', discard);
    discard();
  }
}

async function installPackage(
  micromamba: string,
  spec: string,
  prefix: string,
  { env, progress }: Required<Options>,
) {
  progress(`Installing ${spec} from conda-forge`);
  const started = Date.now();
  const ticker = setInterval(
    () => progress(`  ${spec}: ${Math.round((Date.now() - started) / 1000)} s`),
    5000,
  );
  const args = ['create', '--yes', '--quiet', '--override-channels', '-c', 'conda-forge', '-p', prefix, spec];
  await output(micromamba, args, { env }).finally(() => clearInterval(ticker));
}

/**
 * The path of a tool, from the first of: KUBEBUILDER_ASSETS, our cache, conda-forge through micromamba,
 * and the envtest archive (PATH, for a tool that envtest does not have).
 */
export async function findTool(name: Tool, options: Options = {}) {
  const { env = process.env, envtestIndex = ENVTEST_INDEX, progress = console.error } = options;
  const given = lookUp(name, env.KUBEBUILDER_ASSETS);
  if (given) return given;
  if (env.KUBEBUILDER_ASSETS && IN_ENVTEST.includes(name)) {
    progress(`KUBEBUILDER_ASSETS (${env.KUBEBUILDER_ASSETS}) has no ${name}; looking further`);
  }

  const [spec, folder] = PACKAGES[name];
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'whereabouts-ts');
  const prefix = join(cache, spec.replace('=', '-'));
  const envtest = join(cache, `envtest-${ENVTEST_VERSION}`);
  const cached = () => [join(prefix, folder, name), join(envtest, name)].find(existsSync);
  const failures: string[] = [];
  const failed = (error: Error) => void failures.push(error.message);

  if (!cached()) {
    const micromamba = lookUp('micromamba', env.PATH) ?? env.MAMBA_EXE;
    const settings = { env, envtestIndex, progress };
    if (micromamba)
      await fill(prefix, (draft) => installPackage(micromamba, spec, draft, settings)).catch(failed);
    else failures.push('micromamba is not on PATH');
  }
  if (!cached() && IN_ENVTEST.includes(name)) {
    await fill(envtest, (draft) => {
      mkdirSync(draft);
      return unpackEnvtest(draft, envtestIndex, progress);
    }).catch(failed);
  }
  // The "bridge" on PATH is iproute2's; CNI plugins have folders of their own.
  const elsewhere = name === 'bridge' ? (env.CNI_PATH ?? '/opt/cni/bin:/usr/lib/cni') : env.PATH;
  const found = cached() ?? (IN_ENVTEST.includes(name) ? undefined : lookUp(name, elsewhere));
  if (found) return found;
  throw new Error(
    `cannot find ${name}: install micromamba, or set KUBEBUILDER_ASSETS to a folder that holds it\n- ${failures.join('\n- ')}`,
  );
}

/** The folder of the reference CNI plugins: bridge, macvlan, host-local and the rest. */
export const findCniPlugins = async () => dirname(await findTool('bridge'));
