// What NetBox and OpenStack have in common: each keeps a copy of an AddressPool's allocations, and knows of others'.
import { addressPoolUsage } from '../../../lib/inventory/address-pool-usage.ts';
import { isUsable, type NamedPool } from '../../../lib/pools/pool.ts';
import {
  ADDRESS_POOLS,
  type AddressPool,
  type ExternalEntry,
  IN_USE_FINALIZER,
} from '../../../lib/records/address-pool.ts';
import { withCondition } from '../../../lib/records/conditions.ts';
import { mirrorConditions, type MirrorName, MIRRORS } from '../../../lib/records/integrations.ts';
import { GROUP } from '../../../lib/records/kinds.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { messageOf } from '../../../lib/unknown.ts';
import type { Caches } from '../../caches.ts';
import { StoredPools } from '../../controllers/stored-pools.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { setFinalizer } from '../../runtime/finalizers.ts';
import type { WorkQueue } from '../../runtime/work-queue.ts';
import { Bursts, GATHER_MS } from './bursts.ts';
import { clashesOf, clashFinding } from './clashes.ts';
import { externalEntries, type ExternalHolder } from './external.ts';
import { changePoolStatus } from './pool-status.ts';
import { Refusal } from './refusal.ts';
import type { Finding } from './services.ts';

const KNOWN_SINCE = /What is known of it dates from (.+)$/;

export const MIRROR_CACHES = ['addressPools', 'reservations', 'pools'] as const;

export interface PoolWork<Name extends MirrorName> {
  readonly pool: NamedPool;
  readonly settings: NonNullable<NonNullable<AddressPool['spec']>[Name]>;
  /** What the pool has given, held addresses included. */
  readonly allocations: readonly Allocation[];
  /** Restored on a pod's word alone. Make nothing for these, and remove nothing. */
  readonly unconfirmed: readonly Allocation[];
  /** Trust nothing remembered: it is the first sync, the periodic one, or one after a failure or a change of the spec. */
  readonly isFull: boolean;
  /** Puts all that others hold in force. Call it as soon as that is read, before any slow write. */
  readonly learn: (holders: readonly ExternalHolder[]) => Promise<void>;
}

export interface PoolMirror<Name extends MirrorName> {
  readonly name: Name;
  /** For how long a burst of changes may put a sync off. A second unless given. */
  readonly longestGatherMs?: number;
  /** Finds what exists and writes the difference. It throws a `Refusal` for what a user must put right. */
  sync(work: PoolWork<Name>): Promise<void>;
  /** Removes all that this cluster made for the pool, which has gone or no longer names this system. */
  remove(poolName: string): Promise<void>;
}

type MirrorCaches = Caches<(typeof MIRROR_CACHES)[number]>;
type CachedPool = NonNullable<ReturnType<MirrorCaches['addressPools']['get']>>;

/** Runs a mirror for each pool that names it, and reports on the pool. */
export class PoolMirrorDriver<Name extends MirrorName> {
  readonly #context: OperatorContext;
  readonly #caches: MirrorCaches;
  readonly #mirror: PoolMirror<Name>;
  readonly #finalizer: string;
  readonly #queue: WorkQueue;
  readonly #stored: StoredPools;
  readonly #bursts: Bursts;
  readonly #startedAt: string;
  readonly #events;
  readonly #gauges;
  /** By pool: its last full sync, unless one has failed since, and when what others hold was last read. */
  readonly #lastFull = new Map<string, { readonly atMs: number; readonly generation?: number }>();
  readonly #readAtMs = new Map<string, number>();

  constructor(context: OperatorContext, caches: MirrorCaches, mirror: PoolMirror<Name>) {
    const { name } = mirror;
    this.#context = context;
    this.#caches = caches;
    this.#mirror = mirror;
    this.#finalizer = `${GROUP}/${name}`;
    this.#bursts = new Bursts(mirror.longestGatherMs);
    this.#startedAt = new Date(context.api.clock.now()).toISOString();
    this.#events = context.events(`${name}-controller`);
    const gauge = (what: string, help: string) =>
      context.metrics.gauge(`whereabouts_${name}_${what}`, help, 'pool');
    this.#gauges = {
      synced: gauge('synced', '1 while the last sync of the pool succeeded.'),
      clashes: gauge('clashes', 'Addresses that the pool has given and that others have too.'),
      readAt: gauge('last_read_timestamp_seconds', 'When what others hold was last read.'),
    };
    this.#queue = context.queue(name, (key) => this.#work(key), 2);
    this.#stored = new StoredPools(context.api, caches, (networkName) => this.lookAgain(networkName));
    caches.addressPools.onChange(({ key, old, now }) => {
      const marks = (each?: CachedPool) => JSON.stringify([each?.pool.generation, each?.metadata.finalizers]);
      if (marks(old) !== marks(now)) this.#queue.add(key);
    });
  }

  /** Syncs the pools of one address space soon, or all. */
  lookAgain(networkName?: string): void {
    for (const { pool, mirrors } of this.#caches.addressPools.values()) {
      if (!mirrors[this.#mirror.name] || !isUsable(pool)) continue;
      if ((networkName ?? pool.networkName) !== pool.networkName) continue;
      this.#bursts.note(pool.name, this.#context.api.clock.now());
      this.#queue.add(pool.name, GATHER_MS);
    }
  }

  async #work(key: string): Promise<void> {
    const waitMs = this.#bursts.waitMs(key, this.#context.api.clock.now());
    if (waitMs > 0) this.#queue.add(key, waitMs);
    else await this.#reconcile(key);
  }

  async #reconcile(key: string): Promise<void> {
    const { api, flags } = this.#context;
    const cached = this.#caches.addressPools.get(key);
    const { finalizers = [], deletionTimestamp } = cached?.metadata ?? {};
    const isEnding = deletionTimestamp !== undefined && !finalizers.includes(IN_USE_FINALIZER);
    const isWanted = cached?.mirrors[this.#mirror.name] !== undefined && !isEnding;
    if (!cached || (!isWanted && !finalizers.includes(this.#finalizer))) {
      for (const each of Object.values(this.#gauges)) each.remove({ pool: key });
      for (const each of [this.#lastFull, this.#readAtMs]) each.delete(key);
      return;
    }
    if (isWanted && (await setFinalizer(api, ADDRESS_POOLS, cached.metadata, this.#finalizer, true))) {
      this.#queue.add(key, GATHER_MS);
      return;
    }
    try {
      await (isWanted ? this.#sync(cached) : this.#remove(cached));
    } catch (error) {
      this.#lastFull.delete(key);
      await this.#failed(cached, error);
      if (!(error instanceof Refusal)) throw error;
    }
    const sinceFullMs = api.clock.now() - (this.#lastFull.get(key)?.atMs ?? api.clock.now());
    this.#queue.add(key, Math.max(flags.reconcileIntervalMs - sinceFullMs, GATHER_MS));
  }

  async #sync(cached: CachedPool): Promise<void> {
    const { api, flags } = this.#context;
    const { name } = this.#mirror;
    const { pool, mirrors } = cached;
    const settings = mirrors[name] as PoolWork<Name>['settings'];
    if (!isUsable(pool)) throw new Refusal('InvalidSpec', `The pool cannot be used: ${pool.problem}`);
    // With a part of the records, the rest would look freed.
    if (this.#caches.reservations.state !== 'listed') throw new Error('the reservations cannot be listed');
    const { own, allocations: all } = addressPoolUsage(pool, await this.#stored.inNetwork(pool.networkName));
    const { allocations = [], unconfirmed = [] } = Object.groupBy(own, ({ details }) =>
      details?.restoredBy === 'pod' ? 'unconfirmed' : 'allocations',
    );
    const [atMs, last] = [api.clock.now(), this.#lastFull.get(pool.name)];
    const isFull =
      last?.generation !== pool.generation || atMs - (last?.atMs ?? 0) >= flags.reconcileIntervalMs - 50;
    let holders: readonly ExternalHolder[] = pool.reserved.filter(({ source }) => source === name);
    const learn = async (found: readonly ExternalHolder[]): Promise<void> => {
      holders = found;
      await this.#write(
        cached,
        { [mirrorConditions(name).clash]: this.#clash(cached, all, found) },
        externalEntries(name, pool, found),
      );
      this.#readAtMs.set(pool.name, atMs);
      this.#gauges.readAt.set({ pool: pool.name }, atMs / 1000);
    };
    await this.#mirror.sync({ pool, settings, allocations, unconfirmed, isFull, learn });
    if (isFull) this.#lastFull.set(pool.name, { atMs, generation: pool.generation });
    this.#gauges.synced.set({ pool: pool.name }, 1);
    const { synced, clash } = mirrorConditions(name);
    await this.#write(cached, {
      [synced]: { status: 'True', reason: 'Synced', message: `${MIRRORS[name]} has the pool's addresses` },
      [clash]: this.#clash(cached, all, holders),
    });
  }

  #clash(
    { metadata }: CachedPool,
    allocations: readonly Allocation[],
    holders: readonly ExternalHolder[],
  ): Finding {
    const clashes = clashesOf(allocations, holders);
    const finding = clashFinding(this.#mirror.name, clashes);
    this.#gauges.clashes.set({ pool: metadata.name }, clashes.length);
    if (clashes.length > 0) this.#events.record(ADDRESS_POOLS, metadata, { ...finding, type: 'Warning' });
    return finding;
  }

  async #remove(cached: CachedPool): Promise<void> {
    const { api } = this.#context;
    const { name, uid } = cached.metadata;
    const { synced, clash } = mirrorConditions(this.#mirror.name);
    this.#lastFull.delete(name);
    await this.#mirror.remove(name);
    await this.#write(cached, { [synced]: undefined, [clash]: undefined }, []);
    const now = await api.getMetadata(ADDRESS_POOLS, undefined, name);
    if (now && now.metadata.uid === uid)
      await setFinalizer(api, ADDRESS_POOLS, now.metadata, this.#finalizer, false);
  }

  async #failed(cached: CachedPool, error: unknown): Promise<void> {
    const { metadata, status } = cached;
    const { synced, clash } = mirrorConditions(this.#mirror.name);
    const [old, everRead] = [synced, clash].map((type) =>
      status?.conditions?.find((each) => each.type === type),
    );
    const readAtMs = this.#readAtMs.get(metadata.name);
    // An earlier leader's time is known only if it has failed too.
    const earlier = KNOWN_SINCE.exec(old?.message ?? '')?.[1] ?? (everRead && `before ${this.#startedAt}`);
    const since = readAtMs === undefined ? earlier : new Date(readAtMs).toISOString();
    const reason = error instanceof Refusal ? error.reason : 'SyncFailed';
    const cause = messageOf(error);
    this.#gauges.synced.set({ pool: metadata.name }, 0);
    this.#gauges.clashes.inc({ pool: metadata.name }, 0);
    this.#events.record(ADDRESS_POOLS, metadata, { type: 'Warning', reason, message: cause });
    // After a refusal that follows a good read, the time would change with each try.
    const isCurrent =
      error instanceof Refusal &&
      this.#context.api.clock.now() - (readAtMs ?? 0) < this.#context.flags.reconcileIntervalMs;
    const message = since && !isCurrent ? `${cause}. What is known of it dates from ${since}` : cause;
    await this.#write(cached, { [synced]: { status: 'False', reason, message } });
  }

  /** An undefined finding removes the condition. */
  #write(
    cached: CachedPool,
    findings: Record<string, Finding | undefined>,
    entries?: readonly ExternalEntry[],
  ) {
    const { api } = this.#context;
    const { metadata, status, pool } = this.#caches.addressPools.get(cached.metadata.name) ?? cached;
    if (metadata.uid !== cached.metadata.uid) return undefined;
    return changePoolStatus(api, { metadata, status, revision: pool.external }, (old) => {
      let conditions = old.conditions ?? [];
      for (const [type, finding] of Object.entries(findings))
        conditions = finding
          ? withCondition(
              conditions,
              { type, ...finding, observedGeneration: cached.pool.generation },
              api.clock.now(),
            )
          : conditions.filter((each) => each.type !== type);
      const others = old.external?.filter(({ source }) => source !== this.#mirror.name) ?? [];
      const external = entries
        ? [...others, ...entries].sort((a, b) => a.source.localeCompare(b.source))
        : old.external;
      return { ...old, conditions, external: external?.length ? external : undefined };
    });
  }
}
