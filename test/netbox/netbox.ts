// The NetBox of a test file: the one at NETBOX_URL with NETBOX_TOKEN, or else the stand-in.
// A real one should be disposable. Cases keep to names, VRFs and identifiers of their own, and leave them there.
import type { Json } from '../harness/client.ts';
import { uniqueName } from '../harness/cluster.ts';
import { startStandIn } from './stand-in.ts';

export async function openNetBox() {
  const { NETBOX_URL, NETBOX_TOKEN } = process.env;
  const { url, token } =
    NETBOX_URL && NETBOX_TOKEN ? { url: NETBOX_URL, token: NETBOX_TOKEN } : await startStandIn();

  /** Any request; no status is an error. */
  async function request(method: string, path: string, body?: Json, headers = {}) {
    const response = await fetch(`${url}/api/${path}`, {
      method,
      headers: { authorization: `Token ${token}`, 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = text !== '' && response.headers.get('content-type')?.includes('json');
    return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  }

  async function send(method: string, path: string, body?: Json) {
    const reply = await request(method, path, body);
    if (reply.status < 300) return reply.body;
    throw new Error(`${method} ${path}: ${reply.status} ${JSON.stringify(reply.body)}`);
  }

  async function list(path: string, query: Json = {}) {
    const found: Json[] = [];
    for (let search = `?${new URLSearchParams({ limit: 1000, ...query })}`; search;) {
      const { results, next } = await send('GET', `${path}/${search}`);
      found.push(...results);
      search = next && new URL(next).search;
    }
    return found;
  }

  const create = (path: string, object: Json) => send('POST', `${path}/`, object);
  return {
    url,
    token,
    request,
    list,
    create,
    /** A tenant, a tag or the like, under names of its own. */
    createNamed: (path: string, more: Json = {}) =>
      create(path, { name: uniqueName('Name'), slug: uniqueName('slug'), ...more }),
    createField: (name: string) =>
      create('extras/custom-fields', { name, type: 'text', object_types: ['vpn.l2vpn'] }),
    get: (path: string, id: number) => send('GET', `${path}/${id}/`),
    edit: (path: string, id: number, changes: Json) => send('PATCH', `${path}/${id}/`, changes),
    delete: (path: string, id: number) => send('DELETE', `${path}/${id}/`),
  };
}

export type NetBox = Awaited<ReturnType<typeof openNetBox>>;
