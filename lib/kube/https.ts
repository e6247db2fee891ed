import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { Access } from './credentials.ts';
import {
  bodyText,
  MAX_CONNECTIONS,
  TimeoutError,
  transportError,
  trustFor,
  USER_AGENT,
} from './networking.ts';
import type { HttpRequest, HttpResponse, Transport } from './transport.ts';
import { isSocks, tunnel } from './tunnel.ts';

/** For a request that has no `stallMs` of its own. */
const TUNNEL_STALL_MS = 15_000;

type RequestHead = Pick<HttpRequest, 'method' | 'path' | 'headers' | 'signal'> & {
  readonly stallMs?: number;
};

/** Starts a request. The caller ends it and handles its events. */
export function startRequest(
  access: Access,
  { method, path, headers, signal, stallMs }: RequestHead,
  agent: http.Agent,
): http.ClientRequest {
  const url = new URL(access.server);
  return (url.protocol === 'http:' ? http : https).request(url, {
    ...access.tls,
    ...trustFor(access.tls),
    agent,
    signal,
    timeout: stallMs,
    method,
    path: url.pathname.replace(/\/$/, '') + path,
    headers: { 'user-agent': USER_AGENT, ...access.headers, ...headers },
  });
}

/** A pool of connections to the server, through its proxy if it has one. */
export function agentFor({ server, proxyUrl }: Access, maxSockets = MAX_CONNECTIONS): http.Agent {
  const [url, proxy] = [new URL(server), proxyUrl && new URL(proxyUrl)];
  const plain = url.protocol === 'http:';
  const options = { keepAlive: true, maxSockets };
  // An HTTP proxy takes plain requests as they are, and few would open a tunnel for them.
  if (proxy && plain && !isSocks(proxy))
    return new http.Agent({ ...options, proxyEnv: { HTTP_PROXY: proxy.href } });
  const agent = new (plain ? http : https).Agent(options);
  if (!proxy) return agent;
  agent.createConnection = (request, done) => {
    const tls = request as Access['tls'];
    tunnel(proxy, { server: url, tls, stallMs: request.timeout ?? TUNNEL_STALL_MS })
      .then((socket) => (plain ? socket : connectTls({ ...tls, socket })))
      .then((socket) => done?.(null, socket), done as (error: unknown) => void);
    return undefined;
  };
  return agent;
}

/** Sends requests over connections that are kept open. */
export function httpsTransport(currentAccess: () => Promise<Access>): Transport {
  let pool: { route: string; agent: http.Agent } | undefined;
  let closed = 0;
  const open = new WeakSet<Socket>();
  const observe = (socket: Socket): void => {
    if (open.has(socket)) return;
    open.add(socket);
    // The agent stops using a socket at its end or error, which come before its close.
    const count = (): number => (closed += Number(open.delete(socket)));
    socket.once('end', count).once('error', count).once('close', count);
  };
  const send: Transport = async (request) => {
    const access = await currentAccess();
    const route = `${access.server} ${access.proxyUrl ?? ''}`;
    if (pool?.route !== route) pool = { route, agent: agentFor(access) };
    const { agent } = pool;
    try {
      return await exchange(startRequest(access, request, agent).once('socket', observe), request);
    } catch (error) {
      // When a server vanishes without a word, its idle connections are as dead as this one.
      if (error instanceof TimeoutError)
        Object.values(agent.freeSockets)
          .flat()
          .forEach((socket) => socket?.destroy());
      throw transportError(access, error);
    }
  };
  return Object.assign(send, { closedConnections: () => closed });
}

async function exchange(
  outgoing: http.ClientRequest,
  { body, timeoutMs, stallMs }: HttpRequest,
): Promise<HttpResponse> {
  const { promise, resolve, reject } = Promise.withResolvers<http.IncomingMessage>();
  const giveUp = (waitedMs: number): void => {
    reject(new TimeoutError(waitedMs));
    outgoing.destroy();
  };
  const deadline = setTimeout(giveUp, timeoutMs, timeoutMs);
  let silence: NodeJS.Timeout | undefined;
  const chunks: Buffer[] = [];
  outgoing.once('socket', () => (silence = setTimeout(giveUp, stallMs, stallMs)));
  outgoing.on('error', reject);
  outgoing.once('response', (incoming) => {
    silence?.refresh();
    incoming.on('data', (chunk: Buffer) => {
      silence?.refresh();
      chunks.push(chunk);
    });
    incoming.on('error', reject).once('end', () => resolve(incoming));
  });
  // Node.js frames a DELETE's body only when told its length.
  if (body !== undefined) outgoing.setHeader('content-length', Buffer.byteLength(body));
  outgoing.end(body);
  try {
    const { statusCode = 0, headers } = await promise;
    return {
      status: statusCode,
      body: bodyText(Buffer.concat(chunks), headers['content-encoding']),
      retryAfterMs: Number(headers['retry-after']) * 1000 || undefined,
    };
  } finally {
    clearTimeout(deadline);
    clearTimeout(silence);
  }
}
