import { z } from 'zod';
import { type Identified, theOne } from './match.ts';
import { type Answer, type CatalogService, pathOf, type Query } from './service.ts';

const identified = z.object({ id: z.string(), name: z.string() });
const networkSchema = identified.extend({ subnets: z.array(z.string()) });
const subnetSchema = identified.extend({ cidr: z.string(), gateway_ip: z.string().nullable() });
const pairSchema = z.object({ ip_address: z.string(), mac_address: z.string() });
const portSchema = identified.extend({
  description: z.string(),
  network_id: z.string(),
  mac_address: z.string(),
  device_id: z.string(),
  device_owner: z.string(),
  fixed_ips: z.array(z.object({ ip_address: z.string() })),
  tags: z.array(z.string()),
  revision_number: z.number(),
  // These three come from extensions, which a cloud may lack.
  allowed_address_pairs: z.array(pairSchema).default([]),
  security_groups: z.array(z.string()).default([]),
  port_security_enabled: z.boolean().default(true),
});
const portReply = z.object({ port: portSchema });

/** A schema that also says which fields to ask for. */
type Fields<T> = z.ZodType<T> & { readonly shape: object };

export type Network = z.infer<typeof networkSchema>;
export type Subnet = z.infer<typeof subnetSchema>;
export type Pair = z.infer<typeof pairSchema>;
export type Port = z.infer<typeof portSchema>;

export class Neutron {
  readonly #service: CatalogService;

  constructor(service: CatalogService) {
    this.#service = service;
  }

  /** Among all that the project can see, since a shared or external network belongs to another. */
  network(nameOrId: string): Promise<Network> {
    return this.#find('Network', 'networks', networkSchema, nameOrId);
  }

  securityGroup(nameOrId: string): Promise<Identified> {
    return this.#find('SecurityGroup', 'security-groups', identified, nameOrId);
  }

  subnets(networkId: string): Promise<Subnet[]> {
    return this.#list('subnets', subnetSchema, { network_id: networkId });
  }

  ports(filter: Query): Promise<Port[]> {
    return this.#list('ports', portSchema, filter);
  }

  async port(id: string): Promise<Port | undefined> {
    return (await this.#service.read(pathOf('ports', id), portReply))?.port;
  }

  async createPort(port: object): Promise<Answer<Port>> {
    return portIn(await this.#service.write({ method: 'POST', path: 'ports', body: { port } }));
  }

  /** Refused with 412 if the port has changed since it was read. */
  async updatePort({ id, revision_number: revision }: Port, port: object): Promise<Answer<Port>> {
    const headers = { 'if-match': `revision_number=${revision}` };
    return portIn(
      await this.#service.write({ method: 'PUT', path: pathOf('ports', id), body: { port }, headers }),
    );
  }

  /** For fields that are ours alone, whatever else has changed. */
  async updateOwnPort({ id }: Port, port: object): Promise<Answer<Port>> {
    return portIn(await this.#service.write({ method: 'PUT', path: pathOf('ports', id), body: { port } }));
  }

  deletePort({ id }: Port): Promise<Answer> {
    return this.#service.write({ method: 'DELETE', path: pathOf('ports', id) });
  }

  /** Replaces all of them, in one step. */
  setTags({ id }: Port, tags: readonly string[]): Promise<Answer> {
    return this.#service.write({ method: 'PUT', path: pathOf('ports', id, 'tags'), body: { tags } });
  }

  addTag({ id }: Port, tag: string): Promise<Answer> {
    return this.#service.write({ method: 'PUT', path: pathOf('ports', id, 'tags', tag) });
  }

  removeTag({ id }: Port, tag: string): Promise<Answer> {
    return this.#service.write({ method: 'DELETE', path: pathOf('ports', id, 'tags', tag) });
  }

  #list<T>(path: string, schema: Fields<T>, filter: Query): Promise<T[]> {
    return this.#service.list(path, schema, { ...filter, fields: Object.keys(schema.shape) });
  }

  async #find<T extends Identified>(
    kind: string,
    path: string,
    schema: Fields<T>,
    wanted: string,
  ): Promise<T> {
    for (const field of ['name', 'id']) {
      const found = await this.#list(path, schema, { [field]: wanted });
      if (found.length > 0) return theOne(kind, wanted, found);
    }
    // The whole list may be long, and only serves to say what there is.
    return theOne(kind, wanted, await this.#list(path, schema, {}));
  }
}

const portIn = (answer: Answer): Answer<Port> =>
  answer.kind === 'done' ? { kind: 'done', value: portReply.parse(answer.value).port } : answer;
