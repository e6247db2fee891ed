import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { eventually } from './eventually.ts';

export type Env = Record<string, string | undefined>;
export type RunOptions = { env?: Env; input?: string | Buffer; cwd?: string; signal?: AbortSignal };

/** Runs a program to its end. Aborting `signal` kills it, and `exitCode` is then null. */
export async function run(
  command: string,
  args: string[] = [],
  { env, input, cwd, signal }: RunOptions = {},
) {
  const child = spawn(command, args, { env, cwd });
  signal?.addEventListener('abort', () => child.kill('SIGKILL'));
  let stdout = '';
  let stderr = '';
  child.stdout.setEncoding('utf8').on('data', (text) => (stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (stderr += text));
  // A program may end without reading its input.
  child.stdin.on('error', () => {}).end(input);
  const [exitCode] = await once(child, 'close');
  return { exitCode: exitCode as number | null, stdout, stderr };
}

/** The output of a program that has to succeed. */
export async function output(command: string, args: string[] = [], options: RunOptions = {}) {
  const { exitCode, stdout, stderr } = await run(command, args, options);
  if (exitCode !== 0)
    throw new Error(`${command} ${args.join(' ')} exited with ${exitCode}\n${stdout}${stderr}`);
  return stdout;
}

// Leaves a watcher on our end of stdin, which closes however we die; it then kills the process group.
const TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

const READY_LIMIT_MS = 150_000;

const running = new Set<Daemon>();

/** A long-running program that cannot outlive this process. */
export class Daemon {
  /** Stdout and stderr so far. */
  output = '';
  readonly pid: number;
  /** The exit code, or null after a fatal signal. */
  readonly exited: Promise<number | null>;
  readonly #command: string;
  readonly #child;

  constructor(command: string, args: string[] = [], env: Env = {}) {
    this.#command = command;
    this.#child = spawn('/bin/sh', ['-c', TETHER, 'sh', command, ...args], { env, detached: true });
    this.pid = this.#child.pid!;
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => (this.output += text));
    }
    running.add(this);
    this.exited = once(this.#child, 'close').then(([exitCode]) => {
      running.delete(this);
      return exitCode;
    });
  }

  get running() {
    return running.has(this);
  }

  /** The lines of output that are JSON objects. */
  get logs() {
    const whole = this.output.split('\n').slice(0, -1);
    return whole.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  }

  /** Waits for `ready`, and fails at once, with the program's last words, if it ends first. */
  async until(ready: () => boolean | Promise<boolean>) {
    const failure = (what: string, cause?: unknown) =>
      new Error(`${this.#command} ${what}:\n${this.output.slice(-4000)}`, { cause });
    await eventually(() => !this.running || ready(), { timeoutMs: READY_LIMIT_MS, intervalMs: 50 }).catch(
      (error) => {
        throw failure('did not become ready', error);
      },
    );
    if (!this.running) throw failure(`exited with ${await this.exited}`);
  }

  signal(signal: NodeJS.Signals) {
    this.#child.kill(signal);
  }

  stop(signal: NodeJS.Signals = 'SIGTERM') {
    this.signal(signal);
    return this.exited;
  }
}

export async function killDaemons() {
  await Promise.all([...running].map((daemon) => daemon.stop('SIGKILL')));
}

/** A loopback port that is free now. It lies below the kernel's ephemeral ports, so no client will take it. */
export async function freePort(): Promise<number> {
  for (;;) {
    const server = createServer().listen(12_000 + Math.floor(Math.random() * 20_000), '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') continue;
      throw error;
    }
    const { port } = server.address() as AddressInfo;
    await once(server.close(), 'close');
    return port;
  }
}

/** A field of a process's status, such as VmRSS or VmHWM. */
export function memoryMiB(pid: number, field: string) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(status)![1]) / 1024;
}
