import { DEFINITIONS } from '../../../lib/records/definition.ts';
import { NODE_SLICE_POOLS, type NodeSlicePool } from '../../../lib/records/kinds.ts';
import { describeSlicing, SLICE_POOL_ANNOTATIONS } from '../../../lib/records/slice-pool.ts';
import type { Caches } from '../../caches.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { defineController } from '../../runtime/controller.ts';
import type { EventRecorder } from '../../runtime/events.ts';
import { repeat } from '../../runtime/repeat.ts';
import { keyOf } from '../../runtime/watch-cache.ts';
import type { WorkQueue } from '../../runtime/work-queue.ts';
import {
  type Definition,
  definitionKey,
  isCutAs,
  networksByPool,
  type SlicedNetwork,
} from './definitions.ts';
import { asStored, registerSliceMetrics } from './metrics.ts';
import { type Served, SliceReconciler } from './reconciler.ts';

/** No event tells that a draining slice is empty, so it is looked at this often while a node waits for it. */
const WAITING_RECHECK_MS = 5000;
const CONFLICT_PAUSE_MS = 100;

/** Keeps a NodeSlicePool for each network with `node_slice_size`, and a slice in it for each node. */
export const slices = defineController({
  name: 'slices',
  caches: ['definitions', 'nodes', 'slicePools'],
  start: (context, caches) => new SliceController(context, caches).start(),
});

class SliceController {
  readonly #context: OperatorContext;
  readonly #events: EventRecorder;
  readonly #reconciler: SliceReconciler;
  readonly #caches;
  readonly #queue: WorkQueue;
  readonly #served = new Map<string, Served>();
  #networks: Map<string, SlicedNetwork[]> | undefined;

  constructor(context: OperatorContext, caches: Caches<'definitions' | 'nodes' | 'slicePools'>) {
    this.#context = context;
    this.#events = context.events('nodeslice-controller');
    this.#reconciler = new SliceReconciler(context, this.#events);
    this.#caches = caches;
    // One at a time, because a pool may take over the slices of another.
    this.#queue = context.queue('nodeslice', (name) => this.#reconcile(name), 1);
    registerSliceMetrics(context.metrics, this.#served);
  }

  start(): void {
    const { signal, flags } = this.#context;
    let isDue = false;
    const queueAllSoon = (): void => {
      if (isDue) return;
      isDue = true;
      queueMicrotask(() => {
        isDue = false;
        this.#queueAll();
      });
    };
    this.#caches.definitions.onChange(({ old, now }) => {
      this.#networks = undefined;
      if (now) this.#reportProblems(now);
      if ([old, now].some((each) => each && each.sliced.length + each.problems.length > 0)) queueAllSoon();
    });
    this.#caches.nodes.onChange(({ old, now }) => {
      if (old !== now) queueAllSoon();
    });
    this.#caches.slicePools.onChange(({ old, now }) => {
      if ((now ?? old)?.metadata.namespace !== flags.namespace) return;
      this.#networks = undefined;
      if (old && now) this.#queue.add(now.metadata.name);
      else queueAllSoon();
    });
    void repeat(signal, () => {
      this.#caches.definitions.values().forEach((each) => this.#reportProblems(each));
      this.#queueAll();
      return flags.reconcileIntervalMs;
    });
  }

  #queueAll(): void {
    const { namespace } = this.#context.flags;
    const stored = this.#caches.slicePools
      .values()
      .flatMap(({ metadata }) => (metadata.namespace === namespace ? [metadata.name] : []));
    for (const name of [...this.#networksByPool().keys(), ...stored, ...this.#served.keys()])
      this.#queue.add(name);
  }

  #networksByPool(): Map<string, SlicedNetwork[]> {
    const { namespace } = this.#context.flags;
    return (this.#networks ??= networksByPool(this.#caches.definitions.values(), (name) =>
      this.#caches.slicePools.get(keyOf(namespace, name)),
    ));
  }

  #reportProblems({ metadata, problems }: Definition): void {
    for (const message of problems) {
      this.#events.record(DEFINITIONS, metadata, { type: 'Warning', reason: 'InvalidConfig', message });
    }
  }

  async #reconcile(name: string): Promise<void> {
    const { api, flags } = this.#context;
    // A list that is incomplete would make nodes, networks and pools seem deleted.
    if (Object.values(this.#caches).some(({ state }) => state !== 'listed')) {
      this.#queue.add(name, WAITING_RECHECK_MS);
      return;
    }
    const { namespace } = flags;
    const pool = (await api.get(NODE_SLICE_POOLS, namespace, name)) ?? { metadata: { namespace, name } };
    const network = this.#prevailing(pool);
    if (!network) return this.#retire(pool);
    const served = await this.#reconciler.serve(pool, network, {
      nodes: new Set(this.#caches.nodes.keys()),
      networkNames: new Set(
        this.#caches.definitions
          .values()
          .flatMap(({ networks }) => networks.map(({ networkName }) => networkName)),
      ),
    });
    if (served === 'conflict') {
      this.#queue.add(name, CONFLICT_PAUSE_MS);
      return;
    }
    this.#served.set(name, served);
    if (served.standing.waiting.length > 0) this.#queue.add(name, WAITING_RECHECK_MS);
  }

  /** Of the networks that share a pool, one that agrees with it, or else the oldest. Those that differ are told. */
  #prevailing(pool: NodeSlicePool): SlicedNetwork | undefined {
    const { name } = pool.metadata;
    const networks = this.#networksByPool().get(name) ?? [];
    const chosen = networks.find((each) => isCutAs(pool, each)) ?? networks[0];
    if (!chosen) return undefined;
    for (const other of networks) {
      if (other.networkName === chosen.networkName && isCutAs({ ...pool, spec: chosen.spec }, other))
        continue;
      const message =
        `asks for ${describeSlicing(other.spec)}, but NodeSlicePool ${name} follows ${definitionKey(chosen)}, ` +
        `with ${describeSlicing(chosen.spec)}: make them agree, or give this one a network_name of its own`;
      this.#events.record(DEFINITIONS, other.definition, {
        type: 'Warning',
        reason: 'SliceConflict',
        message,
      });
    }
    return chosen;
  }

  async #retire(pool: NodeSlicePool): Promise<void> {
    const { name, annotations = {} } = pool.metadata;
    this.#served.delete(name);
    const networkName = annotations[SLICE_POOL_ANNOTATIONS.networkName];
    const definition = this.#caches.definitions.get(annotations[SLICE_POOL_ANNOTATIONS.definition] ?? '');
    // A pool that we never served is not ours to delete.
    if (networkName === undefined) return;
    // A mistake in an edit must cost neither the slices nor their metrics.
    if (definition?.problems.length) {
      const stored = asStored(pool, new Set(this.#caches.nodes.keys()));
      if (stored) this.#served.set(name, stored);
      return;
    }
    // The pool that replaces this one goes first, so that it finds all the slices still listed.
    const awaitsHeir = this.#networksByPool()
      .entries()
      .some(
        ([heir, networks]) =>
          !this.#served.has(heir) && networks.some((each) => definition?.sliced.includes(each)),
      );
    if (awaitsHeir) return;
    if ((await this.#reconciler.retire(pool, networkName)) === 'conflict')
      this.#queue.add(name, CONFLICT_PAUSE_MS);
  }
}
