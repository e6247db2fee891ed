import { once } from 'node:events';
import { existsSync, readlinkSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import type { Json } from '../harness/client.ts';
import type { InstalledNode } from '../harness/installed-node.ts';
import { scratchDir } from '../harness/paths.ts';
import { Daemon, output, run, type Env } from '../harness/processes.ts';
import { findCniPlugins, findTool } from '../harness/tools.ts';

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
const IS_ROOT = process.getuid?.() === 0;
const UNSHARE = [...(IS_ROOT ? [] : ['--user', '--map-root-user']), '--net', '--mount'];

const netnsOf = (holder: Daemon) => `/proc/${holder.pid}/ns/net`;

function entering(holder: Daemon, ...command: string[]) {
  const user = IS_ROOT ? [] : ['--user', '--preserve-credentials'];
  return [`--target=${holder.pid}`, ...user, '--net', '--mount', ...command];
}

/** Starts a process whose namespaces last as long as it does, so that there is nothing else to clean up. */
async function hold(command: string, args: string[], setUp = ':') {
  const holder = new Daemon(command, [...args, 'sh', '-ec', `${setUp}; echo held; exec sleep 2147483647`], {
    PATH,
  });
  await holder.until(() => holder.output.includes('held'));
  // Whatever runs next must not reach the machine's own network.
  if (readlinkSync(netnsOf(holder)) === readlinkSync('/proc/self/ns/net')) {
    throw new Error('unshare did not make a network namespace');
  }
  return holder;
}

/** A network segment that the nodes share: a bridge in a namespace of its own, with no way out. */
export class Segment {
  readonly #holder: Daemon;
  readonly #cnitool: string;
  readonly #plugins: string;
  readonly #sandboxes = new Map<string, Daemon>();

  private constructor(holder: Daemon, cnitool: string, plugins: string) {
    this.#holder = holder;
    this.#cnitool = cnitool;
    this.#plugins = plugins;
  }

  /** Fails, saying why, where namespaces are not allowed or the CNI tools cannot be had. */
  static async create(apiServer: string) {
    // cnitool keeps results in /var/lib/cni, and the machine's own is not ours to write in.
    const covered = existsSync('/var/lib/cni') ? '/var/lib/cni' : '/var/lib';
    const holder = await hold('unshare', UNSHARE, `mount -n -t tmpfs tmpfs ${covered}`).catch((error) => {
      throw new Error(`Network namespaces are not allowed here (${error.message.trim().split('\n').at(-1)})`);
    });
    const segment = new Segment(holder, await findTool('cnitool'), await findCniPlugins());
    await segment.#cni('add', { cniVersion: '1.0.0', name: 'lo', type: 'loopback' }, holder, {
      CNI_IFNAME: 'lo',
    });
    await segment.#forward(new URL(apiServer).port);
    return segment;
  }

  /** Makes the API server's loopback port answer in here too, for a plugin that runs without the agent. */
  async #forward(port: string) {
    const socket = join(scratchDir(), 'api.sock');
    const outer = createServer((client) =>
      pipeline(client, connect(Number(port), '127.0.0.1'), client, () => {}),
    );
    await once(outer.listen(socket).unref(), 'listening');
    const inner = `net.createServer((c) => stream.pipeline(c, net.connect(process.argv[1]), c, () => {}))
      .listen(${port}, '127.0.0.1', () => console.log('listening'))`;
    const forwarder = new Daemon('nsenter', entering(this.#holder, process.execPath, '-e', inner, socket), {
      PATH,
    });
    await forwarder.until(() => forwarder.output.includes('listening'));
  }

  #cni(verb: string, config: Json, sandbox: Daemon, env: Env) {
    const NETCONFPATH = scratchDir();
    writeFileSync(join(NETCONFPATH, 'network.conf'), JSON.stringify(config));
    const args = entering(this.#holder, this.#cnitool, verb, config.name, netnsOf(sandbox));
    return output('nsenter', args, { env: { PATH, NETCONFPATH, CNI_PATH: this.#plugins, ...env } });
  }

  /** Has cnitool add or delete a pod's interface, with the plugin that is installed on `node`. */
  async call(verb: 'add' | 'del', node: InstalledNode, pod: Json, config: Json) {
    const { namespace, name, uid } = pod.metadata;
    const sandbox =
      this.#sandboxes.get(name) ?? (await hold('nsenter', entering(this.#holder, 'unshare', '--net')));
    this.#sandboxes.set(name, sandbox);
    return this.#cni(verb, config, sandbox, {
      CNI_PATH: `${node.binDir}:${this.#plugins}`,
      CNI_IFNAME: 'net1',
      CNI_ARGS: `IgnoreUnknown=true;K8S_POD_NAMESPACE=${namespace};K8S_POD_NAME=${name};K8S_POD_UID=${uid}`,
    });
  }

  /** What a pod sees when it pings `address`. Fails if nothing answers. */
  async ping(podName: string, address: string) {
    const sandbox = this.#sandboxes.get(podName)!;
    const inPod = (...command: string[]) =>
      output('nsenter', entering(sandbox, ...command), { env: { PATH } });
    if ((await run('/bin/sh', ['-c', 'command -v ping'], { env: { PATH } })).exitCode === 0) {
      return (await inPod('ping', '-c', '1', '-W', '10', address)).split('\n')[1];
    }
    // Only a host that has the address can refuse a connection to it.
    const knock = `net.connect(9, '${address}').on('error', (error) => assert.equal(error.code, 'ECONNREFUSED'))`;
    await inPod(process.execPath, '-e', knock);
    return `${address} answered (over TCP, because this machine has no ping)`;
  }
}
