import { isDeepStrictEqual } from 'node:util';
import type { HttpRequest, HttpResponse } from '../../lib/kube/transport.ts';
import { isLegalName } from '../../lib/records/names.ts';
import type { Json } from '../harness/client.ts';

const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/(status))?$/;

export interface Target {
  readonly plural: string;
  readonly namespace?: string;
  readonly name?: string;
}

export interface Request extends Target {
  readonly method: HttpRequest['method'];
  readonly status?: boolean;
  readonly metadataOnly?: boolean;
  readonly query?: URLSearchParams;
  readonly body?: Json;
}

export interface Change extends Target {
  readonly before?: Json;
  readonly after?: Json;
}

export function parseRequest({
  method,
  path,
  headers,
  body,
}: Omit<HttpRequest, 'timeoutMs' | 'stallMs'>): Request {
  const [route, query] = path.split('?');
  const [, namespace, plural, name, status] = PATH.exec(route)!;
  const document = body === undefined ? undefined : JSON.parse(body);
  if (method === 'PATCH' && headers['content-type'] !== 'application/merge-patch+json')
    throw new Error(`${headers['content-type']} is not modelled`);
  return {
    method,
    plural,
    namespace,
    name: name === undefined ? document?.metadata.name : decodeURIComponent(name),
    status: status !== undefined,
    metadataOnly: headers.accept?.includes('as=PartialObjectMetadata'),
    query: new URLSearchParams(query),
    body: document,
  };
}

export const refusal = (code: number, reason: string, name?: string, message = reason): HttpResponse => ({
  status: code,
  body: JSON.stringify({ kind: 'Status', status: 'Failure', reason, message, details: { name }, code }),
});

const VERBS = { GET: 'get', POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };

/** What RBAC answers when a role lacks the verb on one of our resources. */
export function forbidden({ method, plural, namespace, name }: Request): HttpResponse {
  const group = 'whereabouts.cni.cncf.io';
  const subject = `${plural}.${group}${name === undefined ? '' : ` "${name}"`}`;
  const action = `${name === undefined ? 'list' : VERBS[method]} resource "${plural}" in API group "${group}"`;
  const message = `${subject} is forbidden: User "x" cannot ${action} in the namespace "${namespace}"`;
  return refusal(403, 'Forbidden', name, message);
}

export const keyOf = ({ plural, namespace = '', name }: Target) => `${plural}/${namespace}/${name}`;

/** The API server's storage rules for custom resources with a status. Stored objects are never changed in place. */
export class ApiServer {
  version = 0;
  /** Each one breaks every connection. */
  rollBacks = 0;
  #uids = 0;
  readonly watchers = new Set<(change: Change) => void>();
  readonly #histories = new Map<string, { version: number; object?: Json }[]>();
  readonly #writtenAtMs: number[] = [];
  readonly now: () => number;

  constructor(now: () => number) {
    this.now = now;
  }

  /** The object as it was `lag` writes ago. */
  find(target: Target, lag = 0): Json {
    return this.#at(keyOf(target), lag);
  }

  all(plural: string, lag = 0): Json[] {
    const keys = [...this.#histories.keys()].filter((key) => key.startsWith(`${plural}/`));
    return keys.sort().flatMap((key) => this.#at(key, lag) ?? []);
  }

  /** Forgets every later write, and so uses their versions again. Watchers are not told. */
  rollBack(version: number): void {
    for (const [key, history] of this.#histories)
      this.#histories.set(
        key,
        history.filter((each) => each.version <= version),
      );
    this.#writtenAtMs.length = this.version = version;
    this.rollBacks++;
  }

  writesSince(ms: number): number {
    return this.#writtenAtMs.filter((atMs) => atMs > ms).length;
  }

  /** Stores or removes an object with no questions asked, for the parts of the cluster that are not under test. */
  put(target: Target, object: Json): Json {
    const [key, version] = [keyOf(target), ++this.version];
    this.#writtenAtMs.push(this.now());
    const before = this.#at(key, 0);
    const after = object && {
      ...object,
      metadata: {
        uid: this.#newUid(),
        creationTimestamp: this.#timestamp(),
        ...object.metadata,
        name: target.name,
        ...(target.namespace && { namespace: target.namespace }),
        resourceVersion: String(version),
      },
    };
    this.#histories.set(key, [...(this.#histories.get(key) ?? []), { version, object: after }]);
    for (const watcher of [...this.watchers]) watcher({ ...target, before, after });
    return after;
  }

  /** A read with a `resourceVersion` misses the last `cacheLag` writes, but none up to that version. */
  handle(request: Request, cacheLag = 0): HttpResponse {
    const { method, name, query } = request;
    const oldest = method === 'GET' ? query?.get('resourceVersion') : undefined;
    // The cache never reaches a version that a rollback has taken back.
    if (Number(oldest) > this.version) return refusal(504, 'Timeout', name, 'Too large resource version');
    const lag = oldest ? Math.min(cacheLag, this.version - Number(oldest)) : 0;
    if (name === undefined) return this.#list(request, lag);
    const stored = this.find(request, lag);
    if (method === 'POST') return stored ? refusal(409, 'AlreadyExists', name) : this.#create(request);
    if (!stored) return refusal(404, 'NotFound', name);
    if (method === 'GET') return answer(request, stored);
    return method === 'DELETE' ? this.#delete(request, stored) : this.#update(request, stored);
  }

  /** A dry run stores nothing, and so answers with the version that was there. */
  #commit(request: Request, object: Json): Json {
    return isDryRun(request) ? object : this.put(request, object);
  }

  #list(request: Request, lag: number): HttpResponse {
    const [labels, fields] = ['labelSelector', 'fieldSelector'].map((kind) =>
      termsOf(request.query?.get(kind)),
    );
    const selected = (object: Json) =>
      labels.every(({ key, values }) => values.includes(object.metadata.labels?.[key])) &&
      fields.every(({ key, values }) =>
        values.includes(key.split('.').reduce((part, field) => part?.[field], object)),
      );
    const items = this.all(request.plural, lag)
      .filter((object) => (request.namespace ?? object.metadata.namespace) === object.metadata.namespace)
      .filter(selected)
      .map((object) => shown(request, object));
    const metadata = { resourceVersion: String(Math.max(this.version - lag, 0)) };
    return { status: 200, body: JSON.stringify({ metadata, items }) };
  }

  #create(request: Request): HttpResponse {
    const { name, body } = request;
    if (!isLegalName(name!)) return refusal(422, 'Invalid', name);
    if (body.metadata.resourceVersion) return refusal(500, 'resourceVersion should not be set');
    const metadata = {
      ...body.metadata,
      uid: this.#newUid(),
      managedFields: [{ manager: 'test' }],
    };
    return answer(request, this.#commit(request, tidy({ ...body, metadata, status: undefined })), 201);
  }

  #update(request: Request, stored: Json): HttpResponse {
    const { method, name, body } = request;
    const sent = method === 'PUT' ? body : merge(stored, body);
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp } = stored.metadata;
    if (!sent.metadata.resourceVersion) return refusal(422, 'Invalid', name);
    if (sent.metadata.resourceVersion !== resourceVersion) return refusal(409, 'Conflict', name);
    if ((sent.metadata.uid ?? uid) !== uid)
      return method === 'PUT' ? refusal(409, 'Conflict', name) : refusal(422, 'Invalid', name);

    const untracked = isDeepStrictEqual(sent.metadata.managedFields, [{}]);
    const managedFields = untracked ? undefined : stored.metadata.managedFields;
    const metadata = { ...sent.metadata, uid, creationTimestamp, deletionTimestamp, managedFields };
    const next = tidy(
      request.status ? { ...stored, status: sent.status } : { ...sent, metadata, status: stored.status },
    );
    if (isDeepStrictEqual(next, stored)) return answer(request, stored);
    if (!deletionTimestamp || next.metadata.finalizers) return answer(request, this.#commit(request, next));
    this.#commit(request, undefined);
    return answer(request, next);
  }

  #delete(request: Request, stored: Json): HttpResponse {
    const { metadata } = stored;
    const preconditions = Object.entries(request.body?.preconditions ?? {});
    if (preconditions.some(([field, value]) => metadata[field] !== value))
      return refusal(409, 'Conflict', request.name);
    if (metadata.deletionTimestamp) return answer(request, stored);
    if (metadata.finalizers) {
      const terminating = { ...stored, metadata: { ...metadata, deletionTimestamp: this.#timestamp() } };
      return answer(request, this.#commit(request, terminating));
    }
    this.#commit(request, undefined);
    return { status: 200, body: JSON.stringify({ kind: 'Status', status: 'Success' }) };
  }

  #at(key: string, lag: number): Json {
    return this.#histories.get(key)?.findLast(({ version }) => version <= this.version - lag)?.object;
  }

  #newUid(): string {
    return `0000-${++this.#uids}`;
  }

  #timestamp(): string {
    return new Date(this.now()).toISOString().replace(/\.\d+Z$/, 'Z');
  }
}

/** `a=b` and `a in (b,c)`. */
const termsOf = (selector: string | null | undefined) =>
  (selector?.split(/,(?![^(]*\))/) ?? []).map((term) => {
    const [, key, one, several] = /^([^= ]+)(?:=(.*)| in \((.*)\))$/.exec(term)!;
    return { key, values: several?.split(',') ?? [one] };
  });

/** A DELETE with a body takes its options from there alone. */
const isDryRun = ({ method, query, body }: Request): boolean =>
  method === 'DELETE' && body ? (body.dryRun?.includes('All') ?? false) : query?.get('dryRun') === 'All';

const shown = ({ metadataOnly }: Request, object: Json) =>
  metadataOnly ? { metadata: object.metadata } : object;

const answer = (request: Request, object: Json, status = 200): HttpResponse => ({
  status,
  body: JSON.stringify(shown(request, object)),
});

/** As it would be stored: without undefined fields, or empty maps and lists in its metadata. */
function tidy(object: Json): Json {
  const isEmpty = (value: unknown) => typeof value === 'object' && Object.keys(value ?? {}).length === 0;
  const metadata = Object.fromEntries(Object.entries(object.metadata).filter(([, value]) => !isEmpty(value)));
  return JSON.parse(JSON.stringify({ ...object, metadata }));
}

/** RFC 7386. */
function merge(target: Json, patch: Json): Json {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const merged = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}
