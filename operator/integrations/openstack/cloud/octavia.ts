import { z } from 'zod';
import type { Call } from '../../common/server.ts';
import { type Identified, theOne } from './match.ts';
import { type Answer, type CatalogService, pathOf, type Query } from './service.ts';

const identified = z.object({ id: z.string(), name: z.string() });
const references = z.array(z.object({ id: z.string() }));
const part = identified.extend({
  tags: z.array(z.string()),
  provisioning_status: z.string(),
  admin_state_up: z.boolean(),
});
const balancerSchema = part.extend({
  description: z.string(),
  provider: z.string(),
  flavor_id: z.string().nullable(),
  vip_address: z.string().nullable(),
  vip_network_id: z.string().nullable(),
  vip_subnet_id: z.string().nullable(),
  vip_port_id: z.string().nullable(),
  created_at: z.string(),
  updated_at: z.string().nullable(),
  listeners: references,
  pools: references,
});
const listenerSchema = part.extend({
  protocol: z.string(),
  protocol_port: z.number(),
  default_pool_id: z.string().nullable(),
  allowed_cidrs: z.array(z.string()).nullish(),
});
const poolSchema = part.extend({
  lb_algorithm: z.string(),
  session_persistence: z.object({ type: z.string() }).nullish(),
  healthmonitor_id: z.string().nullish(),
  members: references,
});
const memberSchema = part.extend({
  address: z.string(),
  protocol_port: z.number(),
  weight: z.number(),
  backup: z.boolean(),
});
const monitorSchema = part.extend({ delay: z.number(), timeout: z.number(), max_retries: z.number() });

export type Part = z.infer<typeof part>;
export type Balancer = z.infer<typeof balancerSchema>;
export type Listener = z.infer<typeof listenerSchema>;
export type Member = z.infer<typeof memberSchema>;
export type Pool = Omit<z.infer<typeof poolSchema>, 'members'> & {
  readonly members: readonly Member[];
  readonly monitor?: z.infer<typeof monitorSchema>;
};

/** What a balancer has in it. */
export interface Parts {
  readonly listeners: readonly Listener[];
  readonly pools: readonly Pool[];
}

export class Octavia {
  readonly #service: CatalogService;

  constructor(service: CatalogService) {
    this.#service = service;
  }

  async balancers(filter: Query): Promise<Balancer[]> {
    return existing(await this.#service.list('loadbalancers', balancerSchema, filter));
  }

  async flavor(nameOrId: string): Promise<Identified> {
    return theOne('Flavor', nameOrId, await this.#service.list('flavors', identified, {}));
  }

  async partsOf({ id, listeners, pools }: Balancer): Promise<Parts> {
    const children = async <T extends Part>(path: string, schema: z.ZodType<T>, known: Balancer['pools']) => {
      if (known.length === 0) return [];
      const found = await this.#service.list(path, schema, { loadbalancer_id: id });
      // A filter that is not understood must not bring in the parts of another balancer.
      return existing(found).filter((child) => known.some((each) => each.id === child.id));
    };
    return {
      listeners: await children('listeners', listenerSchema, listeners),
      pools: await Promise.all(
        (await children('pools', poolSchema, pools)).map((pool) => this.#filled(pool)),
      ),
    };
  }

  /** Octavia takes no other write for that balancer until this one is done. */
  write(call: Call): Promise<Answer> {
    return this.#service.write(call);
  }

  async #filled(pool: z.infer<typeof poolSchema>): Promise<Pool> {
    const { id, members, healthmonitor_id: monitorId } = pool;
    const reply = z.object({ healthmonitor: monitorSchema });
    const [found, monitor] = await Promise.all([
      members.length > 0 ? this.#service.list(pathOf('pools', id, 'members'), memberSchema, {}) : [],
      monitorId ? this.#service.read(pathOf('healthmonitors', monitorId), reply) : undefined,
    ]);
    return { ...pool, members: existing(found), monitor: monitor?.healthmonitor };
  }
}

const existing = <T extends Part>(parts: readonly T[]): T[] =>
  parts.filter((each) => each.provisioning_status !== 'DELETED');
