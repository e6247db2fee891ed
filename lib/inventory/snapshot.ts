import type { Layout } from '../config/network.ts';
import type { Api } from '../kube/api.ts';
import { ifReadable, listTable, type Table } from '../kube/tables.ts';
import { type ReadPool, readPool } from '../pools/pool.ts';
import { ADDRESS_POOLS } from '../records/address-pool.ts';
import { IPAM_CLAIMS } from '../records/claim.ts';
import { DEFINITIONS } from '../records/definition.ts';
import { STATEFUL_SETS } from '../records/stateful-set.ts';
import { listObjects, listPoolObjects, type StoredObjects } from '../store/objects.ts';
import {
  type ClaimFacts,
  claimFacts,
  type DefinitionFacts,
  definitionFacts,
  type PodFacts,
  type SetFacts,
  setFacts,
} from './facts.ts';
import { withAddressPools } from './networks.ts';
import { type Focus, listRelatedPods } from './related-pods.ts';

/** Those who can own an address. A table is undefined when it cannot be read, which proves nothing. */
export interface Owners {
  readonly pods: Table<PodFacts>;
  readonly claims?: Table<ClaimFacts>;
  readonly statefulSets?: Table<SetFacts>;
}

/** All that usage is reckoned from. */
export interface Records extends StoredObjects {
  /** A network with AddressPools stands there once for each of them. */
  readonly definitions?: Table<DefinitionFacts>;
  /** By name. */
  readonly addressPools?: Table<ReadPool>;
}

/** The cluster as the operator's watches or the command line's lists show it. It may lag or disagree with itself. */
export interface Snapshot extends Owners, Records {
  /** Where the plugin keeps its records, and so where a lost pool belongs. */
  readonly namespace: string;
  /** What the nodes' flat file says, and so how a lost record was stored. */
  readonly defaultLayout?: Layout;
}

/** Owners are read after the records that they vouch for, so that an ADD under way never looks like a leak. */
export async function takeSnapshot(
  api: Api,
  namespace: string,
  focus?: Focus,
): Promise<Snapshot & { podCount: number }> {
  const [objects, defined] = await Promise.all([listObjects(api, namespace), listDefined(api)]);
  const [pods, claims, statefulSets] = await Promise.all([
    listRelatedPods(api, { ...objects, ...defined }, focus),
    ifReadable(listTable(api, IPAM_CLAIMS, claimFacts)),
    ifReadable(listTable(api, STATEFUL_SETS, setFacts)),
  ]);
  return { namespace, ...objects, ...pods, claims, statefulSets, ...defined };
}

/** Without the pods and the allocations' details, which cost most to read. */
export async function readRecords(api: Api, namespace: string): Promise<Records> {
  const [objects, defined] = await Promise.all([listPoolObjects(api, namespace), listDefined(api)]);
  return { ...objects, ...defined };
}

async function listDefined(api: Api): Promise<Pick<Records, 'definitions' | 'addressPools'>> {
  const [definitions, objects] = await Promise.all([
    ifReadable(listTable(api, DEFINITIONS, definitionFacts)),
    ifReadable(api.list(ADDRESS_POOLS)),
  ]);
  const addressPools = objects && new Map(objects.map((each) => [each.metadata.name, readPool(each)]));
  return { addressPools, definitions: definitions && withAddressPools(definitions, addressPools) };
}
