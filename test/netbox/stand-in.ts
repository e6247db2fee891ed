// A small NetBox, for where no real one is at hand. traps.test.ts holds both to the same behaviour.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Json } from '../harness/client.ts';
import { Database } from './database.ts';
import { MODELS } from './models.ts';

type Reply = [status: number, body?: Json, headers?: Record<string, string>];

const MAX_PAGE_SIZE = 1000;
const isEmpty = (errors: Json) => Object.keys(errors).length === 0;
const etagOf = ({ last_updated }: Json) => `W/"${last_updated.replace('Z', '+00:00')}"`;

function page(db: Database, path: string, url: URL): Reply {
  const query = url.searchParams;
  const limit = Math.min(Number(query.get('limit') ?? 50) || MAX_PAGE_SIZE, MAX_PAGE_SIZE);
  const offset = Number(query.get('offset'));
  const all = db.select(path, query).filter(({ id }) => id >= Number(query.get('start')));
  const objects = all.slice(offset, offset + limit);
  const next = new URL(url);
  const byCursor = query.has('start');
  if (byCursor) next.searchParams.set('start', objects.at(-1)?.id + 1);
  else next.searchParams.set('offset', String(offset + limit));
  const results = objects.map((each) => db.show(path, each, query.get('fields')?.split(',')));
  return [
    200,
    { count: byCursor ? null : all.length, next: offset + limit < all.length ? next : null, results },
  ];
}

/** A bulk request is all or nothing. */
function collection(db: Database, path: string, method: string, url: URL, body: Json): Reply {
  if (method === 'GET') return page(db, path, url);
  const table = db.tables[path];
  const items = [body].flat().filter(({ id }) => method === 'POST' || table.has(id));
  if (method === 'DELETE') {
    for (const { id } of items) table.delete(id);
    return [204];
  }
  const objects = items.map((each) => db.merge(path, each, table.get(each.id)));
  const errors = objects.map((each) => db.errorsOf(path, each));
  const first = errors.find((each) => !isEmpty(each));
  if (first) return [400, Array.isArray(body) && method === 'POST' ? errors : first];
  const stored = objects.map((each) => db.show(path, db.save(path, each)));
  return [method === 'POST' ? 201 : 200, Array.isArray(body) ? stored : stored[0]];
}

function single(
  db: Database,
  path: string,
  id: number,
  { method, headers }: IncomingMessage,
  body: Json,
): Reply {
  const old = db.tables[path].get(id);
  if (!old) return [404, { detail: 'No object matches the given query.' }];
  if (method === 'GET') return [200, db.show(path, old), { etag: etagOf(old) }];
  if ((headers['if-match'] ?? etagOf(old)) !== etagOf(old)) return [412, { detail: 'Precondition failed.' }];
  if (method === 'DELETE') {
    db.tables[path].delete(id);
    return [204];
  }
  const object = db.merge(path, body, old);
  const errors = db.errorsOf(path, object);
  return isEmpty(errors) ? [200, db.show(path, db.save(path, object))] : [400, errors];
}

export async function startStandIn() {
  const db = new Database();
  const token = `nbt_${randomBytes(6).toString('hex')}.${randomBytes(20).toString('hex')}`;

  function answer(request: IncomingMessage, body: Json): Reply {
    const url = new URL(request.url!, `http://${request.headers.host}`);
    const [, path = '', id] = /^\/api\/(\w+\/[\w-]+)\/(?:(\d+)\/)?$/.exec(url.pathname) ?? [];
    if (!(path in MODELS)) return [404, '<h1>Page Not Found</h1>', { 'content-type': 'text/html' }];
    if (![`Bearer ${token}`, `Token ${token}`].includes(request.headers.authorization ?? ''))
      return [403, { detail: 'Invalid v2 token' }];
    return id
      ? single(db, path, Number(id), request, body)
      : collection(db, path, request.method!, url, body);
  }

  const server = createServer(async (request, response) => {
    const [status, body, headers] = answer(request, JSON.parse((await text(request)) || 'null'));
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, token };
}
