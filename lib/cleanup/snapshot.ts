import type { Api } from '../kube/api.ts';
import { isApiError, isForbidden } from '../kube/api-error.ts';
import type { KubeObject, Resource } from '../kube/resource.ts';
import { IPAM_CLAIMS } from '../records/claim.ts';
import { DEFINITIONS } from '../records/definition.ts';
import {
  IP_POOLS,
  type IPPool,
  NODE_SLICE_POOLS,
  type NodeSlicePool,
  RESERVATIONS,
} from '../records/kinds.ts';
import { PODS } from '../records/pod.ts';
import { type Pool, readPool } from '../records/pool.ts';
import { readReservation, type Reservation } from '../records/reservation.ts';
import { STATEFUL_SETS } from '../records/stateful-set.ts';
import {
  type ClaimFacts,
  claimFacts,
  type DefinitionFacts,
  definitionFacts,
  keyOf,
  type Named,
  nameOf,
  type PodFacts,
  podFacts,
  type SetFacts,
  setFacts,
} from './facts.ts';

/** Objects by `namespace/name`. */
export interface Table<T> {
  get(key: string): T | undefined;
  values(): Iterable<T>;
}

export interface StoredPool extends Named {
  /** Undefined when its range cannot be read. */
  readonly content: Pool | undefined;
}

export const storedPool = (object: IPPool): StoredPool => ({ ...nameOf(object), content: readPool(object) });

/** Those who can own an address. A table is undefined when it cannot be read, which proves nothing. */
export interface Owners {
  readonly pods: Table<PodFacts>;
  readonly claims?: Table<ClaimFacts>;
  readonly statefulSets?: Table<SetFacts>;
}

/** The cluster as an audit sees it. It may lag or disagree with itself: a repair proves each finding again. */
export interface Snapshot extends Owners {
  /** Where the plugin keeps its records, and so where a lost pool belongs. */
  readonly namespace: string;
  readonly pools: Table<StoredPool>;
  readonly reservations: Table<Reservation>;
  readonly slices?: Table<NodeSlicePool>;
  readonly definitions?: Table<DefinitionFacts>;
}

export async function listTable<T extends KubeObject, Kept>(
  api: Api,
  resource: Resource<T>,
  trim: (object: T) => Kept,
  namespace?: string,
): Promise<Map<string, Kept>> {
  const table = new Map<string, Kept>();
  for await (const { items } of api.pages(resource, namespace)) {
    for (const object of items) table.set(keyOf(nameOf(object)), trim(object));
  }
  return table;
}

/** Undefined for a kind that the server lacks or that we may not read. */
export async function ifReadable<T>(read: Promise<T>): Promise<T | undefined> {
  try {
    return await read;
  } catch (error) {
    if (isApiError(error, 'no-such-kind') || isForbidden(error)) return undefined;
    throw error;
  }
}

/**
 * Lists the records of `namespace`, and everyone who may own them. Each is read after what it
 * vouches for, so that an ADD under way never looks like a leak.
 */
export async function takeSnapshot(api: Api, namespace: string): Promise<Snapshot> {
  const reservations = await listTable(api, RESERVATIONS, readReservation, namespace);
  const pools = await listTable(api, IP_POOLS, storedPool, namespace);
  const [pods, claims, statefulSets, slices, definitions] = await Promise.all([
    listTable(api, PODS, podFacts),
    ifReadable(listTable(api, IPAM_CLAIMS, claimFacts)),
    ifReadable(listTable(api, STATEFUL_SETS, setFacts)),
    ifReadable(listTable(api, NODE_SLICE_POOLS, (slices) => slices, namespace)),
    ifReadable(listTable(api, DEFINITIONS, definitionFacts)),
  ]);
  return { namespace, reservations, pools, pods, claims, statefulSets, slices, definitions };
}
