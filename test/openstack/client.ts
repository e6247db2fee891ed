import type { Json } from '../harness/client.ts';
import type { ServiceName } from './config.ts';

export type Urls = Record<ServiceName, string>;

const PREFIXES = { keystone: '/v3', neutron: '/v2.0', octavia: '/v2/lbaas' };

/** A plain REST client that shares no code with the product, so that it can judge it. */
function clientFor(urls: Urls, token = '') {
  const caller = (service: ServiceName) => async (method: string, path: string, body?: Json) => {
    const reply = await fetch(`${urls[service]}${PREFIXES[service]}/${path}`, {
      method,
      headers: { accept: 'application/json', 'content-type': 'application/json', 'x-auth-token': token },
      body: body && JSON.stringify(body),
    });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${service}: ${method} ${path}: ${reply.status} ${text}`);
    return { ...(text && JSON.parse(text)), issued: reply.headers.get('x-subject-token') } as Json;
  };
  return { keystone: caller('keystone'), neutron: caller('neutron'), octavia: caller('octavia') };
}

/** A client for the user, in the project of the same name. */
export async function logIn(urls: Urls, name: string, password: string) {
  const domain = { id: 'default' };
  const identity = { methods: ['password'], password: { user: { name, domain, password } } };
  const auth = { identity, scope: { project: { name, domain } } };
  return clientFor(urls, (await clientFor(urls).keystone('POST', 'auth/tokens', { auth })).issued);
}
