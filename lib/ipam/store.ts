import type { Api } from '../kube/api.ts';
import type { Budget } from '../kube/budget.ts';
import { IP_POOLS } from '../records/kinds.ts';
import { type Pool, type PoolRef, readPool } from '../records/pool.ts';
import type { PoolDraft } from '../records/pool-draft.ts';
import { type ChangeOptions, PoolWriter, type WriterOptions } from './pool-writer.ts';

/** The records of one namespace. */
export class Store {
  readonly api: Api;
  readonly namespace: string;
  readonly #writer: PoolWriter;

  private constructor(api: Api, namespace: string, writer: PoolWriter) {
    this.api = api;
    this.namespace = namespace;
    this.#writer = writer;
  }

  static open(api: Api, namespace: string, options?: WriterOptions): Store {
    return new Store(api, namespace, new PoolWriter(api, namespace, options));
  }

  /** A view for one call. Its pool changes are still batched with those of every other view. */
  within(budget: Budget): Store {
    return new Store(this.api.within(budget), this.namespace, this.#writer);
  }

  /** See `PoolWriter.change`. */
  changePool<T>(
    ref: PoolRef,
    decide: (draft: PoolDraft | undefined) => T,
    options: ChangeOptions = {},
  ): Promise<T> {
    return this.#writer.change(ref, this.api.budget, decide, options);
  }

  /** See `PoolWriter.peek`. */
  peekPool(ref: PoolRef): Promise<Pool | undefined> {
    return this.#writer.peek(ref, this.api.budget);
  }

  /** An uncached read that does not wait for the pool's writes. */
  async readPool(ref: PoolRef): Promise<Pool | undefined> {
    const object = await this.api.get(IP_POOLS, this.namespace, ref.name);
    return object && readPool(object);
  }
}
