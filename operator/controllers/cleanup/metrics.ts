import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { type Usage, usageOf } from '../../../lib/cleanup/network-usage.ts';
import type { Snapshot } from '../../../lib/cleanup/snapshot.ts';

export interface PoolFigures {
  readonly name: string;
  readonly allocations: number;
  readonly capacity: number;
  readonly free: number;
  readonly bytes: number;
  readonly duplicates: number;
}

export function cleanupMetrics(registry: Registry) {
  const registers = [registry];
  const labelNames = ['pool'] as const;
  /** By `namespace/name`. The label is the name alone, so pools of one name in several namespaces add up. */
  const pools = new Map<string, PoolFigures>();
  const poolGauge = (name: string, figure: Exclude<keyof PoolFigures, 'name'>, help: string) =>
    new Gauge({
      name,
      help,
      labelNames,
      registers,
      collect() {
        this.reset();
        for (const each of pools.values()) this.inc({ pool: each.name }, each[figure]);
      },
    });
  poolGauge('whereabouts_ippool_allocations', 'allocations', 'Entries in the pool.');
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
  const usageGauge = (
    name: string,
    label: string,
    help: string,
    read: () => Iterable<readonly [string, bigint]>,
  ) =>
    new Gauge({
      name,
      help,
      labelNames: [label],
      registers,
      collect() {
        this.reset();
        for (const [key, count] of read()) this.set({ [label]: key }, Number(count));
      },
    });
  usageGauge(
    'whereabouts_network_capacity',
    'network',
    'Addresses that the network can hand out, where they are scarcest.',
    () => usage.networks.map(({ name, total }) => [name, total]),
  );
  usageGauge('whereabouts_network_free', 'network', 'Those of them that are free.', () =>
    usage.networks.map(({ name, free }) => [name, free]),
  );
  usageGauge(
    'whereabouts_ippool_fallback_free',
    'pool',
    "Addresses that the pool's networks can still take elsewhere once it is full.",
    () => usage.fallbackFree,
  );

  const poolCounter = (name: string, help: string) => new Counter({ name, help, labelNames, registers });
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
    countFreed: (pool: string) => freed.forEach((counter) => counter.inc({ pool })),
    measureNetworks(snapshot: Snapshot): void {
      usage = usageOf(snapshot, snapshot.namespace);
    },
    setPool(key: string, figures: PoolFigures): void {
      pools.set(key, figures);
      for (const counter of counters) counter.inc({ pool: figures.name }, 0);
    },
    forgetPool(key: string): void {
      const pool = pools.get(key)?.name;
      pools.delete(key);
      if (pool === undefined || pools.values().some(({ name }) => name === pool)) return;
      for (const counter of counters) counter.remove({ pool });
    },
    durations: new Histogram({
      name: 'whereabouts_ippool_reconcile_duration_seconds',
      help: 'The time of one look at a pool, with its repairs and status.',
      registers,
    }),
    reservationsCleaned: new Counter({
      name: 'whereabouts_overlappingrange_reservations_cleaned_total',
      help: 'Reservations without a pool entry that were deleted.',
      registers,
    }),
    findings: new Gauge({
      name: 'whereabouts_cleanup_findings',
      help: 'What the last sweep found.',
      labelNames: ['kind'],
      registers,
    }),
    lastSweep: new Gauge({
      name: 'whereabouts_cleanup_last_sweep_timestamp_seconds',
      help: 'When the last sweep ended.',
      registers,
    }),
  };
}

export type CleanupMetrics = ReturnType<typeof cleanupMetrics>;
