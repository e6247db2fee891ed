import { isDeepStrictEqual } from 'node:util';
import { inParallel } from '../concurrency.ts';
import type { Network } from '../config/network.ts';
import type { Api } from '../kube/api.ts';
import type { Labelled } from '../pools/offer.ts';
import { isUsable, type ReadPool, readPool } from '../pools/pool.ts';
import type { Labels } from '../pools/selector.ts';
import { ADDRESS_POOLS } from '../records/address-pool.ts';
import { NAMESPACES, NODES } from '../records/pod.ts';
import { POOLS_AT_ONCE } from '../store/pool.ts';

const RESOURCES = { node: NODES, namespace: NAMESPACES };
export type SelectedKind = keyof typeof RESOURCES;

/** What the agent has seen of AddressPools and of what they select. It may lag. Undefined means that it cannot tell. */
export interface WatchedPools {
  pool(name: string): ReadPool | 'absent' | undefined;
  remember(pool: ReadPool): void;
  labels(kind: SelectedKind, name: string): Labels | undefined;
}

/** One call's reads of a network's AddressPools, and of the labels that they ask about. */
export class Catalog {
  readonly #api: Api;
  readonly #network: Network;
  readonly #watched: WatchedPools | undefined;
  readonly #answers = new Map<string, Promise<unknown>>();
  /** Each reads again what a watch has answered, and tells whether that was out of date. */
  readonly #checks: (() => Promise<boolean>)[] = [];

  constructor(api: Api, network: Network, watched?: WatchedPools) {
    this.#api = api;
    this.#network = network;
    this.#watched = watched;
  }

  /** In the network's order. Undefined for one that does not exist. */
  async pools(): Promise<(ReadPool | undefined)[]> {
    const pools = await inParallel(this.#network.pools, POOLS_AT_ONCE, (name) =>
      this.#answer(`pool ${name}`, this.#watched?.pool(name), () => this.#readPool(name)),
    );
    return pools.map((pool) => (pool === 'absent' ? undefined : pool));
  }

  /** Undefined when no pool has a selector for that kind. */
  async labelled(kind: SelectedKind, name: string): Promise<Labelled | undefined> {
    if (!(await this.pools()).some((pool) => isUsable(pool) && pool.selectors[kind].length > 0))
      return undefined;
    const read = async () => {
      const object = await this.#api.getMetadata(RESOURCES[kind], undefined, name);
      return object && (object.metadata.labels ?? {});
    };
    return { name, labels: await this.#answer(`${kind} ${name}`, this.#watched?.labels(kind, name), read) };
  }

  /** Replaces the watches' answers with uncached reads. True if any differs. */
  async refresh(): Promise<boolean> {
    return (await inParallel(this.#checks.splice(0), POOLS_AT_ONCE, (check) => check())).includes(true);
  }

  #answer<T>(key: string, seen: T | undefined, read: () => Promise<T>): Promise<T> {
    if (!this.#answers.has(key)) {
      this.#answers.set(key, seen === undefined ? read() : Promise.resolve(seen));
      const check = async (): Promise<boolean> => {
        const now = read();
        this.#answers.set(key, now);
        return !isDeepStrictEqual(seen, await now);
      };
      if (seen !== undefined) this.#checks.push(check);
    }
    return this.#answers.get(key) as Promise<T>;
  }

  async #readPool(name: string): Promise<ReadPool | 'absent'> {
    const object = await this.#api.get(ADDRESS_POOLS, undefined, name);
    if (!object) return 'absent';
    const pool = readPool(object);
    this.#watched?.remember(pool);
    return pool;
  }
}
