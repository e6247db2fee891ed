// A TLS proxy on loopback in front of the API server, to count, delay and break requests.
//
//   await using proxy = await startProxy(ns.access);
//   const node = await installNode(proxy.through(ns));      // or proxy.through(ns).kubeconfig
//   proxy.hook = ({ method }) => (method === 'PATCH' ? { kind: 'lost' } : undefined);
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Access } from './client.ts';
import { Namespace } from './cluster.ts';

export type ProxiedRequest = {
  method: string;
  url: string;
  /** A plural, such as "ippools"; empty for discovery and the like. */
  resource: string;
  /** Empty for a list or a create. */
  name: string;
  watch: boolean;
  body: Buffer;
};

export type Fault =
  /** Answers in the server's place. */
  | { kind: 'status'; status: number; retryAfterS?: number }
  /** Cuts the connection. The server never sees the request. */
  | { kind: 'reset' }
  /** A reset after `ms` of silence, or silence for good. */
  | { kind: 'stall'; ms?: number }
  /** The server acts, and the client gets a reset, or `status`. */
  | { kind: 'lost'; status?: number }
  /** The client gets a reset now, and the server gets the request when `until` resolves. */
  | { kind: 'late'; until: Promise<unknown> };

/** A hook that waits holds the request, which is then delivered even if its client has gone. */
export type Hook = (request: ProxiedRequest) => Fault | undefined | void | Promise<Fault | undefined | void>;

const RESOURCE_PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/[^/]+(?=\/))?\/([^/]+)(?:\/([^/]+))?/;
const REASONS = { 429: 'TooManyRequests', 500: 'InternalError', 503: 'ServiceUnavailable', 504: 'Timeout' };

function describe({ method, url }: IncomingMessage, body: Buffer): ProxiedRequest {
  const { pathname, searchParams } = new URL(url!, 'https://localhost');
  const [, resource = '', name = ''] = RESOURCE_PATH.exec(pathname) ?? [];
  const watch = ['1', 'true'].includes(searchParams.get('watch') ?? '');
  return { method: method!, url: url!, resource, name, watch, body };
}

function refuse(response: ServerResponse, code: number, retryAfterS?: number) {
  const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', message: 'injected fault' };
  const wait = retryAfterS === undefined ? {} : { 'retry-after': retryAfterS };
  response.writeHead(code, { 'content-type': 'application/json', ...wait });
  response.end(JSON.stringify({ ...status, reason: REASONS[code as keyof typeof REASONS], code }));
}

const noCounts = () => ({
  requests: 0,
  byMethod: {} as Record<string, number>,
  faults: 0,
  bytesToServer: 0,
  bytesFromServer: 0,
});

/** Bearer tokens pass through. Client certificates cannot. */
export class ApiProxy {
  hook: Hook | undefined;
  /** Added to every request, as a round trip would be. */
  delayMs = 0;
  /** Since the last `reset`. Bytes are those of bodies. */
  counts = noCounts();
  readonly access: Access;
  readonly #upstream: Access;
  readonly #server: Server;
  readonly #agent = new Agent({ keepAlive: true });

  constructor(upstream: Access, server: Server, ca: string) {
    this.#upstream = upstream;
    this.#server = server;
    const { port } = server.address() as AddressInfo;
    this.access = { server: `https://127.0.0.1:${port}`, ca, token: upstream.token };
    server.on('request', (incoming, response) => {
      void this.#serve(incoming, response).catch(() => response.destroy());
    });
  }

  /** The same namespace, reached through the proxy. */
  through(namespace: Namespace) {
    return new Namespace(this.access, namespace.name);
  }

  /** Gives the counts, and starts them again. */
  reset() {
    const { counts } = this;
    this.counts = noCounts();
    return counts;
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse) {
    const proxied = describe(incoming, await buffer(incoming));
    this.counts.requests++;
    this.counts.byMethod[proxied.method] = (this.counts.byMethod[proxied.method] ?? 0) + 1;
    this.counts.bytesToServer += proxied.body.length;
    if (this.delayMs > 0) await sleep(this.delayMs);
    const fault = await this.hook?.(proxied);
    if (!fault) return this.#relay(await this.#forward(incoming, proxied.body), response);

    this.counts.faults++;
    if (fault.kind === 'status') return refuse(response, fault.status, fault.retryAfterS);
    if (fault.kind === 'reset') return response.destroy();
    if (fault.kind === 'stall')
      return fault.ms === undefined || setTimeout(() => response.destroy(), fault.ms);
    if (fault.kind === 'late') {
      response.destroy();
      await fault.until;
    }
    const reply = await this.#forward(incoming, proxied.body);
    if (proxied.watch) reply.destroy();
    else await buffer(reply);
    return fault.kind === 'lost' && fault.status ? refuse(response, fault.status) : response.destroy();
  }

  #forward({ method, url, headers }: IncomingMessage, body: Buffer) {
    const { server, ca } = this.#upstream;
    const passed = Object.entries(headers).filter(
      ([name]) => !/^(host|connection|transfer-encoding)$/.test(name),
    );
    const options = { method, path: url, ca, agent: this.#agent };
    return new Promise<IncomingMessage>((resolve, reject) => {
      request(
        server,
        { ...options, headers: { ...Object.fromEntries(passed), 'content-length': body.length } },
        resolve,
      )
        .on('error', reject)
        .end(body);
    });
  }

  #relay(reply: IncomingMessage, response: ServerResponse) {
    if (response.destroyed) return reply.destroy();
    response.writeHead(reply.statusCode!, reply.headers);
    // A watch's client waits for the headers, and the first event may be long in coming.
    if (!reply.headers['content-length']) response.flushHeaders();
    reply.on('data', (chunk) => (this.counts.bytesFromServer += chunk.length));
    reply.on('error', () => response.destroy());
    response.on('close', () => reply.complete || reply.destroy());
    reply.pipe(response);
  }

  /** Cuts every connection, watches included. */
  dropConnections() {
    this.#server.closeAllConnections();
  }

  async stop() {
    const closed = once(this.#server.close(), 'close');
    this.dropConnections();
    this.#agent.destroy();
    await closed;
  }

  [Symbol.asyncDispose]() {
    return this.stop();
  }
}

export async function startProxy(
  upstream: Access,
  { hook, delayMs = 0 }: { hook?: Hook; delayMs?: number } = {},
) {
  // Slow to load, and most test files have no proxy.
  const { createAuthority } = await import('./certificates.ts');
  const { ca, issue } = await createAuthority();
  // Idle connections stay open, as the API server's do: closing one would be a fault that nobody asked for.
  const server = createServer({ ...(await issue('CN=proxy', ['127.0.0.1'])), keepAliveTimeout: 0 });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }).unref(), 'listening');
  return Object.assign(new ApiProxy(upstream, server, ca), { hook, delayMs });
}
