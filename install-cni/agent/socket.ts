import { chmodSync, closeSync, lstatSync, openSync, renameSync } from 'node:fs';
import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { decodeFrame, encodeFrame, Kind } from '../../lib/cni/frame.ts';
import { MAX_SOCKET_PATH_BYTES, SOCKET_FILE } from '../../lib/cni/node-files.ts';
import type { Logger } from '../../lib/log.ts';
import { messageOf } from '../../lib/unknown.ts';
import { temporaryName } from '../atomic-file.ts';

/** The kernel may lower it; a relay then waits in connect. */
const BACKLOG = 4096;
const RECLAIM_EVERY_MS = 1000;
const PING_TIMEOUT_MS = 5000;

/** Calls `use` with a path that fits in a socket address, however deep the directory is. */
async function withShortPath<T>(dir: string, name: string, use: (path: string) => Promise<T>): Promise<T> {
  if (Buffer.byteLength(join(dir, name)) <= MAX_SOCKET_PATH_BYTES) return use(join(dir, name));
  const fd = openSync(dir, 'r');
  try {
    return await use(`/proc/self/fd/${fd}/${name}`);
  } finally {
    closeSync(fd);
  }
}

type NoAnswer = 'silent' | 'absent';

/** Sends a ping with these fields to the installer in that directory, and gives the fields of its answer. */
export function ask(dir: string, fields: string[], timeoutMs: number): Promise<string[] | NoAnswer> {
  const exchange = (path: string) =>
    new Promise<string[] | NoAnswer>((resolve) => {
      const socket = connect(path).setTimeout(timeoutMs);
      const finish = (answer: string[] | NoAnswer): void => {
        resolve(answer);
        socket.destroy();
      };
      let received = Buffer.alloc(0);
      socket.on('data', (bytes: Buffer) => {
        received = Buffer.concat([received, bytes]);
        const decoded = decodeFrame(received);
        if (decoded.status === 'complete') finish(decoded.frame.fields);
        else if (decoded.status !== 'partial') finish(decoded.status === 'foreign' ? [] : 'silent');
      });
      socket.on('timeout', () => finish('silent'));
      // EAGAIN is a full backlog.
      socket.on('error', (error: NodeJS.ErrnoException) =>
        finish(error.code === 'EAGAIN' ? 'silent' : 'absent'),
      );
      socket.on('close', () => finish('absent'));
      socket.write(encodeFrame({ kind: Kind.ping, fields }));
    });
  return withShortPath(dir, SOCKET_FILE, exchange).catch(() => 'absent');
}

/** What the agent in that directory does with a ping. */
export async function ping(dir: string): Promise<'answers' | NoAnswer> {
  const answer = await ask(dir, [], PING_TIMEOUT_MS);
  return typeof answer === 'string' ? answer : 'answers';
}

export interface AgentSocket {
  /** False while a newer installer has the socket. */
  isOurs(): boolean;
  /** Stops accepting, and resolves when every connection has ended. */
  close(): Promise<void>;
}

/**
 * Listens on agent.sock. It is bound under another name and renamed into place, so there is no moment
 * without a socket, and an installer that stops can never unlink its successor's.
 */
export async function listen(
  dir: string,
  accept: (socket: Socket) => void,
  log: Logger,
): Promise<AgentSocket> {
  const path = join(dir, SOCKET_FILE);
  const servers: Server[] = [];
  let inode: bigint | undefined;

  async function bind(): Promise<void> {
    const name = temporaryName();
    const server = createServer(accept);
    await withShortPath(dir, name, (short) =>
      once(server.listen({ path: short, backlog: BACKLOG }), 'listening'),
    );
    server.on('error', (error) => log.error({ problem: messageOf(error) }, 'cannot accept a call'));
    try {
      chmodSync(join(dir, name), 0o600);
      const bound = lstatSync(join(dir, name), { bigint: true }).ino;
      renameSync(join(dir, name), path);
      inode = bound;
    } catch (error) {
      server.close();
      throw error;
    }
    servers.push(server);
  }

  function isOurs(): boolean {
    try {
      return lstatSync(path, { bigint: true }).ino === inode;
    } catch {
      return false;
    }
  }

  // The installer that took the socket may be the first to stop, as when an upgrade is rolled back.
  let failed = false;
  async function reclaim(): Promise<void> {
    if (isOurs() || (await ping(dir)) !== 'absent') return;
    await bind();
    failed = false;
    log.info({ path }, 'took the socket back');
  }

  await bind();
  let reclaiming: Promise<void> | undefined;
  const timer = setInterval(() => {
    reclaiming ??= reclaim()
      .catch((error: unknown) => {
        if (!failed) log.error({ path, problem: messageOf(error) }, 'cannot listen; will keep trying');
        failed = true;
      })
      .finally(() => (reclaiming = undefined));
  }, RECLAIM_EVERY_MS);

  return {
    isOurs,
    async close() {
      clearInterval(timer);
      await reclaiming;
      await Promise.all(servers.map((server) => once(server.close(), 'close')));
    },
  };
}
