// What Neutron's and Octavia's APIs have in common.
import { z } from 'zod';
import { type Call, ServerError } from '../../common/server.ts';
import type { ServiceType, Session } from './session.ts';

const REFUSALS = [400, 403, 404, 409, 412];

export type Query = NonNullable<Call['query']>;

/** The write has had no effect. */
export interface Refused {
  readonly kind: 'refused';
  readonly status: number;
  readonly message: string;
}

export type Answer<T = unknown> = { readonly kind: 'done'; readonly value: T } | Refused;

export const pathOf = (...parts: string[]): string => parts.map(encodeURIComponent).join('/');

const linksSchema = z.array(z.object({ rel: z.string(), href: z.string() })).default([]);

export class CatalogService {
  readonly #session: Session;
  readonly #type: ServiceType;

  constructor(session: Session, type: ServiceType) {
    this.#session = session;
    this.#type = type;
  }

  /** Undefined if there is no such thing. */
  async read<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
    try {
      return await this.#session.use(this.#type, (server) => server.read(schema, { path }));
    } catch (error) {
      if (error instanceof ServerError && error.status === 404) return undefined;
      throw error;
    }
  }

  list<T>(path: string, item: z.ZodType<T>, query: Query): Promise<T[]> {
    const key = path.replace(/.*\//, '').replace('-', '_');
    const page = z
      .record(z.string(), z.unknown())
      .transform((reply): unknown => ({ items: reply[key], links: reply[`${key}_links`] }))
      .pipe(z.object({ items: z.array(item), links: linksSchema }))
      .transform(({ items, links }) => ({ items, next: links.find(({ rel }) => rel === 'next')?.href }));
    return this.#session.use(this.#type, (server) => server.list(page, { path, query }));
  }

  /** It throws when the outcome is unknown. */
  write(call: Call): Promise<Answer> {
    return this.#session.use(this.#type, async (server): Promise<Answer> => {
      try {
        return { kind: 'done', value: (await server.call(call)).body };
      } catch (error) {
        if (!(error instanceof ServerError && error.status && REFUSALS.includes(error.status))) throw error;
        return { kind: 'refused', status: error.status, message: error.message };
      }
    });
  }
}
