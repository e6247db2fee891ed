// A forward proxy on loopback, as a kubeconfig's proxy-url or HTTPS_PROXY names one. It dials only loopback.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';

/** Gives the host:port that the client asks for and the reply that grants it, or nothing for a wrong login. */
type Greeting = (client: Socket, login?: string) => Promise<[string, string | Buffer] | undefined>;

const next = async (client: Socket): Promise<Buffer> => (await once(client, 'data'))[0];

const greetHttp: Greeting = async (client, login) => {
  const head = String(await next(client));
  if (!login || head.includes(`Basic ${btoa(login)}`)) return [head.split(' ')[1], 'HTTP/1.1 200 OK\r\n\r\n'];
  client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
};

/** RFC 1928 and RFC 1929, for IPv4 addresses and names. */
const greetSocks: Greeting = async (client, login) => {
  await next(client);
  client.write(Buffer.of(5, login ? 2 : 0));
  if (login) {
    const sent = await next(client);
    const given = `${sent.subarray(2, 2 + sent[1])}:${sent.subarray(3 + sent[1])}`;
    if (given !== login) return void client.end(Buffer.of(1, 1));
    client.write(Buffer.of(1, 0));
  }
  const request = await next(client);
  const host = request[3] === 1 ? request.subarray(4, 8).join('.') : request.subarray(5, -2);
  return [`${host}:${request.readUInt16BE(request.length - 2)}`, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0)];
};

const GREETINGS = { http: greetHttp, https: greetHttp, socks5: greetSocks, silent: async () => undefined };

/** `login` is "user:password". `identity` is the certificate and key of an https proxy. */
export async function startTunnels(scheme: string, { login = '', identity = {} } = {}) {
  const targets: string[] = [];
  const clients = new Set<Socket>();
  async function serve(client: Socket) {
    clients.add(client.on('error', () => {}));
    const [target, granted] = (await GREETINGS[scheme](client, login).catch(() => undefined)) ?? [];
    if (!target) return;
    targets.push(target);
    const upstream = connect(Number(target.split(':').at(-1)), '127.0.0.1');
    upstream.on('error', () => client.destroy());
    client.on('close', () => upstream.destroy()).write(granted);
    client.pipe(upstream).pipe(client);
  }
  const server = scheme === 'https' ? createTlsServer(identity, serve) : createServer(serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `${scheme}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** What each tunnel was asked to reach. */
    targets,
    async [Symbol.asyncDispose]() {
      server.close();
      for (const client of clients) client.destroy();
    },
  };
}
