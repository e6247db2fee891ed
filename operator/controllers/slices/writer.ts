import { isDeepStrictEqual } from 'node:util';
import type { Api } from '../../../lib/kube/api.ts';
import { NODE_SLICE_POOLS, type NodeSlicePool } from '../../../lib/records/kinds.ts';
import { type Progress, withProgress } from '../../runtime/status.ts';

/** The parts of a NodeSlicePool that the operator decides. */
export interface Content {
  readonly annotations?: Readonly<Record<string, string>>;
  readonly spec: NodeSlicePool['spec'];
  readonly status: Omit<NonNullable<NodeSlicePool['status']>, 'conditions'>;
  readonly progress: Progress;
}

/** Stores NodeSlicePools under any of the CRDs, whether or not it has the status subresource. */
export class SlicePoolWriter {
  readonly #api: Api;
  /** Upstream's CRD prunes counters and conditions, so what is stored does not show that they were written. */
  readonly #written = new Map<string, { version?: string; content: Content }>();

  constructor(api: Api) {
    this.#api = api;
  }

  /** Creates `pool` if it has no version yet. Undefined on a conflict. */
  async store(pool: NodeSlicePool, content: Content): Promise<NodeSlicePool | undefined> {
    const { name, resourceVersion: version } = pool.metadata;
    const wanted = this.#filled(pool, content);
    if (isDeepStrictEqual(wanted, pool) || isDeepStrictEqual(this.#written.get(name), { version, content })) {
      return pool;
    }
    const whole = await (version
      ? this.#api.update(NODE_SLICE_POOLS, wanted)
      : this.#api.create(NODE_SLICE_POOLS, wanted));
    if (whole.kind === 'conflict') return undefined;
    // With the subresource, the write above left the status out. Without it, this one finds nothing to write to.
    const part = await this.#api.update(NODE_SLICE_POOLS, this.#filled(whole.object, content), 'status');
    const stored = part.kind === 'stored' ? part.object : whole.object;
    if (!isDeepStrictEqual(stored.status?.allocations, content.status.allocations)) return undefined;
    this.#written.set(name, { version: stored.metadata.resourceVersion, content });
    return stored;
  }

  forget(name: string): void {
    this.#written.delete(name);
  }

  #filled(pool: NodeSlicePool, { annotations, spec, status, progress }: Content): NodeSlicePool {
    const { metadata } = pool;
    const conditions = withProgress(
      pool.status?.conditions,
      progress,
      this.#api.clock.now(),
      metadata.generation,
    );
    return {
      ...pool,
      metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } },
      spec: spec && { ...pool.spec, ...spec },
      status: { ...pool.status, ...status, conditions },
    };
  }
}
