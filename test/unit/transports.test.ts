// Both HTTP clients must behave alike, so each case runs on both.
import { once } from 'node:events';
import type { RequestListener, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Api } from '../../lib/kube/api.ts';
import { httpsTransport } from '../../lib/kube/https.ts';
import { leanTransport } from '../../lib/kube/lean-transport.ts';
import { MAX_CONNECTIONS } from '../../lib/kube/networking.ts';
import { RESERVATIONS } from '../../lib/records/kinds.ts';
import { createAuthority } from '../harness/certificates.ts';
import type { Json } from '../harness/client.ts';
import { eventually } from '../harness/eventually.ts';
import { startTunnels } from '../harness/tunnels.ts';

const root = await createAuthority();
// The server's authority is an intermediate, and its root is not given to the client.
const [authority, stranger] = [await createAuthority(root.signer), await createAuthority(root.signer)];
const identity = await authority.issue('CN=server', ['127.0.0.1']);
const REFUSED = { kind: 'refused', message: expect.stringContaining('certificate authority') };

describe.each(Object.entries({ httpsTransport, leanTransport }))('%s', (_, transportFor) => {
  async function serve(answer: RequestListener = (request, response) => response.end(request.url)) {
    const seen = { connections: 0, requests: 0 };
    const server = createServer(identity, answer)
      .on('secureConnection', () => seen.connections++)
      .on('request', () => seen.requests++);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const access: Json = {
      server: `https://127.0.0.1:${(server.address() as Json).port}`,
      headers: { authorization: 'Bearer one' },
      tls: { ca: authority.ca, rejectUnauthorized: true },
    };
    const transport = transportFor(async () => structuredClone(access));
    const send = (request = {}) =>
      transport({ method: 'GET', path: '/', headers: {}, timeoutMs: 60_000, stallMs: 60_000, ...request });
    return { seen, access, send, server, api: new Api(transport) };
  }

  test("requests share a connection, and carry the token of the moment and the server's path", async () => {
    const { seen, access, send } = await serve(async (request, response) => {
      response.write(`${request.method} ${request.url} ${request.headers.authorization} `);
      response.end(await text(request));
    });
    expect((await send()).body).toBe('GET / Bearer one ');
    access.headers.authorization = 'Bearer two';
    const body = 'é'.repeat(300_000);
    expect((await send({ method: 'POST', body })).body).toBe(`POST / Bearer two ${body}`);
    expect(seen.connections).toBe(1);
    access.server += '/clusters/a/';
    expect((await send({ path: '/api' })).body).toBe('GET /clusters/a/api Bearer two ');
  });

  test.each([
    ['another authority', { ca: stranger.ca }],
    ['no authority', { ca: undefined }],
    ['another name', { servername: 'other.test' }],
  ])('a server is sent nothing once the kubeconfig asks for %s', async (_, tls) => {
    const { seen, access, send } = await serve();
    await send();
    Object.assign(access.tls, tls);
    await expect(send()).rejects.toMatchObject(REFUSED);
    expect(seen.requests).toBe(1);
    access.tls.rejectUnauthorized = false;
    expect((await send()).status).toBe(200);
  });

  test('an idle connection that the server closes is an interruption before any request follows', async () => {
    const { api, server } = await serve((_, response) => response.end('{}'));
    await api.get(RESERVATIONS, 'a', 'b');
    await api.get(RESERVATIONS, 'a', 'b');
    expect(api.interruptions).toBe(0);
    server.closeAllConnections();
    await eventually(() => expect(api.interruptions).toBe(1));
  });

  test('a 5xx is an interruption for every view of the client', async () => {
    const statuses = [503, 429, 200];
    const { api } = await serve((_, response) => response.writeHead(statuses.shift()!).end('{}'));
    await api.within({ deadlineMs: Date.now() + 60_000 }).get(RESERVATIONS, 'a', 'b');
    expect(api.interruptions).toBe(1);
  });

  test('a token with a line break is refused, and not shown', async () => {
    const { seen, access, send } = await serve();
    access.headers.authorization = 'Bearer secret\r\nx: y';
    const error = await send().catch((failure) => failure);
    expect(error).toMatchObject(REFUSED);
    expect(error.message).not.toContain('secret');
    expect(seen.requests).toBe(0);
  });

  test('half a reply is a failure, and the next request has a new connection', async () => {
    const { send } = await serve((request, response) => {
      if (request.url === '/') response.end('whole');
      else response.write('half', () => response.destroy());
    });
    await expect(send({ path: '/cut' })).rejects.toThrow('https://127.0.0.1');
    expect((await send()).body).toBe('whole');
  });

  test('a reply that comes too late does not pass for the next one', async () => {
    let late: ServerResponse | undefined;
    const { send } = await serve((request, response) => {
      if (request.url === '/late') return void (late = response);
      late?.end('late');
      response.end('next');
    });
    await send();
    await expect(send({ path: '/late', stallMs: 200 })).rejects.toThrow('no answer in 200 ms');
    expect((await send()).body).toBe('next');
  });

  test('a reply may take longer than the limit on silence, but not longer than the limit in all', async () => {
    const { send } = await serve(async (request, response) => {
      for (let count = 0; count < 30; count++) await sleep(50, response.write('.'));
      if (request.url !== '/stops') response.end();
    });
    await Promise.all([
      expect(send({ stallMs: 1000 })).resolves.toMatchObject({ body: '.'.repeat(30) }),
      expect(send({ timeoutMs: 1000 })).rejects.toThrow('no answer in 1000 ms'),
      expect(send({ path: '/stops', stallMs: 1000 })).rejects.toThrow('no answer in 1000 ms'),
    ]);
  });

  test('a list asks for gzip, and asks again after a damaged reply', async () => {
    const items = [{ metadata: { name: 'é' } }];
    const packed = gzipSync(JSON.stringify({ items }));
    const replies = [packed.subarray(0, -9), packed];
    const { api } = await serve((request, response) => {
      if (request.headers['accept-encoding'] !== 'gzip') response.end('{}');
      else response.writeHead(200, { 'content-encoding': 'gzip' }).end(replies.shift());
    });
    expect(await api.list(RESERVATIONS)).toEqual(items);
  });

  test.each(['http', 'https', 'socks5'])(
    'a proxy that speaks %s gets the login and the name',
    async (scheme) => {
      const { seen, access, send } = await serve();
      await using proxy = await startTunnels(scheme, { login: 'me:p@ss', identity });
      access.server = access.server.replace('127.0.0.1', 'localhost');
      access.proxyUrl = proxy.url.replace('//', '//me:secret@');
      const error = await send().catch((failure) => failure);
      expect(error.message).toContain(`through the proxy ${new URL(proxy.url).host}`);
      expect(inspect(error, { depth: 9 })).not.toContain('secret');
      expect(seen.connections).toBe(0);

      access.proxyUrl = proxy.url.replace('//', '//me:p%40ss@');
      expect([(await send()).body, (await send()).body]).toEqual(['/', '/']);
      expect(proxy.targets).toEqual([new URL(access.server).host]);
      access.tls.servername = 'other.test';
      await expect(send()).rejects.toMatchObject(REFUSED);
    },
  );

  test.each(['http', 'socks5'])('the limit on silence holds for a proxy that speaks %s', async (scheme) => {
    const { access, send } = await serve();
    await using proxy = await startTunnels('silent');
    access.proxyUrl = proxy.url.replace('silent', scheme);
    await expect(send({ stallMs: 200, timeoutMs: 3_600_000 })).rejects.toThrow(
      /no answer in 200 ms|timed out/,
    );
  });

  test('requests beyond the connection limit wait, each within its own time', async () => {
    const gate = Promise.withResolvers<void>();
    const { seen, send } = await serve((request, response) =>
      gate.promise.then(() => response.end(request.url)),
    );
    const paths = Array.from({ length: 3 * MAX_CONNECTIONS }, (_, index) => `/${index}`);
    const replies = Promise.all(paths.map((path) => send({ path })));
    await eventually(() => expect(seen.requests).toBe(MAX_CONNECTIONS));
    await expect(send({ timeoutMs: 50 })).rejects.toThrow('no answer in 50 ms');
    gate.resolve();
    expect((await replies).map(({ body }) => body)).toEqual(paths);
    expect(seen).toEqual({ connections: MAX_CONNECTIONS, requests: paths.length });
  });
});
