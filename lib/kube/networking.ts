// What the two HTTP clients share.
import { isIP } from 'node:net';
import { getCACertificates } from 'node:tls';
import { codeOf, messageOf } from '../unknown.ts';
import { VERSION } from '../version.ts';
import { ApiError } from './api-error.ts';
import type { Access } from './credentials.ts';

export const USER_AGENT = `whereabouts-ts/${VERSION}`;
export const MAX_CONNECTIONS = 32;
/** About the longest text that V8 can hold. */
const MAX_UNPACKED_BYTES = 500 * 2 ** 20;

const HOPELESS = /CERT|^UNABLE_TO_(VERIFY|GET)|^ERR_OSSL|^ERR_INVALID_CHAR$|UNKNOWN_CA/;

export class TimeoutError extends Error {
  constructor(waitedMs: number) {
    super(`no answer in ${Math.round(waitedMs)} ms`);
  }
}

/** Without the brackets of an IPv6 address. */
export const bareHost = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, '');

/** TLS announces names only. */
export const serverNameOf = (url: URL): string => (isIP(bareHost(url)) ? '' : url.hostname);

/** `source` says where the URL is from. The error does not quote it, since it may hold a password. */
export function checkedProxyUrl(url: string, source: string): string {
  if (/^(https?|socks5h?):\/\/[^/]/i.test(url) && URL.canParse(url)) return url;
  throw new ApiError('refused', `${source} is not an http://, https:// or socks5:// URL`);
}

let authorities: string | undefined;

/** The system's store, which SSL_CERT_FILE and SSL_CERT_DIR can name, beside the roots that Node.js brings. */
export const systemAuthorities = (): string =>
  (authorities ??= [...new Set([...getCACertificates('system'), ...getCACertificates('default')])].join(
    '\n',
  ));

/** Go's rules: any certificate given as an authority is one, self-signed or not, and with none the system's count. */
export const trustFor = ({ ca, rejectUnauthorized }: Access['tls']) => ({
  ca: ca ?? (rejectUnauthorized ? systemAuthorities() : undefined),
  rejectUnauthorized,
  allowPartialTrustChain: true,
});

/** zlib is loaded only when it is needed, which for most calls of the plugin is never. */
export function bodyText(bytes: Buffer, contentEncoding: string | undefined): string {
  if (contentEncoding !== 'gzip') return bytes.toString();
  const { gunzipSync } = process.getBuiltinModule('node:zlib');
  return gunzipSync(bytes, { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
}

/** An `ApiError` where trying again is of no use. */
export function transportError({ server, proxyUrl }: Access, error: unknown): Error {
  const route = proxyUrl ? `${server} through the proxy ${new URL(proxyUrl).host}` : server;
  const problem = `${route}: ${messageOf(error) || (codeOf(error) ?? 'no connection')}`;
  return HOPELESS.test(codeOf(error) ?? '')
    ? new ApiError('refused', `${problem}; check the kubeconfig's certificate authority and credentials`)
    : new Error(problem, { cause: error });
}
