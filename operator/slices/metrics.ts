import { Gauge, type Registry } from 'prom-client';
import type { Served } from './reconciler.ts';

/** Gauges that follow `served`, which is keyed by the NodeSlicePool's name. */
export function registerSliceMetrics(registry: Registry, served: ReadonlyMap<string, Served>): void {
  const gauge = (name: string, help: string, read: (pool: Served) => number) =>
    new Gauge({
      name,
      help,
      labelNames: ['pool'],
      registers: [registry],
      collect() {
        this.reset();
        for (const [pool, each] of served) this.set({ pool }, read(each));
      },
    });
  gauge('whereabouts_nodeslicepool_slices_total', 'Slices that have an address to hand out.', ({ total }) =>
    Number(total),
  );
  gauge(
    'whereabouts_nodeslicepool_assigned_nodes',
    'Nodes that have a slice.',
    ({ standing }) => standing.current.length,
  );
  gauge(
    'whereabouts_nodeslicepool_waiting_nodes',
    'Nodes for which no slice is free.',
    ({ standing }) => standing.waiting.length,
  );
  gauge(
    'whereabouts_nodeslicepool_draining_slices',
    'Slices of deleted nodes, or from before an edit, that still have entries.',
    ({ standing }) => standing.draining.length,
  );
}
