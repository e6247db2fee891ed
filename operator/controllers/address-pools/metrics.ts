import type { AddressPoolUsage } from '../../../lib/inventory/address-pool-usage.ts';
import { isUsable, type ReadPool } from '../../../lib/pools/pool.ts';
import type { Metrics } from '../../runtime/metrics.ts';

export function addressPoolMetrics({ gauge }: Metrics) {
  const ofPool = (name: string, help: string) => gauge(name, help, 'pool');
  const ofNamespace = (name: string, help: string) => gauge(name, help, 'pool', 'pod_namespace');
  const invalid = ofPool('whereabouts_addresspool_invalid', '1 while its spec cannot be used.');
  const draining = ofPool('whereabouts_addresspool_draining', '1 while it drains or is being deleted.');
  const capacity = ofPool(
    'whereabouts_addresspool_capacity',
    'Addresses that it can give, in its scarcest family.',
  );
  const free = ofPool('whereabouts_addresspool_free', 'Those of them that are free.');
  const used = ofPool('whereabouts_addresspool_used', 'Its addresses that have an owner.');
  const held = ofPool('whereabouts_addresspool_held', 'Those of them that no sandbox has now.');
  const outside = ofPool('whereabouts_addresspool_outside', 'Addresses in use that it would no longer give.');
  const quota = ofNamespace(
    'whereabouts_addresspool_quota',
    'How many of its addresses the namespace may have.',
  );
  const quotaUsed = ofNamespace('whereabouts_addresspool_quota_used', 'How many the namespace has.');
  /** By pool, the namespaces that have series. */
  const limited = new Map<string, string[]>();

  function forget(pool: string): void {
    for (const each of [invalid, draining, capacity, free, used, held, outside]) each.remove({ pool });
    for (const pod_namespace of limited.get(pool) ?? [])
      for (const each of [quota, quotaUsed]) each.remove({ pool, pod_namespace });
    limited.delete(pool);
  }

  return {
    delete: forget,
    set(read: ReadPool, usage: AddressPoolUsage | undefined): void {
      const pool = read.name;
      forget(pool);
      invalid.set({ pool }, Number(!usage));
      if (!usage || !isUsable(read)) return;
      draining.set({ pool }, Number(read.draining));
      capacity.set({ pool }, Number(usage.total));
      free.set({ pool }, Number(usage.free));
      used.set({ pool }, usage.allocations.length);
      held.set({ pool }, usage.held);
      outside.set({ pool }, usage.outside.length);
      const namespaces = usage.namespaces.filter((each) => each.quota !== undefined);
      limited.set(
        pool,
        namespaces.map(({ name }) => name),
      );
      for (const each of namespaces) {
        quota.set({ pool, pod_namespace: each.name }, each.quota ?? 0);
        quotaUsed.set({ pool, pod_namespace: each.name }, each.used);
      }
    },
  };
}
