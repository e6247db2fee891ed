import type { Layout } from '../config/network.ts';
import type { Api } from '../kube/api.ts';
import { ifReadable, listTable, type Table } from '../kube/tables.ts';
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
import { type Focus, listRelatedPods } from './related-pods.ts';

/** Those who can own an address. A table is undefined when it cannot be read, which proves nothing. */
export interface Owners {
  readonly pods: Table<PodFacts>;
  readonly claims?: Table<ClaimFacts>;
  readonly statefulSets?: Table<SetFacts>;
}

/** All that usage is reckoned from. */
export interface Records extends StoredObjects {
  readonly definitions?: Table<DefinitionFacts>;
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
  const [objects, definitions] = await Promise.all([listObjects(api, namespace), listDefinitions(api)]);
  const [pods, claims, statefulSets] = await Promise.all([
    listRelatedPods(api, { ...objects, definitions }, focus),
    ifReadable(listTable(api, IPAM_CLAIMS, claimFacts)),
    ifReadable(listTable(api, STATEFUL_SETS, setFacts)),
  ]);
  return { namespace, ...objects, ...pods, claims, statefulSets, definitions };
}

/** Without the pods and the allocations' details, which cost most to read. */
export async function readRecords(api: Api, namespace: string): Promise<Records> {
  const [objects, definitions] = await Promise.all([listPoolObjects(api, namespace), listDefinitions(api)]);
  return { ...objects, definitions };
}

const listDefinitions = (api: Api) => ifReadable(listTable(api, DEFINITIONS, definitionFacts));
