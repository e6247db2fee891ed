// The plugin's own HTTP/1.1 client. docs/design/performance.md has what a library would cost.
import type { Access } from './credentials.ts';
import { ConnectionPool } from './http1/connection-pool.ts';
import { transportError, USER_AGENT } from './networking.ts';
import type { HttpRequest, Transport } from './transport.ts';

interface Route {
  readonly access: Access;
  readonly pool: ConnectionPool;
  readonly host: string;
  readonly pathPrefix: string;
}

/** Sends requests over connections that are kept open. It ignores a request's `signal`. */
export function leanTransport(currentAccess: () => Promise<Access>): Transport {
  let route: Route | undefined;
  let general: Transport | undefined;
  let closed = 0;
  const send: Transport = async (request) => {
    const access = await currentAccess();
    // A proxy, or a password in the URL, is left to Node.js.
    if (access.proxyUrl || access.server.includes('@')) {
      const { httpsTransport } = await import('./https.ts');
      return (general ??= httpsTransport(currentAccess))(request);
    }
    try {
      if (!route || !sameRoute(route.access, access)) {
        route?.pool.retire();
        route = routeFor(access, () => closed++);
      }
      return await route.pool.send(messageFor(route, access, request), request);
    } catch (error) {
      throw transportError(access, error);
    }
  };
  return Object.assign(send, { closedConnections: () => closed + (general?.closedConnections?.() ?? 0) });
}

function routeFor(access: Access, onClose: () => void): Route {
  const url = new URL(access.server);
  const pool = new ConnectionPool(url, access.tls, onClose);
  return { access, pool, host: url.host, pathPrefix: url.pathname.replace(/\/$/, '') };
}

const sameRoute = ({ server, tls }: Access, other: Access): boolean =>
  server === other.server &&
  tls.ca === other.tls.ca &&
  tls.cert === other.tls.cert &&
  tls.key === other.tls.key &&
  tls.servername === other.tls.servername &&
  tls.rejectUnauthorized === other.tls.rejectUnauthorized;

function messageFor(route: Route, access: Access, { method, path, headers, body }: HttpRequest): string {
  let head = `${method} ${route.pathPrefix}${path} HTTP/1.1\r\nhost: ${route.host}\r\nuser-agent: ${USER_AGENT}\r\n`;
  for (const [name, value] of Object.entries({ ...access.headers, ...headers })) {
    if (/[^\t -~\x80-\xff]/.test(value))
      throw Object.assign(new Error(`invalid character in the header ${name}`), { code: 'ERR_INVALID_CHAR' });
    head += `${name}: ${value}\r\n`;
  }
  return body === undefined
    ? `${head}\r\n`
    : `${head}content-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;
}
