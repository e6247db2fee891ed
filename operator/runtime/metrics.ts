import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { WorkQueue } from './work-queue.ts';

/** What the queues and watches of one term of leadership report. */
export function runtimeMetrics(registry: Registry, queues: ReadonlyMap<string, WorkQueue>) {
  const registers = [registry];
  const queueGauge = (name: string, help: string, read: (queue: WorkQueue) => number) =>
    new Gauge({
      name,
      help,
      labelNames: ['controller'],
      registers,
      collect() {
        for (const [controller, queue] of queues) this.set({ controller }, read(queue));
      },
    });
  queueGauge('whereabouts_workqueue_depth', 'Keys that are due and wait for a worker.', ({ depth }) => depth);
  queueGauge(
    'whereabouts_workqueue_oldest_seconds',
    'For how long the oldest unfinished key has been due.',
    ({ oldestMs }) => oldestMs / 1000,
  );
  return {
    reconciles: new Counter({
      name: 'whereabouts_reconcile_total',
      help: 'Finished runs of a controller for one key.',
      labelNames: ['controller', 'result'],
      registers,
    }),
    durations: new Histogram({
      name: 'whereabouts_reconcile_duration_seconds',
      help: 'The time that a controller took for one key.',
      labelNames: ['controller'],
      registers,
    }),
    contact: new Gauge({
      name: 'whereabouts_watch_last_contact_timestamp_seconds',
      help: 'When the watch of a resource last heard from the API server.',
      labelNames: ['resource'],
      registers,
    }),
    restarts: new Counter({
      name: 'whereabouts_watch_restarts_total',
      help: 'Watches that expired or failed, and were started again.',
      labelNames: ['resource', 'reason'],
      registers,
    }),
  };
}
