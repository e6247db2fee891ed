// One set of credentials, its token and its catalog.
import { z } from 'zod';
import { some } from '../../../../lib/words.ts';
import { Refusal } from '../../common/refusal.ts';
import { type Server, ServerError, type ServerOptions } from '../../common/server.ts';
import type { CloudConfig } from './clouds-yaml.ts';

/** The part of a token's life after which it is replaced. */
const RENEW_AT = 0.8;
/** Keystone may lock out a user who keeps giving a wrong password. */
const AFTER_REFUSAL_MS = 60_000;

const TITLES = { network: 'Neutron', 'load-balancer': 'Octavia' } as const;
const VERSIONS = { network: 'v2.0', 'load-balancer': 'v2/lbaas' } as const;
export type ServiceType = keyof typeof TITLES;

const endpointSchema = z.object({ interface: z.string(), region_id: z.string().nullish(), url: z.string() });
const tokenSchema = z.object({
  token: z.object({
    issued_at: z.string(),
    expires_at: z.string(),
    catalog: z.array(z.object({ type: z.string(), endpoints: z.array(endpointSchema) })),
  }),
});
type Catalog = z.infer<typeof tokenSchema>['token']['catalog'];

interface Token {
  readonly value: string;
  readonly catalog: Catalog;
  readonly servers: Map<ServiceType, Server>;
}

export class Session {
  readonly #config: CloudConfig;
  readonly #serverFor: (options: ServerOptions) => Server;
  readonly #now: () => number;
  /** Callers share a login that is under way, and one that was refused. */
  #login: Promise<Token> | undefined;
  #renewAtMs = Infinity;

  constructor(config: CloudConfig, serverFor: (options: ServerOptions) => Server, now: () => number) {
    this.#config = config;
    this.#serverFor = serverFor;
    this.#now = now;
  }

  /** A request that gets 401 has had no effect, so even a write can be sent again with a new token. */
  async use<T>(type: ServiceType, request: (server: Server) => Promise<T>): Promise<T> {
    const login = this.#token();
    const server = this.#server(await login, type);
    try {
      return await request(server);
    } catch (error) {
      if (!(error instanceof ServerError && error.status === 401)) throw error;
      if (this.#login === login) this.#login = undefined;
      return request(this.#server(await this.#token(), type));
    }
  }

  #token(): Promise<Token> {
    if (this.#login && this.#now() < this.#renewAtMs) return this.#login;
    this.#renewAtMs = Infinity;
    this.#login = this.#logIn().catch((error: unknown) => {
      this.#renewAtMs = error instanceof Refusal ? this.#now() + AFTER_REFUSAL_MS : 0;
      throw error;
    });
    return this.#login;
  }

  async #logIn(): Promise<Token> {
    const { identityUrl: url, auth, ca, secret } = this.#config;
    const keystone = this.#serverFor({ title: 'Keystone', url, ca, secrets: spellingsOf(secret) });
    const call = { method: 'POST', path: 'auth/tokens', body: { auth }, accept: [401] } as const;
    const { status, headers, body } = await keystone.call(call);
    if (status === 401)
      throw new Refusal('InvalidCredentials', `Keystone at ${url} refuses the credentials in clouds.yaml`);
    const [value, reply] = [headers['x-subject-token'], tokenSchema.safeParse(body)];
    if (typeof value !== 'string' || !reply.success)
      throw new Refusal(
        'InvalidCredentials',
        `${url} gave no token with a catalog (is it Keystone's address?)`,
      );
    const { issued_at: issued, expires_at: expires, catalog } = reply.data.token;
    // Both times are Keystone's, so our own clock may be wrong.
    this.#renewAtMs = this.#now() + RENEW_AT * (Date.parse(expires) - Date.parse(issued));
    return { value, catalog, servers: new Map() };
  }

  #server({ value, catalog, servers }: Token, type: ServiceType): Server {
    const { ca, secret } = this.#config;
    const server =
      servers.get(type) ??
      this.#serverFor({
        title: TITLES[type],
        url: endpointIn(catalog, type, this.#config),
        ca,
        headers: { 'x-auth-token': value },
        secrets: [...spellingsOf(secret), value],
      });
    servers.set(type, server);
    return server;
  }
}

/** A server that quotes a request quotes its JSON. */
const spellingsOf = (secret: string): string[] => [JSON.stringify(secret).slice(1, -1), secret];

export function endpointIn(
  catalog: Catalog,
  type: ServiceType,
  wanted: Pick<CloudConfig, 'region' | 'interface'>,
): string {
  const all = catalog.filter((service) => service.type === type).flatMap(({ endpoints }) => endpoints);
  const matches = all.filter(
    (each) => each.interface === wanted.interface && (!wanted.region || each.region_id === wanted.region),
  );
  const [first] = matches;
  if (first && matches.every((each) => each.region_id === first.region_id))
    return `${first.url.replace(/(\/v2(\.0)?)?\/*$/, '')}/${VERSIONS[type]}`;
  const found = some(all.map((each) => `${each.interface} in ${each.region_id ?? 'no region'}`)) || 'none';
  const where = wanted.region ? ` in ${wanted.region}` : '';
  throw new Refusal(
    'NoEndpoint',
    `The catalog has ${first ? 'more than one' : 'no'} ${wanted.interface} endpoint of ${TITLES[type]}${where}; found: ${found} (see region_name and interface in clouds.yaml)`,
  );
}
