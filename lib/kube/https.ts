import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import type { Access } from './credentials.ts';
import { GO_TRUST, MAX_CONNECTIONS, Silence, transportError, USER_AGENT } from './networking.ts';
import type { HttpRequest, HttpResponse, Transport } from './transport.ts';

/** Starts a request. The caller ends it and handles its events. */
export function startRequest(
  access: Access,
  { method, path, headers, signal }: Pick<HttpRequest, 'method' | 'path' | 'headers' | 'signal'>,
  agent: http.Agent,
): http.ClientRequest {
  const url = new URL(access.server);
  return (url.protocol === 'http:' ? http : https).request(url, {
    ...access.tls,
    ...GO_TRUST,
    agent,
    signal,
    method,
    path: url.pathname.replace(/\/$/, '') + path,
    headers: { 'user-agent': USER_AGENT, ...access.headers, ...headers },
  });
}

/** A pool of connections to the server, through its proxy if it has one. */
export function agentFor({ server, proxyUrl }: Access, maxSockets = MAX_CONNECTIONS): http.Agent {
  const proxyEnv = proxyUrl ? { HTTP_PROXY: proxyUrl, HTTPS_PROXY: proxyUrl } : undefined;
  const { Agent } = new URL(server).protocol === 'http:' ? http : https;
  return new Agent({ keepAlive: true, maxSockets, proxyEnv });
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
      if (error instanceof Silence)
        Object.values(agent.freeSockets)
          .flat()
          .forEach((socket) => socket?.destroy());
      throw transportError(access.server, error);
    }
  };
  return Object.assign(send, { closedConnections: () => closed });
}

function exchange(
  outgoing: http.ClientRequest,
  { body, timeoutMs, stallMs }: HttpRequest,
): Promise<HttpResponse> {
  const timers: NodeJS.Timeout[] = [];
  return new Promise<HttpResponse>((resolve, reject) => {
    const giveUpAfter = (ms: number): void => {
      const giveUp = (): void => {
        reject(new Silence(ms));
        outgoing.destroy();
      };
      timers.push(setTimeout(giveUp, ms));
    };
    giveUpAfter(timeoutMs);
    outgoing.once('socket', () => giveUpAfter(stallMs));
    outgoing.on('error', reject);
    outgoing.once('response', (incoming) => {
      const chunks: Buffer[] = [];
      incoming.on('data', (chunk: Buffer) => chunks.push(chunk));
      incoming.on('error', reject);
      incoming.once('end', () => {
        const retryAfterMs = Number(incoming.headers['retry-after']) * 1000 || undefined;
        resolve({ status: incoming.statusCode ?? 0, body: Buffer.concat(chunks).toString(), retryAfterMs });
      });
    });
    // Node.js frames a DELETE's body only when told its length.
    if (body !== undefined) outgoing.setHeader('content-length', Buffer.byteLength(body));
    outgoing.end(body);
  }).finally(() => timers.forEach(clearTimeout));
}
