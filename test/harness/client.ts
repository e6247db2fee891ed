import { readdirSync, readFileSync, statSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parseAllDocuments } from 'yaml';
import { eventually } from './eventually.ts';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- tests look into whatever the server sends
export type Json = any;
export type Access = { server: string; ca: string; token: string; clientCert?: string; clientKey?: string };
type Resource = { apiVersion: string; kind: string; plural: string; namespaced: boolean };

export const RESERVATIONS = 'overlappingrangeipreservations';

const DISCOVERY = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
const discovered = new Map<string, Resource[]>();

/** The objects in a YAML file, or in a folder of them. */
export function readManifests(path: string): Json[] {
  if (!statSync(path).isDirectory()) {
    return parseAllDocuments(readFileSync(path, 'utf8')).flatMap((document) => document.toJS() ?? []);
  }
  const names = readdirSync(path).filter((name) => /(?<!^kustomization)\.ya?ml$/.test(name));
  return names.flatMap((name) => readManifests(join(path, name)));
}

/**
 * A plain REST client that shares no code with the product, so that it can judge it.
 * A `resource` is a plural ("ippools") or a kind ("IPPool"); a `name` may end in a subresource ("p/status").
 */
export class Client {
  readonly access: Access;
  /** The namespace of namespaced resources. Without one, `list` covers them all. */
  readonly name: string | undefined;

  constructor(access: Access, namespace?: string) {
    this.access = access;
    this.name = namespace;
  }

  /** Any request; no status is an error. */
  request(method: string, path: string, body?: Json, headers: Record<string, string> = {}) {
    const { server, ca, token } = this.access;
    const payload = body === undefined ? '' : JSON.stringify(body);
    const defaults = {
      authorization: `Bearer ${token}`,
      'content-type': 'application/json',
      'content-length': Buffer.byteLength(payload),
    };
    return new Promise<{ status: number; body: Json }>((resolve, reject) => {
      request(server + path, { method, ca, headers: { ...defaults, ...headers } }, (response) => {
        const isJson = response.headers['content-type']?.includes('json');
        text(response)
          .then((reply) =>
            resolve({ status: response.statusCode!, body: isJson ? JSON.parse(reply) : reply }),
          )
          .catch(reject);
      })
        .on('error', reject)
        .end(payload);
    });
  }

  async #send(method: string, path: string, body?: Json, headers?: Record<string, string>) {
    const reply = await this.request(method, path, body, headers);
    if (reply.status < 300) return reply.body;
    const message = `${method} ${path}: ${reply.status} ${reply.body.message ?? reply.body}`;
    throw Object.assign(new Error(message), { status: reply.status });
  }

  async #discover() {
    const lists = await Promise.all(
      ['/api', '/apis'].map((path) => this.#send('GET', path, undefined, { accept: DISCOVERY })),
    );
    const resources = lists
      .flatMap((list) => list.items)
      .flatMap(({ metadata, versions }) => versions.map((each: Json) => ({ metadata, ...each })))
      .flatMap(({ metadata, version, resources = [] }) =>
        resources.map((each: Json) => ({
          apiVersion: metadata.name ? `${metadata.name}/${version}` : version,
          kind: each.responseKind?.kind,
          plural: each.resource,
          namespaced: each.scope === 'Namespaced',
        })),
      );
    discovered.set(this.access.server, resources);
  }

  async #locate(resource: string, name?: string, namespace = this.name) {
    const known = () =>
      discovered.get(this.access.server)?.find((each) => [each.plural, each.kind].includes(resource));
    if (!known()) await this.#discover();
    const found = known();
    if (!found) throw new Error(`the API server has no resource "${resource}"`);
    const { apiVersion, kind, plural, namespaced } = found;
    const scope = namespaced && namespace ? `/namespaces/${namespace}` : '';
    const path = `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${scope}/${plural}${name ? `/${name}` : ''}`;
    return { path, type: { apiVersion, kind } };
  }

  async get(resource: string, name: string) {
    return this.#send('GET', (await this.#locate(resource, name)).path);
  }

  /** Like `get`, but undefined for an object that does not exist. */
  find(resource: string, name: string) {
    return this.get(resource, name).catch((error) =>
      error.status === 404 ? undefined : Promise.reject(error),
    );
  }

  async list(resource: string, query: Record<string, string> = {}): Promise<Json[]> {
    return (await this.#send('GET', `${(await this.#locate(resource)).path}?${new URLSearchParams(query)}`))
      .items;
  }

  /** `apiVersion` and `kind` may be left out. */
  async create(resource: string, object: Json) {
    const { path, type } = await this.#locate(resource, undefined, object.metadata?.namespace);
    return this.#send('POST', path, { ...type, ...object });
  }

  /** A merge patch, or a JSON patch if given an array. */
  async patch(resource: string, name: string, patch: Json) {
    const headers = { 'content-type': `application/${Array.isArray(patch) ? 'json' : 'merge'}-patch+json` };
    return this.#send('PATCH', (await this.#locate(resource, name)).path, patch, headers);
  }

  /** At once by default, since no kubelet would finish a pod's graceful deletion. */
  async delete(resource: string, name: string, options: Json = { gracePeriodSeconds: 0 }) {
    return this.#send('DELETE', (await this.#locate(resource, name)).path, options);
  }

  /** Applies objects, YAML files and folders of them, and waits until any CRDs among them are served. */
  async apply(sources: Json) {
    const objects = [sources]
      .flat()
      .flatMap((each) => (typeof each === 'string' ? readManifests(each) : each));
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    for (const object of objects) {
      const { path } = await this.#locate(object.kind, object.metadata.name, object.metadata.namespace);
      await this.#send('PATCH', `${path}?fieldManager=test&force=true`, object, headers);
      if (object.kind === 'CustomResourceDefinition')
        await eventually(() => this.list(object.spec.names.plural));
    }
  }
}
