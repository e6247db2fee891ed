import { isDeepStrictEqual } from 'node:util';
import { addressPoolUsage, overlappersOf } from '../../../lib/inventory/address-pool-usage.ts';
import { isUsable } from '../../../lib/pools/pool.ts';
import { ADDRESS_POOLS, type AddressPool } from '../../../lib/records/address-pool.ts';
import { type Caches, readPoolsIn } from '../../caches.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { defineController } from '../../runtime/controller.ts';
import { Finalizer } from './finalizer.ts';
import { addressPoolMetrics } from './metrics.ts';
import { eventsFor, invalidStatus, keepingOthers, type Status, statusOf } from './status.ts';
import { StoredPools } from '../stored-pools.ts';

/** Lets the changes of one burst become one look. */
const GATHER_MS = 500;
/** Every node that uses AddressPools hears of each write, so one that changes only the counts waits this long. */
const COUNTS_EVERY_MS = 5000;

const CACHES = ['addressPools', 'reservations', 'pools', 'definitions'] as const;

/** Keeps each AddressPool's status, events and metrics, and lets a deleted one go once it is empty. */
export const addressPools = defineController({ name: 'address-pools', caches: CACHES, start });

function start(context: OperatorContext, caches: Caches<(typeof CACHES)[number]>): void {
  const { api } = context;
  const metrics = addressPoolMetrics(context.metrics);
  const events = context.events('addresspool-controller');
  const finalizer = new Finalizer(api);
  const defined = { addressPools: readPoolsIn(caches.addressPools), definitions: caches.definitions };
  const writtenAtMs = new Map<string, number>();
  /** Made with the first AddressPool, so that a cluster without any pays nothing. */
  let stored: StoredPools | undefined;

  const queue = context.queue('addresspool', reconcile);
  const lookAtAll = (networkName?: string): void => {
    for (const { pool } of caches.addressPools.values())
      if (networkName === undefined || (isUsable(pool) && pool.networkName === networkName))
        queue.add(pool.name, GATHER_MS);
  };

  async function reconcile(name: string): Promise<void> {
    const cached = caches.addressPools.get(name);
    if (!cached) return;
    const { metadata, pool } = cached;
    if (await finalizer.add(metadata)) return;
    // Counts from a part of the records would be wrong.
    if (caches.reservations.state !== 'listed') {
      queue.add(name, COUNTS_EVERY_MS);
      return;
    }
    stored ??= new StoredPools(api, caches, lookAtAll);
    const usage = isUsable(pool)
      ? addressPoolUsage(pool, await stored.inNetwork(pool.networkName))
      : undefined;
    if (caches.addressPools.get(name) !== cached) return;
    const nowMs = api.clock.now();
    const status =
      isUsable(pool) && usage
        ? statusOf(pool, usage, overlappersOf(pool, defined), cached.status, nowMs)
        : invalidStatus(pool, cached.status, nowMs);
    metrics.set(pool, usage);
    for (const event of eventsFor(status, cached.status)) events.record(ADDRESS_POOLS, metadata, event);
    if (await publish(cached, keepingOthers(status, cached.status))) return;
    const waitMs = usage?.own.length ? undefined : await finalizer.remove(metadata);
    if (waitMs !== undefined) queue.add(name, waitMs);
  }

  /** True if it has written, which brings another look. */
  async function publish({ metadata, status: old }: AddressPool, status: Status): Promise<boolean> {
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), old)) return false;
    const verdicts = (each?: Status) => [
      each?.observedGeneration,
      each?.conditions?.map(({ status: is, reason }) => [is, reason]),
    ];
    const waitMs = (writtenAtMs.get(metadata.name) ?? 0) + COUNTS_EVERY_MS - api.clock.now();
    if (waitMs > 0 && isDeepStrictEqual(verdicts(old), verdicts(status))) {
      queue.add(metadata.name, waitMs);
      return false;
    }
    writtenAtMs.set(metadata.name, api.clock.now());
    await api.update(ADDRESS_POOLS, { metadata, status }, 'status');
    return true;
  }

  caches.addressPools.onChange(({ key, old, now }) => {
    if (now) queue.add(key);
    else for (const each of [metrics, finalizer, writtenAtMs]) each.delete(key);
    // Another pool may overlap it, or no longer.
    if (old?.pool.generation !== now?.pool.generation) lookAtAll();
  });
  caches.definitions.onChange(() => lookAtAll());
}
