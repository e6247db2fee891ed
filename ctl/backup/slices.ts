// The plan for a backup's NodeSlicePools.
import { formatCidr, overlaps, parseCidr, sameSubnet } from '../../lib/address/cidr.ts';
import { allocationOf, type Assignment, assignmentsIn } from '../../lib/allocation/slice-plan.ts';
import { NODE_SLICE_POOLS, type NodeSlicePool } from '../../lib/records/kinds.ts';
import { legalName } from '../../lib/records/names.ts';
import { describeSlicing, SLICE_POOL_ANNOTATIONS } from '../../lib/records/slice-pool.ts';
import type { Pool } from '../../lib/store/listing.ts';
import type { Store } from '../../lib/store/store.ts';
import type { Scene } from './scene.ts';
import { conflict, obsolete, type Step, stepFor } from './step.ts';

const networkOf = ({ metadata }: NodeSlicePool) => metadata.annotations?.[SLICE_POOL_ANNOTATIONS.networkName];

/** Whether it may hold the slices of this address space. A Go controller's says nothing but its name. */
export function maySlice(object: NodeSlicePool, networkName: string): boolean {
  const noted = networkOf(object);
  if (noted !== undefined) return noted === networkName;
  return networkName === '' || object.metadata.name === legalName(networkName);
}

const isSame = (a: Assignment, b: Assignment): boolean => a.node === b.node && sameSubnet(a.slice, b.slice);

/** `scene` must be read after `all`: an ADD that succeeds in a slice that `all` does not list then has its entry there. */
export function planSlices(saved: NodeSlicePool, all: readonly NodeSlicePool[], scene: Scene): Step[] {
  const { name, annotations, deletionTimestamp } = saved.metadata;
  const now = all.find(({ metadata }) => metadata.name === name);
  if (deletionTimestamp) return [stepFor('slices', name, obsolete('it was being deleted'))];
  const [definition, { definitions }] = [annotations?.[SLICE_POOL_ANNOTATIONS.definition], scene.snapshot];
  // The operator would delete it again at once.
  if (definition !== undefined && definitions && !definitions.get(definition) && !scene.allHolds)
    return [stepFor('slices', name, obsolete(`network ${definition} is gone`))];
  if (now && describeSlicing(now.spec) !== describeSlicing(saved.spec))
    return [stepFor('slices', name, conflict(`it is ${describeSlicing(now.spec)} by now`))];

  const [before, listed] = [assignmentsIn(saved), assignmentsIn(now)];
  const taken = [...listed, ...occupantsBeside(saved, all, scene.index.pools)];
  const objections = before
    .filter((each) => !listed.some((other) => isSame(other, each)))
    .map((each) => {
      const rival = taken.find((other) => overlaps(other.slice, each.slice) && !isSame(other, each));
      const newer = listed.find(
        (other) => other.node === each.node && !before.some((old) => isSame(old, other)),
      );
      return { each, other: rival ?? newer };
    });
  const conflicts = objections.flatMap(({ each, other }) => {
    if (!other) return [];
    const reason = `node ${other.node} has ${formatCidr(other.slice)} by now`;
    return { ...stepFor('slices', `${name} ${formatCidr(each.slice)}`, conflict(reason)), owner: each.node };
  });
  const added = objections.flatMap(({ each, other }) => (other ? [] : each));
  if (now?.status?.allocations && added.length === 0)
    return [stepFor('slices', name, { result: 'present' }), ...conflicts];

  const isVacant = (text: string): boolean => {
    const free = parseCidr(text);
    return free !== undefined && ![...taken, ...added].some(({ slice }) => overlaps(slice, free));
  };
  const base =
    now?.status?.allocations ?? saved.status?.allocations?.filter(({ nodeName }) => !nodeName) ?? [];
  const allocations = [
    ...base.filter(({ nodeName }) => nodeName),
    ...added.map(allocationOf),
    ...base.filter(({ nodeName, sliceRange }) => !nodeName && isVacant(sliceRange)),
  ];
  const write = (store: Store) => storeSlices(store, saved, now, allocations);
  return [stepFor('slices', name, { result: 'missing', write }), ...conflicts];
}

/** The slices of the same address space that other NodeSlicePools list, or that have addresses. */
function occupantsBeside(
  saved: NodeSlicePool,
  all: readonly NodeSlicePool[],
  pools: readonly Pool[],
): Assignment[] {
  const isSibling = (other: NodeSlicePool) =>
    other.metadata.name !== saved.metadata.name && networkOf(other) === '' && maySlice(saved, '');
  return [
    ...all.filter(isSibling).flatMap(assignmentsIn),
    ...pools.flatMap(({ ref: { node, subnet, networkName }, allocations }) =>
      node !== undefined && allocations.size > 0 && maySlice(saved, networkName)
        ? { node, slice: subnet }
        : [],
    ),
  ];
}

/** At the version that was planned from. After a conflict, the next plan knows more. */
async function storeSlices(
  { api, namespace }: Store,
  { metadata: { name, labels, annotations }, spec }: NodeSlicePool,
  now: NodeSlicePool | undefined,
  allocations: ReturnType<typeof allocationOf>[],
): Promise<void> {
  const status = { ...now?.status, allocations };
  // With the status subresource only the second write stores the list, and without it only the first.
  const whole = await (now
    ? api.update(NODE_SLICE_POOLS, { ...now, status })
    : api.create(NODE_SLICE_POOLS, { metadata: { name, namespace, labels, annotations }, spec, status }));
  if (whole.kind === 'stored') await api.update(NODE_SLICE_POOLS, { ...whole.object, status }, 'status');
}
