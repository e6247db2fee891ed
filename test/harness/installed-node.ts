import {
  mkdirSync,
  mkdtempSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { uniqueName, type Namespace } from './cluster.ts';
import { dist, scratchDir } from './paths.ts';
import { callPlugin, type PluginCall } from './plugin.ts';
import { Daemon, type Env } from './processes.ts';

type AccountFiles = { token: string; 'ca.crt': string; namespace: string };

/** A service-account folder as kubelet keeps it: links through `..data`, which one rename swaps. */
export class AccountFolder {
  readonly path: string;
  files: AccountFiles;

  constructor(path: string, files: AccountFiles) {
    this.path = path;
    this.files = files;
    mkdirSync(path, { recursive: true });
    symlinkSync(this.#writeGeneration(), join(path, '..data'));
    for (const name of Object.keys(files)) symlinkSync(join('..data', name), join(path, name));
  }

  #writeGeneration() {
    const folder = mkdtempSync(join(this.path, '..generation.'));
    for (const [name, text] of Object.entries(this.files)) writeFileSync(join(folder, name), text);
    return basename(folder);
  }

  update(changes: Partial<AccountFiles>) {
    this.files = { ...this.files, ...changes };
    const previous = readlinkSync(join(this.path, '..data'));
    symlinkSync(this.#writeGeneration(), join(this.path, '..data_tmp'));
    renameSync(join(this.path, '..data_tmp'), join(this.path, '..data'));
    rmSync(join(this.path, previous), { recursive: true });
  }
}

export type NodeOptions = {
  name?: string;
  /** An existing service account to run as. Without one the node is an administrator. */
  account?: { name: string; token: string };
  /** False installs the single-file plugin alone. */
  agent?: boolean;
  /** Laid over the installer's variables; undefined removes one. */
  env?: Env;
  installer?: string;
};

/** A node's CNI folders, and the installer that fills them and runs the agent. */
export class InstalledNode {
  readonly name: string;
  readonly dir = scratchDir();
  readonly binDir = join(this.dir, 'bin');
  readonly confDir = join(this.dir, 'net.d');
  /** What a runtime calls: the relay, where there is an agent. */
  readonly binary = join(this.binDir, 'whereabouts');
  readonly directBinary = join(this.binDir, 'whereabouts-direct');
  readonly kubeconfig = join(this.confDir, 'whereabouts.d/whereabouts.kubeconfig');
  readonly flatFile = join(this.confDir, 'whereabouts.d/whereabouts.conf');
  readonly socket = join(this.confDir, 'whereabouts.d/agent.sock');
  readonly accountFolder: AccountFolder;
  readonly env: Env;
  /** The installer as last started. */
  daemon!: Daemon;
  readonly #options: NodeOptions;

  /** Lays out the folders; `start` runs the installer. */
  constructor(namespace: Namespace, options: NodeOptions = {}) {
    this.#options = options;
    this.name = options.name ?? uniqueName('node');
    for (const folder of [this.binDir, this.confDir]) mkdirSync(folder);
    const { server, ca, token } = namespace.access;
    this.accountFolder = new AccountFolder(join(this.dir, 'account'), {
      token: options.account?.token ?? token,
      'ca.crt': ca,
      namespace: namespace.name,
    });
    this.env = {
      CNI_BIN_DIR: this.binDir,
      CNI_CONF_DIR: this.confDir,
      CNI_BIN_SRC: dist('whereabouts'),
      SERVICE_ACCOUNT_PATH: this.accountFolder.path,
      KUBERNETES_SERVICE_HOST: new URL(server).hostname,
      KUBERNETES_SERVICE_PORT: new URL(server).port,
      WHEREABOUTS_NAMESPACE: namespace.name,
      WHEREABOUTS_AGENT: options.agent === false ? 'false' : undefined,
      NODENAME: this.name,
      ...options.env,
    };
  }

  /** The installer's log lines since its last start, parsed. */
  get logs() {
    return this.daemon.logs;
  }

  async start(env: Env = {}) {
    this.daemon = new Daemon(this.#options.installer ?? dist('install-cni'), [], { ...this.env, ...env });
    await this.daemon.until(() => this.logs.some((line) => line.msg === 'ready'));
  }

  call(call: PluginCall) {
    return callPlugin(this.binary, call);
  }

  /** Sends SIGTERM and gives the exit code. The installed files stay. */
  stop() {
    return this.daemon.stop();
  }

  async killAgent() {
    await this.daemon.stop('SIGKILL');
  }

  async restart(env: Env = {}) {
    await this.stop();
    await this.start(env);
  }

  rotateToken(token: string) {
    this.accountFolder.update({ token });
  }

  async [Symbol.asyncDispose]() {
    await this.daemon?.stop('SIGKILL');
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** Runs the built installer for a new node whose records live in `namespace`, until it is ready. */
export async function installNode(namespace: Namespace, options: NodeOptions = {}) {
  const node = new InstalledNode(namespace, options);
  await node.start();
  return node;
}
