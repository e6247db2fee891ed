// How every integration calls an HTTP server other than Kubernetes.
import { Agent as HttpAgent, type IncomingHttpHeaders } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import got, { type Got } from 'got';
import pThrottle from 'p-throttle';
import { z } from 'zod';
import { escapeText } from '../../../lib/escape.ts';
import { messageOf, tryJson } from '../../../lib/unknown.ts';
import type { OperatorContext } from '../../runtime/context.ts';

const TIMEOUT_MS = 60_000;
const MOST_PAGES = 2000;
const LONGEST_QUOTE = 300;

export interface ServerOptions {
  /** For messages: `NetBox`. */
  readonly title: string;
  /** Paths start from it. */
  readonly url: string;
  readonly ca?: string;
  readonly insecure?: boolean;
  readonly headers?: Readonly<Record<string, string>>;
  /** Blotted out of every error. */
  readonly secrets: readonly string[];
  readonly requestsPerSecond?: number;
}

export interface Call {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Without a slash in front. Put what came from elsewhere through `encodeURIComponent`. */
  readonly path: string;
  /** A list repeats its key. */
  readonly query?: Readonly<
    Record<string, string | number | boolean | readonly (string | number)[] | undefined>
  >;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: unknown;
  /** Statuses from 300 up that are an answer, not an error. */
  readonly accept?: readonly number[];
}

export interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: unknown;
}

/** Without `status` no reply came, so a write may have happened, or may yet. The message is safe to show. */
export class ServerError extends Error {
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

/**
 * Makes the servers of one integration's run, which share connections and `whereabouts_<name>_requests_total`. Only reads
 * are retried here: after a failed write, the reconcile runs again and first finds out what exists.
 */
export function serverFactory({ metrics, signal, holds }: OperatorContext, name: string) {
  const help = 'Requests to the server, by method and status; "none" when no reply came.';
  const requests = metrics.counter(`whereabouts_${name}_requests_total`, help, 'method', 'status');
  const settings = { keepAlive: true, maxSockets: 8, proxyEnv: process.env };
  const agent = { http: new HttpAgent(settings), https: new HttpsAgent(settings) };
  signal.addEventListener('abort', () => Object.values(agent).forEach((each) => each.destroy()));
  const client = got.extend({
    agent,
    signal,
    throwHttpErrors: false,
    // A redirect could carry the credentials to another host.
    followRedirect: false,
    timeout: { connect: 10_000, request: TIMEOUT_MS },
    retry: { limit: 1, methods: ['GET'], maxRetryAfter: 10_000 },
    headers: { accept: 'application/json', 'user-agent': 'whereabouts-operator' },
    hooks: {
      beforeRequest: [
        () => {
          if (!holds()) throw new Error('this replica no longer leads');
        },
      ],
    },
  });
  return (options: ServerOptions) =>
    new Server(client, options, (method, status) => requests.inc({ method, status: status ?? 'none' }));
}

export class Server {
  readonly #client: Got;
  readonly #options: ServerOptions;
  readonly #count: (method: string, status?: number) => void;
  readonly #turn: () => Promise<unknown>;

  constructor(client: Got, options: ServerOptions, count: (method: string, status?: number) => void) {
    const { url, ca, insecure, headers, requestsPerSecond = 20 } = options;
    const https = { certificateAuthority: ca, rejectUnauthorized: !insecure };
    this.#client = client.extend({ prefixUrl: url, https, headers });
    this.#options = options;
    this.#count = count;
    this.#turn = pThrottle({ limit: requestsPerSecond, interval: 1000 })(() => Promise.resolve());
  }

  async call(call: Call): Promise<Reply> {
    const { method = 'GET', path, query = {}, headers, body, accept } = call;
    const searchParams = new URLSearchParams(
      Object.entries(query).flatMap(([key, value]) =>
        [value ?? []].flat().map((each): [string, string] => [key, String(each)]),
      ),
    );
    await this.#turn();
    const response = await this.#client(path, { method, searchParams, headers, json: body }).catch(
      (error: unknown) => {
        this.#count(method);
        // No `cause`: the library's error holds the request's headers.
        throw this.#error(call, `got no reply: ${messageOf(error)}`);
      },
    );
    const status = response.statusCode;
    this.#count(method, status);
    if (status >= 300 && !accept?.includes(status))
      throw this.#error(call, `got HTTP ${status}: ${response.body}`, status);
    return { status, headers: response.headers, body: tryJson(response.body) };
  }

  async read<T>(schema: z.ZodType<T>, call: Call): Promise<T> {
    const { body, status } = await this.call(call);
    const parsed = schema.safeParse(body);
    if (parsed.success) return parsed.data;
    throw this.#error(call, `got a reply of another shape: ${z.prettifyError(parsed.error)}`, status);
  }

  /** All pages. Of the link to the next only the query is used, since its host may be wrong or another's. */
  async list<T>(page: z.ZodType<{ items: T[]; next?: string | null }>, call: Call): Promise<T[]> {
    const pages: T[][] = [];
    for (let { query } = call; pages.length < MOST_PAGES;) {
      const { items, next } = await this.read(page, { ...call, query });
      pages.push(items);
      if (!next || items.length === 0) return pages.flat();
      const { searchParams } = new URL(next, this.#options.url);
      query = Object.fromEntries(searchParams.keys().map((key) => [key, searchParams.getAll(key)]));
    }
    throw this.#error(call, `has more than ${MOST_PAGES} pages`);
  }

  #error({ method = 'GET', path }: Call, problem: string, status?: number): ServerError {
    const { title, secrets } = this.#options;
    const open = secrets.filter(Boolean).reduce((text, secret) => text.replaceAll(secret, '***'), problem);
    const line = escapeText(open.replace(/\s+/g, ' ').trim().slice(0, LONGEST_QUOTE));
    return new ServerError(`${title}: ${method} /${path} ${line}`, status);
  }
}
