import type { Address } from '../../address/address.ts';
import type { Api } from '../../kube/api.ts';
import type { Budget } from '../../kube/budget.ts';
import type { Metadata } from '../../kube/resource.ts';
import { IP_POOLS } from '../../records/kinds.ts';
import type { Backend } from '../common/reservations.ts';
import { type Entry, type ParsedPool, readPool } from '../format/ippool.ts';
import type { PoolRef } from '../pool.ts';
import type { StoreOptions } from '../store.ts';
import type { PoolDraft } from './draft.ts';
import { type ChangeOptions, PoolWriter } from './writer.ts';

/** Reads and changes the IPPools of one namespace. */
export class IPPoolClient implements Backend {
  readonly api: Api;
  readonly namespace: string;
  readonly #writer: PoolWriter;

  private constructor(api: Api, namespace: string, writer: PoolWriter) {
    this.api = api;
    this.namespace = namespace;
    this.#writer = writer;
  }

  static open(api: Api, namespace: string, options?: StoreOptions): IPPoolClient {
    return new IPPoolClient(api, namespace, new PoolWriter(api, namespace, options));
  }

  /** A view for one call. Its pool changes are still batched with those of every other view. */
  within(budget: Budget): IPPoolClient {
    return new IPPoolClient(this.api.within(budget), this.namespace, this.#writer);
  }

  /** See `PoolWriter.change`. */
  changePool<T>(
    ref: PoolRef,
    decide: (draft: PoolDraft | undefined) => T,
    options: ChangeOptions = {},
  ): Promise<T> {
    return this.#writer.change(ref, this.api.budget, decide, options);
  }

  /** Uncached, and in turn with the pool's writes. */
  readEntry(ref: PoolRef, { value }: Address): Promise<{ pool?: Metadata; entry?: Entry }> {
    const look = (draft?: PoolDraft) => ({ pool: draft?.stored.metadata, entry: draft?.entries.get(value) });
    return this.changePool(ref, look, { onlyReads: true });
  }

  /** See `PoolWriter.peek`. */
  peekPool(ref: PoolRef): Promise<ParsedPool | undefined> {
    return this.#writer.peek(ref, this.api.budget);
  }

  /** An uncached read that does not wait for the pool's writes. */
  async readPool(ref: PoolRef): Promise<ParsedPool | undefined> {
    const object = await this.api.get(IP_POOLS, this.namespace, ref.name);
    return object && readPool(object);
  }
}
