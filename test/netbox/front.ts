// A TLS proxy in front of NetBox, as most installations have, to count and break the operator's requests.
// NetBox does not know of it, so the `next` link of a page leads past it.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { createAuthority } from '../harness/certificates.ts';
import type { Json } from '../harness/client.ts';

export type Seen = { method: string; url: string; body: Json; authorization?: string };

/** `lost`: NetBox acts, and the client gets a reset. A status is answered in NetBox's place. */
export type Fault = 'lost' | { status: number; body?: Json };

/** A hook that waits holds the request, which is then delivered even if its client has gone. */
export type Hook = (request: Seen) => Fault | undefined | void | Promise<Fault | undefined | void>;

export async function startFront(upstream: string) {
  const { ca, issue } = await createAuthority();
  const server = createServer({ ...(await issue('CN=netbox', ['127.0.0.1'])), keepAliveTimeout: 0 });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const front = {
    url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    ca,
    hook: undefined as Hook | undefined,
    /** Each is added once it is answered. */
    requests: [] as Seen[],
    writes: () => front.requests.filter(({ method }) => method !== 'GET'),
  };

  async function answer(incoming: IncomingMessage) {
    const { method = '', url = '', headers } = incoming;
    const body = (await text(incoming)) || undefined;
    const seen = { method, url, body: body && JSON.parse(body), authorization: headers.authorization };
    const fault = await front.hook?.(seen);
    if (typeof fault === 'object') return Response.json(fault.body ?? {}, { status: fault.status });
    const passed = Object.entries(headers).filter(([name]) =>
      /^(accept|authorization|content-type|if-match)$/.test(name),
    );
    const reply = await fetch(upstream + url, { method, body, headers: passed as [string, string][] });
    front.requests.push(seen);
    if (fault === 'lost') throw new Error('lost');
    return reply;
  }

  server.on('request', async (incoming, response) => {
    try {
      const reply = await answer(incoming);
      const body = await reply.text();
      const headers = [...reply.headers].filter(([name]) => ['content-type', 'etag'].includes(name));
      response.writeHead(reply.status, Object.fromEntries(headers)).end(body);
    } catch {
      response.destroy();
    }
  });
  return front;
}
