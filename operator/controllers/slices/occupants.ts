import { masked, parseCidr } from '../../../lib/address/cidr.ts';
import { type Assignment, assignmentsIn, type Occupant } from '../../../lib/allocation/slice-plan.ts';
import { inParallel } from '../../../lib/concurrency.ts';
import type { Api } from '../../../lib/kube/api.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { IP_POOLS, type IPPool, NODE_SLICE_POOLS } from '../../../lib/records/kinds.ts';
import { poolName, rangeSuffix } from '../../../lib/records/names.ts';
import { SLICE_POOL_ANNOTATIONS } from '../../../lib/records/slice-pool.ts';
import { POOL_ANNOTATIONS } from '../../../lib/store/pool.ts';

const REQUESTS_AT_ONCE = 16;

/** Where one network's slices have their IPPools. */
export interface Space {
  readonly api: Api;
  readonly namespace: string;
  readonly networkName: string;
}

/** What else is in the cluster, by name. */
export interface Surroundings {
  readonly nodes: ReadonlySet<string>;
  readonly networkNames: ReadonlySet<string>;
}

const poolOf = ({ networkName }: Space, { node, slice }: Assignment): string =>
  poolName(networkName, slice, node);

/** Even an entry that cannot be read may stand for a live address. */
const hasEntries = (pool: IPPool | undefined): boolean =>
  Object.keys(pool?.spec?.allocations ?? {}).length > 0;

const readPools = ({ api, namespace }: Space, names: readonly string[]) =>
  inParallel(names, REQUESTS_AT_ONCE, (name) => api.get(IP_POOLS, namespace, name));

/** Deletes the pools that are still as they were read. */
export async function deletePools({ api }: Space, pools: Iterable<IPPool | undefined>): Promise<void> {
  const found = [...pools].filter((pool) => pool !== undefined);
  await inParallel(found, REQUESTS_AT_ONCE, ({ metadata }) => api.delete(IP_POOLS, metadata));
}

/** The slices that have no entry, each with its pool if it has one. */
export async function findEmpty(space: Space, slices: readonly Assignment[]) {
  const pools = await readPools(
    space,
    slices.map((each) => poolOf(space, each)),
  );
  return new Map(slices.flatMap((each, at) => (hasEntries(pools[at]) ? [] : [[each, pools[at]] as const])));
}

/**
 * Who may be using slices beyond those `listed` in the NodeSlicePool `name`. Call it after reading that list: the
 * plugin reads the list again after its write, so an ADD that succeeds in an unlisted slice has its entry here.
 */
export async function findOccupants(
  space: Space,
  name: string,
  listed: readonly Assignment[],
  around: Surroundings,
): Promise<Occupant[]> {
  const { api, namespace, networkName } = space;
  // Only networks without a name share their addresses among several NodeSlicePools, one for each range.
  const siblings = (networkName ? [] : await api.list(NODE_SLICE_POOLS, namespace)).filter(
    ({ metadata }) =>
      metadata.name !== name && metadata.annotations?.[SLICE_POOL_ANNOTATIONS.networkName] === '',
  );
  const known = new Set(listed.map((each) => poolOf(space, each)));
  const strays = (await api.list(IP_POOLS, namespace, { metadataOnly: true }))
    .filter(({ metadata }) => !known.has(metadata.name) && mayBeSlice(metadata, networkName))
    .map(({ metadata }) => metadata.name);
  return [
    ...(await readPools(space, strays)).flatMap(
      (pool) => (pool && occupantOf(pool, networkName, around)) ?? [],
    ),
    ...siblings.flatMap(assignmentsIn).map((each) => ({ ...each, state: 'listed' as const })),
  ];
}

const prefixOf = (networkName: string): string => networkName && `${networkName}-`;

function mayBeSlice({ name, annotations = {} }: Metadata, networkName: string): boolean {
  const noted = annotations[POOL_ANNOTATIONS.networkName];
  if (noted === undefined) return name.startsWith(prefixOf(networkName));
  return noted === networkName && POOL_ANNOTATIONS.node in annotations;
}

function occupantOf(pool: IPPool, networkName: string, around: Surroundings): Occupant | undefined {
  const { name, annotations, deletionTimestamp } = pool.metadata;
  const range = parseCidr(pool.spec?.range ?? '');
  if (!range || !(hasEntries(pool) || deletionTimestamp)) return undefined;
  const node =
    annotations?.[POOL_ANNOTATIONS.node] ?? nodeInName(name, `-${rangeSuffix(range)}`, networkName, around);
  return node ? { node, slice: masked(range), state: deletionTimestamp ? 'leaving' : 'live' } : undefined;
}

/**
 * A Go plugin's pool has only its name, and `a-b-<range>` may be node `b` of network `a`, node `a-b`, or network
 * `a-b`. It counts as a deleted node's unless another network accounts for it.
 */
function nodeInName(name: string, suffix: string, networkName: string, around: Surroundings) {
  if (!name.endsWith(suffix)) return undefined;
  const node = name.slice(prefixOf(networkName).length, -suffix.length);
  const isAnothers = (other: string): boolean =>
    other.length > networkName.length && name.startsWith(prefixOf(other));
  return around.nodes.has(node) || !around.networkNames.values().some(isAnothers) ? node : undefined;
}
