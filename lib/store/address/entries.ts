// The Go plugins, and networks without reservations, leave pool entries that no reservation protects.
import { type Cidr, overlaps, parseCidr } from '../../address/cidr.ts';
import { ifReadable } from '../../kube/tables.ts';
import type { Metadata } from '../../kube/resource.ts';
import { IP_POOLS } from '../../records/kinds.ts';
import { joined } from '../../records/names.ts';
import { type Backend, readReservations } from '../common/reservations.ts';
import { type Entry, type ParsedPool, readPool } from '../format/ippool.ts';
import { POOL_ANNOTATIONS, type PoolRef } from '../pool.ts';

const ENTRIES_TRIED = 8;

/** What the IPPools that overlap a pool held at one moment. */
export interface KnownEntries {
  readonly readAtMs: number;
  /** The names of those pools, apart from its own. */
  readonly others: readonly string[];
  /** Undefined for an entry that cannot be read. */
  readonly taken: ReadonlyMap<bigint, Entry | undefined>;
  /** The `podref`s in its own IPPool. */
  readonly refs: ReadonlySet<string>;
  /** A network without reservations seems to use one of them, and would not notice a sole record. */
  readonly unreserved: boolean;
}

/** `others` saves the list of pools. */
export async function readEntries(
  backend: Backend,
  pool: PoolRef,
  others?: readonly string[],
): Promise<KnownEntries> {
  const { api, namespace } = backend;
  const readAtMs = api.clock.now();
  const read = async (name: string): Promise<ParsedPool | undefined> => {
    const object = await api.get(IP_POOLS, namespace, name);
    return object && readPool(object);
  };
  const [own, names] = await Promise.all([read(pool.name), others ?? overlappingPools(backend, pool)]);
  const pools = [...(await Promise.all(names.map(read))), own].filter((each) => each !== undefined);
  const taken = new Map<bigint, Entry | undefined>();
  for (const { entries, blocked } of pools) {
    for (const [value, entry] of entries) if (!entry.cooldown || !taken.has(value)) taken.set(value, entry);
    for (const value of blocked) taken.set(value, undefined);
  }
  const unreserved =
    own !== undefined &&
    (own.metadata.annotations?.[POOL_ANNOTATIONS.unreserved] !== undefined ||
      (pool.defaultLayout !== undefined && (await lacksReservations(backend, pool, own))));
  const refs = new Set(own?.entries.values().map(({ podref }) => podref));
  return { readAtMs, others: names, taken, refs, unreserved };
}

async function overlappingPools({ api, namespace }: Backend, pool: PoolRef): Promise<string[]> {
  const heads = await ifReadable(api.list(IP_POOLS, namespace, { cached: true, metadataOnly: true }));
  return (heads ?? []).flatMap(({ metadata }) => {
    const subnet = metadata.name === pool.name ? undefined : subnetIn(metadata, pool.networkName);
    return subnet && overlaps(subnet, pool.subnet) ? metadata.name : [];
  });
}

/** The subnet at the end of a pool's name, if the pool is of this network. */
function subnetIn({ name, annotations }: Metadata, networkName: string): Cidr | undefined {
  if ((annotations?.[POOL_ANNOTATIONS.networkName] ?? networkName) !== networkName) return undefined;
  const front = joined(networkName, annotations?.[POOL_ANNOTATIONS.node]);
  if (front && !name.startsWith(`${front}-`)) return undefined;
  return parseCidr(
    name
      .slice(front ? front.length + 1 : 0)
      .replace(/-(\d+)$/, '/$1')
      .replaceAll('-', ':'),
  );
}

/** Release 0.1 and the Go plugins do not say so on the pool. */
async function lacksReservations(backend: Backend, { networkName }: PoolRef, { entries }: ParsedPool) {
  const sample = [...entries.values()].filter(({ cooldown }) => !cooldown).slice(-ENTRIES_TRIED);
  const found = await Promise.all(
    sample.map(({ address }) => readReservations(backend, networkName, address)),
  );
  return found.some((each) => each.length === 0);
}
