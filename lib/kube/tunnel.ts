// Connections through a proxy. Node.js's own support passes over a SOCKS proxy without a word.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { messageOf } from '../unknown.ts';
import type { Access } from './credentials.ts';
import { bareHost, serverNameOf, TimeoutError, systemAuthorities, trustFor } from './networking.ts';

export interface Destination {
  readonly server: URL;
  readonly tls: Access['tls'];
  /** The limit for the proxy's answer. */
  readonly stallMs: number;
}

export const isSocks = (proxy: URL): boolean => proxy.protocol.startsWith('socks');

/** A stream of bytes to the server. The proxy resolves its name, as it does for kubectl. */
export const tunnel = (proxy: URL, to: Destination): Promise<Socket> =>
  isSocks(proxy) ? socksTunnel(proxy, to) : httpTunnel(proxy, to);

const portOf = ({ port, protocol }: URL): number => Number(port || (protocol === 'http:' ? 80 : 443));
const loginOf = ({ username, password }: URL): string[] => [username, password].map(decodeURIComponent);

async function socksTunnel(proxy: URL, { server, stallMs }: Destination): Promise<Socket> {
  const { SocksClient } = await import('socks');
  const [userId, password] = loginOf(proxy);
  const { socket } = await SocksClient.createConnection({
    command: 'connect',
    proxy: { type: 5, host: bareHost(proxy), port: Number(proxy.port || 1080), userId, password },
    destination: { host: bareHost(server), port: portOf(server) },
    timeout: stallMs,
  }).catch((error: unknown) => {
    // The library's error carries the password, which a log would print.
    throw new Error(messageOf(error));
  });
  return socket;
}

async function httpTunnel(proxy: URL, { server, tls, stallMs }: Destination): Promise<Socket> {
  const target = `${server.hostname}:${portOf(server)}`;
  const login = proxy.username && `Basic ${Buffer.from(loginOf(proxy).join(':')).toString('base64')}`;
  const options = {
    method: 'CONNECT',
    path: target,
    headers: { host: target, ...(login && { 'proxy-authorization': login }) },
    host: bareHost(proxy),
    port: portOf(proxy),
    agent: false,
    timeout: stallMs,
  };
  const request =
    proxy.protocol === 'http:'
      ? http.request(options)
      : https.request({
          ...options,
          // kubectl checks a proxy against the cluster's authority. The certificate must name the proxy, not `host`.
          ...trustFor({ ...tls, ca: `${tls.ca ?? ''}\n${systemAuthorities()}` }),
          servername: serverNameOf(proxy),
        });
  request.once('timeout', () => request.destroy(new TimeoutError(stallMs)));
  const [reply, socket] = (await once(request.end(), 'connect')) as [http.IncomingMessage, Socket];
  if (reply.statusCode === 200) return socket.setTimeout(0);
  socket.destroy();
  throw new Error(`the proxy answered HTTP ${reply.statusCode ?? 0}`);
}
