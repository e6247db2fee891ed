import {
  allocationOf,
  allocationsFor,
  type Assignment,
  slicesIn,
  type Standing,
} from '../../../lib/allocation/slice-plan.ts';
import type { Slicing } from '../../../lib/allocation/slicing.ts';
import type { NodeSlicePool } from '../../../lib/records/kinds.ts';
import { describeSlicing, SLICE_POOL_ANNOTATIONS } from '../../../lib/records/slice-pool.ts';
import { asInt32, type Progress, reconciling } from '../../runtime/status.ts';
import { definitionKey, type SlicedNetwork } from './definitions.ts';
import type { Content } from './writer.ts';

const NODES_NAMED = 5;

/** A NodeSlicePool that a network asks for. */
export function servedContent(
  network: SlicedNetwork,
  slicing: Slicing,
  standing: Standing,
  progress: Progress,
): Content {
  const listed = [...standing.current, ...standing.draining];
  return {
    annotations: {
      [SLICE_POOL_ANNOTATIONS.networkName]: network.networkName,
      [SLICE_POOL_ANNOTATIONS.definition]: definitionKey(network),
      [SLICE_POOL_ANNOTATIONS.definedAs]: describeSlicing(network.spec),
    },
    spec: network.spec,
    status: {
      allocations: allocationsFor(standing, slicing),
      totalSlices: asInt32(slicing.total),
      assignedSlices: listed.length,
      freeSlices: asInt32(slicing.countFree(slicesIn(listed))),
    },
    progress,
  };
}

/** A NodeSlicePool that no network asks for any more. */
export const retiredContent = ({ spec }: NodeSlicePool, listed: readonly Assignment[]): Content => ({
  spec,
  status: { allocations: listed.map(allocationOf), assignedSlices: listed.length, freeSlices: 0 },
  progress: reconciling(
    'no network uses this pool: it is deleted once its slices have no address in use',
    'Draining',
  ),
});

export function progressOf({ waiting, draining }: Standing, reason: string): Progress {
  if (waiting.length === 0) return { state: 'ready', reason, message: 'every node has a slice' };
  const others = waiting.length > NODES_NAMED ? ` and ${waiting.length - NODES_NAMED} more` : '';
  const drain = draining.length > 0 ? `, or end the pods in the ${draining.length} draining slice(s)` : '';
  const problem = `no slice is free for ${waiting.slice(0, NODES_NAMED).join(', ')}${others}`;
  return {
    state: 'stalled',
    reason: 'PoolFull',
    message: `${problem}: widen the range or use smaller slices${drain}`,
  };
}
