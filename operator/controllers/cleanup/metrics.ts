import { type Usage, usageOf } from '../../../lib/inventory/network-usage.ts';
import type { Snapshot } from '../../../lib/inventory/snapshot.ts';
import type { Pool } from '../../../lib/store/listing.ts';
import type { Metrics } from '../../runtime/metrics.ts';

export interface PoolFigures {
  readonly name: string;
  readonly allocations: number;
  readonly soleRecords: number;
  readonly capacity: number;
  readonly free: number;
  readonly bytes: number;
  readonly duplicates: number;
}

export function cleanupMetrics({ counter, gauge, histogram, collected }: Metrics) {
  /** By `namespace/name`. The label is the name alone, so pools of one name in several namespaces add up. */
  const pools = new Map<string, PoolFigures>();
  const poolGauge = (name: string, figure: Exclude<keyof PoolFigures, 'name'>, help: string) =>
    collected(name, help, 'pool', () => pools.values().map((each) => [each.name, each[figure]]));
  poolGauge(
    'whereabouts_ippool_allocations',
    'allocations',
    'Addresses recorded in the pool, in either layout.',
  );
  poolGauge(
    'whereabouts_ippool_address_layout_allocations',
    'soleRecords',
    'Those of them in the address layout.',
  );
  poolGauge('whereabouts_ippool_capacity', 'capacity', "Addresses that the pool's networks can hand out.");
  poolGauge('whereabouts_ippool_size', 'capacity', 'Another name for whereabouts_ippool_capacity.');
  poolGauge(
    'whereabouts_ippool_free',
    'free',
    'Addresses that can still be handed out, resting ones included.',
  );
  poolGauge('whereabouts_ippool_bytes', 'bytes', 'The size of the stored pool.');
  poolGauge(
    'whereabouts_ippool_duplicate_addresses',
    'duplicates',
    'Addresses with more than one live owner.',
  );

  let usage: Usage = { networks: [], fallbackFree: new Map() };
  collected(
    'whereabouts_network_capacity',
    'Addresses that the network can hand out, where they are scarcest.',
    'network',
    () => usage.networks.map(({ name, total }) => [name, total]),
  );
  collected('whereabouts_network_free', 'Those of them that are free.', 'network', () =>
    usage.networks.map(({ name, free }) => [name, free]),
  );
  collected(
    'whereabouts_ippool_fallback_free',
    "Addresses that the pool's networks can still take elsewhere once it is full.",
    'pool',
    () => usage.fallbackFree,
  );

  const poolCounter = (name: string, help: string) => counter(name, help, 'pool');
  const freed = [
    poolCounter(
      'whereabouts_ippool_orphans_cleaned_total',
      'Orphaned entries and ended holds that were freed.',
    ),
    poolCounter(
      'whereabouts_ippool_allocations_cleaned_total',
      'Another name for whereabouts_ippool_orphans_cleaned_total.',
    ),
  ];
  const restored = poolCounter(
    'whereabouts_ippool_records_restored_total',
    'Lost records that were made again.',
  );
  const errors = poolCounter('whereabouts_ippool_reconcile_errors_total', 'Looks at the pool that failed.');
  const counters = [...freed, restored, errors];

  return {
    restored,
    errors,
    countFreed: (pool: string) => freed.forEach((each) => each.inc({ pool })),
    measureNetworks(snapshot: Snapshot, listed: readonly Pool[]): void {
      usage = usageOf(snapshot, snapshot.namespace, listed);
    },
    setPool(key: string, figures: PoolFigures): void {
      pools.set(key, figures);
      for (const each of counters) each.inc({ pool: figures.name }, 0);
    },
    forgetPool(key: string): void {
      const pool = pools.get(key)?.name;
      pools.delete(key);
      if (pool === undefined || pools.values().some(({ name }) => name === pool)) return;
      for (const each of counters) each.remove({ pool });
    },
    durations: histogram(
      'whereabouts_ippool_reconcile_duration_seconds',
      'The time of one look at a pool, with its repairs and status.',
    ),
    reservationsCleaned: counter(
      'whereabouts_overlappingrange_reservations_cleaned_total',
      'Reservations without a pool entry that were deleted.',
    ),
    findings: gauge('whereabouts_cleanup_findings', 'What the last sweep found.', 'kind'),
    lastSweep: gauge('whereabouts_cleanup_last_sweep_timestamp_seconds', 'When the last sweep ended.'),
  };
}

export type CleanupMetrics = ReturnType<typeof cleanupMetrics>;
