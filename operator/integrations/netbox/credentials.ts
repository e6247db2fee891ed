import { Refusal } from '../common/refusal.ts';
import type { SecretData } from '../common/secret.ts';

export interface Credentials {
  /** Of the web interface, without a slash at the end. */
  readonly url: string;
  readonly authorization: string;
  readonly ca?: string;
  readonly secrets: readonly string[];
}

/** No message repeats a value, since the token may have been put under any key. */
export function readCredentials(data: SecretData, title: string): Credentials {
  const invalid = (key: string, expected: string) =>
    new Refusal('InvalidCredentials', `The key "${key}" of ${title} must be ${expected}`);
  const url = URL.parse(data.url ?? '');
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search)
    throw invalid('url', "NetBox's address, such as https://netbox.example.com");
  // NetBox shows a new token as a whole header value.
  const token = /^(?:(?:Bearer|Token) +)?([!-~]+)$/.exec(data.token?.trim() ?? '')?.[1];
  if (!token) throw invalid('token', 'an API token of NetBox, on one line');
  const ca = data['ca.crt']?.trim() || undefined;
  if (ca && !ca.includes('-----BEGIN CERTIFICATE-----')) throw invalid('ca.crt', 'certificates in PEM form');
  return {
    url: url.origin + url.pathname.replace(/(\/api)?\/*$/, ''),
    authorization: `${token.startsWith('nbt_') ? 'Bearer' : 'Token'} ${token}`,
    ca,
    secrets: [token, token.slice(token.indexOf('.') + 1)],
  };
}
