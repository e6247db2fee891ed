import { sameAddress } from '../../lib/address/address.ts';
import { type Assignment, assignmentsIn } from '../../lib/allocation/slice-plan.ts';
import { type AllocationIndex, addressKey, indexAllocations } from '../../lib/inventory/allocation-index.ts';
import { type PodFacts, podFacts } from '../../lib/inventory/facts.ts';
import { reportedAddresses, type Testimony } from '../../lib/inventory/reported-addresses.ts';
import { type Snapshot, takeSnapshot } from '../../lib/inventory/snapshot.ts';
import { ifReadable, listTable } from '../../lib/kube/tables.ts';
import type { NodeSlicePool } from '../../lib/records/kinds.ts';
import { keyOf, nameOf } from '../../lib/records/names.ts';
import { PODS } from '../../lib/records/pod.ts';
import { type Service, SERVICES } from '../../lib/records/service.ts';
import type { Allocation } from '../../lib/store/allocation.ts';
import { allocationsIn, type Pool } from '../../lib/store/listing.ts';
import { collect, type Session } from '../session.ts';

/** The saved allocations beside the cluster as it is now. */
export interface Scene {
  readonly snapshot: Snapshot;
  readonly index: AllocationIndex;
  readonly nowMs: number;
  /** By name. */
  readonly pools: ReadonlyMap<string, Pool>;
  readonly savedPools: ReadonlyMap<string, Pool>;
  readonly savedByOwner: ReadonlyMap<string, readonly Allocation[]>;
  /** Whether the owner's pod, or a pod of its claim, says that it has the address. */
  readonly isReported: (allocation: Allocation) => boolean;
  /** What the NodeSlicePools list. */
  readonly slices: readonly (Assignment & { readonly list: NodeSlicePool })[];
  /** By `addressKey`: what pods and claims say that they have, without a record of their own. */
  readonly unrecorded: ReadonlyMap<string, readonly Testimony[]>;
  /** The keys of the Services of type LoadBalancer, if the backup has any and they can be read. */
  readonly balancers?: ReadonlySet<string>;
  /** `--all-holds`. */
  readonly allHolds: boolean;
}

const balancerKey = (service: Service) =>
  service.spec?.type === 'LoadBalancer' ? keyOf(nameOf(service)) : undefined;

const byName = (pools: readonly Pool[]) => new Map(pools.map((pool) => [pool.name, pool]));

export async function lookAt(
  { api, namespace }: Session,
  saved: readonly Pool[],
  allHolds: boolean,
): Promise<Scene> {
  const taken = await takeSnapshot(api, namespace);
  // A snapshot may leave out the pods that no present record leads to.
  const isWhole = [...taken.pods.values()].length === taken.podCount;
  const snapshot = isWhole ? taken : { ...taken, pods: await listTable(api, PODS, podFacts) };
  const index = indexAllocations(snapshot);
  const allocations = saved.flatMap(allocationsIn);
  const balancers = allocations.some(({ owner }) => owner.kind === 'service')
    ? await ifReadable(collect(api, SERVICES, undefined, balancerKey))
    : undefined;
  const unrecorded = [
    ...index.unexplained.map(({ pod, ...said }) => ({ ...said, witness: pod })),
    ...index.unrecordedClaims,
    ...[...snapshot.pods.values()]
      .flatMap(primaryAddresses)
      .filter(
        ({ podref, address }) =>
          !index.byOwner.get(podref)?.some((each) => sameAddress(each.address, address)),
      ),
  ];
  const reported = new Set(
    [...snapshot.pods.values()]
      .flatMap((pod) => [...reportedAddresses(pod), ...primaryAddresses(pod)])
      .map(({ podref, address }) => `${podref} ${addressKey(address)}`),
  );
  return {
    snapshot,
    index,
    nowMs: api.clock.now(),
    pools: byName(index.pools),
    savedPools: byName(saved),
    savedByOwner: Map.groupBy(allocations, ({ owner }) => owner.ref),
    isReported: ({ owner, address }) => reported.has(`${owner.ref} ${addressKey(address)}`),
    slices: [...(snapshot.slices?.values() ?? [])].flatMap((list) =>
      assignmentsIn(list).map((each) => ({ ...each, list })),
    ),
    unrecorded: Map.groupBy(unrecorded, ({ address }) => addressKey(address)),
    balancers: balancers && new Set(balancers),
    allHolds,
  };
}

/** Without Multus a pod has no network status, and only its `status.podIPs` tell. */
function primaryAddresses(pod: PodFacts): Testimony[] {
  const listed = new Set(pod.interfaces.flatMap(({ addresses }) => addresses.map(addressKey)));
  return pod.primary.flatMap((address, position) =>
    pod.phase === 'finished' || listed.has(addressKey(address))
      ? []
      : { witness: pod, podref: keyOf(pod), address, position },
  );
}
