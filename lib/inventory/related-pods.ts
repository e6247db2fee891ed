import { type Address, sameAddress } from '../address/address.ts';
import { contains } from '../address/cidr.ts';
import { inParallel } from '../concurrency.ts';
import { readPod } from '../ipam/pods.ts';
import type { Api } from '../kube/api.ts';
import { listTable } from '../kube/tables.ts';
import { keyOf, type Named, nameOf } from '../records/names.ts';
import { type Pod, PODS, reportedInterfaces, selectionsOf } from '../records/pod.ts';
import { isAt } from '../store/allocation.ts';
import { listPools, listRemnants } from '../store/listing.ts';
import { ownerRefsIn } from '../store/objects.ts';
import { type PodFacts, podFacts } from './facts.ts';
import type { Records } from './snapshot.ts';

/** A pod costs about this many times as much to read alone as in a list. */
const COST_OF_A_READ = 10;
const READS_AT_ONCE = 16;

/** What a command was asked about. */
export type Focus = { readonly address: Address } | { readonly pod: Named };

/**
 * At least the pods that may have to do with the records, and how many there are in all. Where those are few, only the
 * metadata of the others is read, and none of it is kept.
 */
export async function listRelatedPods(api: Api, records: Records, focus?: Focus) {
  const listAll = async () => {
    const pods = await listTable(api, PODS, podFacts);
    return { pods, podCount: pods.size };
  };
  const refs = ownerRefsIn(records);
  if (refs.size * COST_OF_A_READ >= ((await api.count(PODS)) ?? 0)) return listAll();

  const isRelated = relevance(records, refs, focus);
  const related: Named[] = [];
  let podCount = 0;
  for await (const { items } of api.pages(PODS, undefined, { metadataOnly: true })) {
    podCount += items.length;
    related.push(...items.filter(isRelated).map(nameOf));
  }
  if (related.length * COST_OF_A_READ > podCount) return listAll();
  const found = await inParallel(related, READS_AT_ONCE, (name) =>
    readPod(api, name).then((pod) => pod && podFacts(pod)),
  );
  return {
    pods: new Map<string, PodFacts>(found.flatMap((pod) => (pod ? [[keyOf(pod), pod]] : []))),
    podCount,
  };
}

function relevance(records: Records, refs: ReadonlySet<string>, focus: Focus | undefined) {
  const pools = listPools(records);
  const remnants = listRemnants(records, pools);
  const ranges = [...(records.definitions?.values() ?? [])].flatMap(({ networks }) =>
    networks.flatMap((each) => each.ranges),
  );
  const subnets = [...pools.map(({ ref }) => ref.subnet), ...ranges.map(({ subnet }) => subnet)];
  const mayBeOurs = (address: Address): boolean =>
    subnets.some((subnet) => contains(subnet, address)) ||
    remnants.some((each) => isAt(each, address)) ||
    (focus !== undefined && 'address' in focus && sameAddress(focus.address, address));
  const named = focus && 'pod' in focus ? keyOf(focus.pod) : undefined;
  return (pod: Pod): boolean => {
    const key = keyOf(nameOf(pod));
    if (refs.has(key) || key === named || selectionsOf(pod).some(({ claim }) => claim)) return true;
    return reportedInterfaces(pod).some(({ addresses }) => addresses.some(mayBeOurs));
  };
}
