// A TLS proxy on loopback in front of the three services, to watch and break one client's requests.
// It rewrites the catalog and the links of pages, so a client that starts at its Keystone stays behind it.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { createAuthority } from '../harness/certificates.ts';
import type { Json } from '../harness/client.ts';
import type { Urls } from './client.ts';
import type { ServiceName } from './config.ts';

export type CloudRequest = {
  service: ServiceName;
  method: string;
  path: string;
  token?: string;
  body?: Json;
};

export type CloudFault =
  /** Answers in the server's place. */
  | { kind: 'status'; status: number; body?: Json }
  /** Cuts the connection. The server never sees the request. */
  | { kind: 'reset' }
  /** The server acts, `meanwhile` runs, and the client gets a reset. */
  | { kind: 'lost'; meanwhile?: () => unknown }
  /** The client gets the server's reply as `edit` leaves it. */
  | { kind: 'edit'; edit: (reply: Json) => void };

type Hook = (request: CloudRequest) => CloudFault | undefined | void | Promise<CloudFault | undefined | void>;

const PASSED = ['accept', 'content-type', 'x-auth-token', 'x-subject-token', 'if-match'];

export const isWrite = ({ service, method }: CloudRequest) => service !== 'keystone' && method !== 'GET';

export async function startCloudProxy(upstream: Urls) {
  const { ca, issue } = await createAuthority();
  const server = createServer({ ...(await issue('CN=cloud', ['127.0.0.1'])), keepAliveTimeout: 0 });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const origin = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const proxy = {
    ca,
    authUrl: `${origin}/keystone`,
    hook: undefined as Hook | undefined,
    requests: [] as CloudRequest[],
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const [, service, path] = /^\/(\w+)(.*)$/.exec(incoming.url!)! as unknown as [
      string,
      ServiceName,
      string,
    ];
    const [method, body] = [incoming.method!, await text(incoming)];
    const token = incoming.headers['x-auth-token'] as string | undefined;
    const request = { service, method, path, token, body: body ? JSON.parse(body) : undefined };
    proxy.requests.push(request);
    const fault = (await proxy.hook?.(request)) ?? undefined;
    if (fault?.kind === 'reset') return response.destroy();
    if (fault?.kind === 'status') return response.writeHead(fault.status).end(JSON.stringify(fault.body));
    const headers = Object.entries(incoming.headers).filter(([name]) => PASSED.includes(name));
    const reply = await fetch(upstream[service] + path, {
      method,
      headers: headers as [string, string][],
      body: body || undefined,
    });
    let content = await reply.text();
    if (fault?.kind === 'lost') {
      await fault.meanwhile?.();
      return response.destroy();
    }
    for (const [name, url] of Object.entries(upstream))
      content = content.replaceAll(url, `${origin}/${name}`);
    if (fault?.kind === 'edit') {
      const document = JSON.parse(content);
      fault.edit(document);
      content = JSON.stringify(document);
    }
    const kept = [...reply.headers].filter(([name]) => PASSED.includes(name));
    response.writeHead(reply.status, Object.fromEntries(kept)).end(content);
  }

  server.on(
    'request',
    (incoming, response) => void serve(incoming, response).catch(() => response.destroy()),
  );
  return proxy;
}
