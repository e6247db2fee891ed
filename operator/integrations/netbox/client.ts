// NetBox's REST API, for both integrations.
import { z } from 'zod';
import { escapeText } from '../../../lib/escape.ts';
import { isObject } from '../../../lib/unknown.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { Refusal } from '../common/refusal.ts';
import { fromSecret } from '../common/secret.ts';
import { type Call, type Reply, type Server, ServerError, serverFactory } from '../common/server.ts';
import { type Credentials, readCredentials } from './credentials.ts';

const PAGE_SIZE = 1000;
const LONGEST_QUOTE = 300;
/** NetBox's usual server refuses a request line of more than 4 KB, and an IPv6 prefix can take 70 bytes of it. */
export const MOST_FILTER_VALUES = 50;
export const LONGEST_DESCRIPTION = 200;

export const REFERENCE = z.object({ id: z.int() });
export const CHOICE = z.object({ value: z.string() });

type Listed = z.ZodObject & z.ZodType<{ id: number }>;

/** The text as NetBox would store it in a field of that length. */
export const fitted = (text: string, most: number): string =>
  Array.from(text.trim()).slice(0, most).join('').trim();

export const batches = <T>(items: readonly T[], size: number): T[][] =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, n) => items.slice(n * size, (n + 1) * size));

/** Gives the function that gives the client for the Secret as it now is. */
export function netBoxFrom(context: OperatorContext, integration: string): () => Promise<NetBox> {
  const serverFor = serverFactory(context, integration);
  return fromSecret(context, context.flags.netboxSecret, (data, secretTitle) => {
    const credentials = readCredentials(data, secretTitle);
    const { url, authorization, ca, secrets } = credentials;
    const server = serverFor({ title: 'NetBox', url: `${url}/api`, headers: { authorization }, ca, secrets });
    return new NetBox(server, credentials, secretTitle);
  });
}

export class NetBox {
  readonly #server: Server;
  readonly #credentials: Credentials;
  readonly #secretTitle: string;

  constructor(server: Server, credentials: Credentials, secretTitle: string) {
    this.#server = server;
    this.#credentials = credentials;
    this.#secretTitle = secretTitle;
  }

  /** An object's page. NetBox's own idea of its address may be one from behind a proxy. */
  linkTo(path: string, id: number): string {
    return `${this.#credentials.url}/${path}${id}/`;
  }

  call(call: Call): Promise<Reply> {
    return this.#explained(this.#server.call(call));
  }

  /** At least the objects that match: NetBox ignores a filter that it does not know, so check each of them. */
  list<Schema extends Listed>(path: string, schema: Schema, filters: Call['query'] = {}) {
    const page = z
      .object({ results: z.array(schema), next: z.string().nullable() })
      .transform(({ results, next }) => ({ items: results, next }));
    // `start` pages by ID. By offset, as before NetBox 4.6, a deletion between two pages hides another object.
    const query = { ...filters, fields: Object.keys(schema.shape).join(), limit: PAGE_SIZE, start: 0 };
    return this.#explained(this.#server.list(page, { path, query }));
  }

  /** Like `list`, for any number of values of one filter. */
  async listAny<Schema extends Listed>(
    path: string,
    schema: Schema,
    [filter, values]: readonly [string, readonly string[]],
    filters?: Call['query'],
  ): Promise<z.output<Schema>[]> {
    const found = new Map<number, z.output<Schema>>();
    for (const batch of batches([...new Set(values)], MOST_FILTER_VALUES))
      for (const each of await this.list(path, schema, { ...filters, [filter]: batch }))
        found.set(each.id, each);
    return [...found.values()];
  }

  /** Text from NetBox, or the messages in a reply of 400, fit for a condition. */
  quote(said: unknown): string {
    const text = this.#credentials.secrets.reduce((all, each) => all.replaceAll(each, '***'), wordsOf(said));
    return escapeText(fitted(text, LONGEST_QUOTE));
  }

  #explained<T>(reply: Promise<T>): Promise<T> {
    return reply.catch((error: unknown) => {
      if (!(error instanceof ServerError) || (error.status !== 401 && error.status !== 403)) throw error;
      const remedy = `check the token in ${this.#secretTitle}, and its permissions in NetBox`;
      throw new Refusal('AccessDenied', `${error.message}; ${remedy}`);
    });
  }
}

function wordsOf(said: unknown): string {
  if (Array.isArray(said)) return said.map(wordsOf).join(' ');
  if (!isObject(said)) return typeof said === 'string' ? said : 'no reason was given';
  return Object.entries(said)
    .map(([field, messages]) => (field === '__all__' ? '' : `${field}: `) + wordsOf(messages))
    .join(' ');
}
