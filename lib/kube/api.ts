import { isObject, messageOf, tryJson } from '../unknown.ts';
import { ApiError, errorFor, reasonOf, saysAbsent, saysTooLarge } from './api-error.ts';
import { backoffMs, type Budget, overrun, pauseWithin } from './budget.ts';
import { type KubeObject, type Metadata, pathOf, type Resource } from './resource.ts';
import { type Clock, type HttpRequest, type HttpResponse, systemClock, type Transport } from './transport.ts';

const DEFAULT_ATTEMPTS = 12;
const DEFAULT_LIMIT_MS = 60_000;
/** Without a budget, a page may take this long as long as it keeps coming. */
const PAGE_LIMIT_MS = 30 * 60_000;
const PAGE_SIZE = 500;
const JSON_TYPE = 'application/json';
const metadataType = (kind: string): string => `${JSON_TYPE};as=${kind};g=meta.k8s.io;v=v1,${JSON_TYPE}`;

/**
 * `conflict`: the object exists already, has changed or is gone. Because writes are retried, the change that got in
 * the way may be this very write, whose first reply was lost. Read again to learn what holds.
 */
export type Write<T> = { readonly kind: 'stored'; readonly object: T } | { readonly kind: 'conflict' };

/** `absent`: it was gone already. `draining`: it stays until its finalizers are removed. */
export type Deletion = 'gone' | 'absent' | 'draining' | 'conflict';

export interface ListOptions {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Answer from the server's cache, which may lag. */
  readonly cached?: boolean;
  /** With `cached`: the cache must have reached this version of the same kind. */
  readonly notOlderThan?: string;
  /** The size of a page. */
  readonly limit?: number;
  /** Items carry only their metadata. */
  readonly metadataOnly?: boolean;
}

export interface Page<T> {
  readonly items: T[];
  readonly metadata: {
    readonly resourceVersion?: string;
    readonly continue?: string;
    readonly remainingItemCount?: number;
  };
}

interface Exchange extends Pick<HttpRequest, 'method' | 'path'> {
  /** For error messages: `cannot <action>`. */
  readonly action: string;
  readonly body?: unknown;
  readonly accept?: string;
  /** The reply may be large. */
  readonly page?: boolean;
}

/** The Kubernetes API. Reads are uncached, and every write is conditional, which makes it safe to send again. */
export class Api {
  readonly clock: Clock;
  readonly #transport: Transport;
  readonly #budget: Budget | undefined;
  #failed = { requests: 0 };

  constructor(transport: Transport, clock: Clock = systemClock, budget?: Budget) {
    this.#transport = transport;
    this.clock = clock;
    this.#budget = budget;
  }

  /** The same connection, with all requests inside one budget. Without one, each request has a minute. */
  within(budget: Budget): Api {
    const view = new Api(this.#transport, this.clock, budget);
    view.#failed = this.#failed;
    return view;
  }

  /**
   * Grows when a request gets no reply or a 5xx, and when a connection closes. The server may then have come back
   * from a backup, where a remembered resourceVersion names other content.
   */
  get interruptions(): number {
    return this.#failed.requests + (this.#transport.closedConnections?.() ?? 0);
  }

  /** Grows when a request gets no reply or a 5xx. Only then can one write be stored twice, or later than it seems. */
  get failedRequests(): number {
    return this.#failed.requests;
  }

  get budget(): Budget {
    return this.#budget ?? { deadlineMs: this.clock.now() + DEFAULT_LIMIT_MS };
  }

  async get<T extends KubeObject>(resource: Resource<T>, namespace: string | undefined, name: string) {
    return this.#read<T>(resource, namespace, name, JSON_TYPE);
  }

  async getMetadata(resource: Resource<KubeObject>, namespace: string | undefined, name: string) {
    return this.#read<KubeObject>(resource, namespace, name, metadataType('PartialObjectMetadata'));
  }

  async *pages<T extends KubeObject>(resource: Resource<T>, namespace?: string, options: ListOptions = {}) {
    const query = new URLSearchParams(
      options.cached ? { resourceVersion: '0' } : { limit: String(options.limit ?? PAGE_SIZE) },
    );
    if (options.cached && options.notOlderThan) {
      query.set('resourceVersion', options.notOlderThan);
      query.set('resourceVersionMatch', 'NotOlderThan');
    }
    if (options.labelSelector) query.set('labelSelector', options.labelSelector);
    if (options.fieldSelector) query.set('fieldSelector', options.fieldSelector);
    const accept = options.metadataOnly ? metadataType('PartialObjectMetadataList') : JSON_TYPE;
    const action = `list ${resource.plural}`;
    for (;;) {
      const path = `${pathOf(resource, namespace)}?${query.toString()}`;
      const { response, document } = await this.#send({ method: 'GET', path, action, accept, page: true });
      if (!document) throw errorFor(resource, action, response);
      const { items, metadata } = document as Partial<Page<T>>;
      const page: Page<T> = { items: items ?? [], metadata: metadata ?? {} };
      yield page;
      if (!page.metadata.continue) return;
      query.set('continue', page.metadata.continue);
    }
  }

  async list<T extends KubeObject>(
    resource: Resource<T>,
    namespace?: string,
    options?: ListOptions,
  ): Promise<T[]> {
    const pages: T[][] = [];
    for await (const page of this.pages(resource, namespace, options)) pages.push(page.items);
    return pages.flat();
  }

  /** How many objects of a kind there are in all, as far as the server says. */
  async count(resource: Resource<KubeObject>): Promise<number | undefined> {
    const { value } = await this.pages(resource, undefined, { metadataOnly: true, limit: 1 }).next();
    const rest = value?.metadata.continue ? value.metadata.remainingItemCount : 0;
    return rest === undefined ? undefined : rest + (value?.items.length ?? 0);
  }

  /** A dry run stores nothing. It meets a conflict only after permissions, schema and admission have let it pass. */
  create<T extends KubeObject>(resource: Resource<T>, object: T, { dryRun = false } = {}): Promise<Write<T>> {
    const { namespace, name } = object.metadata;
    const body = { ...object, apiVersion: resource.apiVersion, kind: resource.kind };
    const action = `create ${resource.kind} ${name}`;
    const path = pathOf(resource, namespace) + (dryRun ? '?dryRun=All' : '');
    return this.#write(resource, name, { method: 'POST', path, action, body });
  }

  /** Replaces the object, or its status, if it is still at the version that it carries. */
  update<T extends KubeObject>(resource: Resource<T>, object: T, part?: 'status'): Promise<Write<T>> {
    const { namespace, name } = object.metadata;
    const metadata = { ...object.metadata, resourceVersion: versionOf(object.metadata) };
    const body = { ...object, metadata, apiVersion: resource.apiVersion, kind: resource.kind };
    const path = pathOf(resource, namespace, name) + (part ? `/${part}` : '');
    return this.#write(resource, name, {
      method: 'PUT',
      path,
      action: `update ${resource.kind} ${name}`,
      body,
    });
  }

  /** A JSON merge patch, applied only if the object is still at the version in `from`. The reply is metadata alone. */
  patch(
    resource: Resource<KubeObject>,
    from: Metadata,
    changes: { readonly metadata?: object; readonly [field: string]: unknown },
    part?: 'status',
  ): Promise<Write<KubeObject>> {
    return this.#write(resource, from.name, {
      method: 'PATCH',
      path: pathOf(resource, from.namespace, from.name) + (part ? `/${part}` : ''),
      action: `patch ${resource.kind} ${from.name}`,
      body: { ...changes, metadata: { ...changes.metadata, resourceVersion: versionOf(from) } },
      accept: metadataType('PartialObjectMetadata'),
    });
  }

  /** Deletes exactly the object and version in `from`. */
  async delete(resource: Resource<KubeObject>, from: Metadata): Promise<Deletion> {
    const action = `delete ${resource.kind} ${from.name}`;
    const body = { preconditions: { uid: from.uid, resourceVersion: versionOf(from) } };
    const path = pathOf(resource, from.namespace, from.name);
    const { response, document } = await this.#send({ method: 'DELETE', path, action, body });
    if ((document as Partial<KubeObject> | undefined)?.metadata?.finalizers?.length) return 'draining';
    if (document) return 'gone';
    if (saysAbsent(response, from.name)) return 'absent';
    if (response.status === 409) return 'conflict';
    throw errorFor(resource, action, response);
  }

  async #read<T>(
    resource: Resource<KubeObject>,
    namespace: string | undefined,
    name: string,
    accept: string,
  ) {
    const action = `get ${resource.kind} ${name}`;
    const path = pathOf(resource, namespace, name);
    const { response, document } = await this.#send({ method: 'GET', path, action, accept });
    if (document || saysAbsent(response, name)) return document as T | undefined;
    throw errorFor(resource, action, response);
  }

  async #write<T>(resource: Resource<KubeObject>, name: string, exchange: Exchange): Promise<Write<T>> {
    const { response, document } = await this.#send(exchange);
    if (document) return { kind: 'stored', object: document as T };
    if (response.status === 409 || saysAbsent(response, name)) return { kind: 'conflict' };
    throw errorFor(resource, exchange.action, response);
  }

  /** Tries until the server gives a definite answer. `document` is set for a success. */
  async #send(exchange: Exchange): Promise<{ response: HttpResponse; document?: object }> {
    const { budget, clock } = this;
    const request = requestFor(exchange);
    let [failures, problem] = [0, ''];
    for (;;) {
      const stop = overrun(budget, clock, exchange.action);
      if (stop) throw problem ? unavailable(exchange, problem) : stop;
      let pauseMs: number | undefined;
      try {
        const stallMs = Math.min(5000 * (failures + 1), 15_000);
        const response = await this.#transport({
          ...request,
          stallMs,
          timeoutMs: exchange.page && !this.#budget ? PAGE_LIMIT_MS : budget.deadlineMs - clock.now(),
        });
        if (response.status >= 500) this.#failed.requests++;
        const answer = definiteAnswer(response);
        if (answer) return answer;
        problem = reasonOf(response);
        // Being told to wait is not a failure: only the deadline bounds it.
        if (response.status === 429 && response.retryAfterMs)
          pauseMs = response.retryAfterMs * (1 + clock.random() / 4);
      } catch (error) {
        this.#failed.requests++;
        if (error instanceof ApiError) throw error;
        problem = messageOf(error);
      }
      if (pauseMs === undefined && ++failures >= (budget.attempts ?? DEFAULT_ATTEMPTS)) {
        throw unavailable(exchange, problem);
      }
      pauseMs ??= backoffMs(clock, failures, 25, 2000);
      await pauseWithin(budget, clock, pauseMs);
      if (budget.mayRepeat?.() === false) throw unavailable(exchange, problem);
    }
  }
}

function requestFor({
  method,
  path,
  body,
  accept = JSON_TYPE,
  page,
}: Exchange): Omit<HttpRequest, 'stallMs' | 'timeoutMs'> {
  if (page) return { method, path, headers: { accept, 'accept-encoding': 'gzip' } };
  if (body === undefined) return { method, path, headers: { accept } };
  const type = method === 'PATCH' ? 'application/merge-patch+json' : JSON_TYPE;
  return { method, path, headers: { accept, 'content-type': type }, body: JSON.stringify(body) };
}

function definiteAnswer(response: HttpResponse): { response: HttpResponse; document?: object } | undefined {
  if (response.status < 300) {
    const document = tryJson(response.body);
    return isObject(document) ? { response, document } : undefined;
  }
  const passing = response.status === 408 || response.status === 429 || response.status >= 500;
  return passing && !saysTooLarge(response) ? undefined : { response };
}

const unavailable = ({ action }: Exchange, problem: string): ApiError =>
  new ApiError('unavailable', `cannot ${action}: the Kubernetes API server is unavailable: ${problem}`);

function versionOf({ name, resourceVersion }: Metadata): string {
  if (!resourceVersion) throw new Error(`refusing an unconditional write to ${name}`);
  return resourceVersion;
}
