import {
  type Assignment,
  assignmentsIn,
  assignSlices,
  slicesIn,
  type Standing,
  standingOf,
} from '../../../lib/allocation/slice-plan.ts';
import { Slicing } from '../../../lib/allocation/slicing.ts';
import { NODE_SLICE_POOLS, type NodeSlicePool } from '../../../lib/records/kinds.ts';
import { describeSlicing } from '../../../lib/records/slice-pool.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { EventRecorder } from '../../runtime/events.ts';
import { type Progress, reconciling } from '../../runtime/status.ts';
import { progressOf, retiredContent, servedContent } from './content.ts';
import { isCutAs, type SlicedNetwork } from './definitions.ts';
import { deletePools, findEmpty, findOccupants, type Space, type Surroundings } from './occupants.ts';
import { SlicePoolWriter } from './writer.ts';

export interface Served {
  readonly standing: Standing;
  readonly total: bigint;
}

/** Brings one NodeSlicePool, read uncached, up to date. Each write is conditional on that read. */
export class SliceReconciler {
  readonly #context: OperatorContext;
  readonly #events: EventRecorder;
  readonly #writer: SlicePoolWriter;

  constructor(context: OperatorContext, events: EventRecorder) {
    this.#context = context;
    this.#events = events;
    this.#writer = new SlicePoolWriter(context.api);
  }

  /** `found` has no version if it is yet to be created. */
  async serve(
    found: NodeSlicePool,
    network: SlicedNetwork,
    around: Surroundings,
  ): Promise<Served | 'conflict'> {
    const space = this.#spaceOf(network.networkName);
    const slicing = new Slicing(network.range, network.prefix);
    const standingWith = (slices: readonly Assignment[]) => standingOf(slices, around.nodes, slicing);
    const store = (base: NodeSlicePool, standing: Standing, progress: Progress) =>
      this.#writer.store(base, servedContent(network, slicing, standing, progress));
    let listed = assignmentsIn(found);
    let pool: NodeSlicePool | undefined = found;

    const empty = await findEmpty(space, standingWith(listed).draining);
    if (empty.size > 0) {
      listed = listed.filter((each) => !empty.has(each));
      pool = await store(pool, standingWith(listed), reconciling('empty slices are being withdrawn'));
      if (!pool) return 'conflict';
      // This also fails the write of a Go plugin, which does not look at the list again afterwards.
      await deletePools(space, empty.values());
    }
    if (standingWith(listed).waiting.length > 0 && slicing.countFree(slicesIn(listed)) > 0n) {
      const occupants = await findOccupants(space, found.metadata.name, listed, around);
      listed = assignSlices(listed, occupants, around.nodes, slicing);
    }
    const standing = standingWith(listed);
    const progress = progressOf(standing, readyReason(found, network));
    pool = await store(pool, standing, progress);
    if (!pool) return 'conflict';

    const { metadata } = pool;
    const tell = (type: 'Normal' | 'Warning', reason: string, message: string): void =>
      this.#events.record(NODE_SLICE_POOLS, metadata, { type, reason, message });
    const cut = describeSlicing(network.spec);
    if (!found.metadata.resourceVersion) tell('Normal', 'Created', `created for ${cut}`);
    else if (!isCutAs(found, network))
      tell('Normal', 'SpecUpdated', `now ${cut}; slices in use stay until empty`);
    else if (!found.status?.allocations)
      tell('Normal', 'StatusRebuilt', 'slices were listed anew from the IPPools');
    if (progress.state === 'stalled') tell('Warning', progress.reason, progress.message);
    return { standing, total: slicing.total };
  }

  /** Withdraws the empty slices of a pool that no network asks for, and deletes it with the last. */
  async retire(pool: NodeSlicePool, networkName: string): Promise<'gone' | 'draining' | 'conflict'> {
    const listed = assignmentsIn(pool);
    const empty = await findEmpty(this.#spaceOf(networkName), listed);
    const inUse = listed.filter((each) => !empty.has(each));
    if (inUse.length > 0)
      return (await this.#writer.store(pool, retiredContent(pool, inUse))) ? 'draining' : 'conflict';
    this.#writer.forget(pool.metadata.name);
    const outcome = await this.#context.api.delete(NODE_SLICE_POOLS, pool.metadata);
    return outcome === 'absent' ? 'gone' : outcome;
  }

  #spaceOf(networkName: string): Space {
    return { api: this.#context.api, namespace: this.#context.flags.namespace, networkName };
  }
}

/** The last thing that happened to the spec. A reason that changed by itself would cost a write. */
function readyReason(found: NodeSlicePool, network: SlicedNetwork): string {
  if (!found.metadata.resourceVersion) return 'PoolCreated';
  if (!isCutAs(found, network)) return 'PoolUpdated';
  const ready = found.status?.conditions?.find(({ type, status }) => type === 'Ready' && status === 'True');
  return ready?.reason ?? 'Reconciled';
}
