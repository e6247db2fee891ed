import { once } from 'node:events';
import { collectDefaultMetrics, Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import type { Logger } from '../../lib/log.ts';
import type { ListenAddress } from '../../lib/serve/listen-address.ts';
import { metricsPage, pageServer } from '../../lib/serve/pages.ts';
import type { WriteObserver } from '../../lib/store/store.ts';
import { messageOf } from '../../lib/unknown.ts';
import { type DiskHealth, WRITTEN_FILES } from '../disk-health.ts';
import type { Recovery } from '../recovery.ts';
import type { CallDesk, Served } from './calls.ts';
import type { NodePods } from './node-pods.ts';

/** Any other text becomes "other", so that callers cannot add series. */
const VERBS = new Set(['ADD', 'DEL', 'CHECK', 'STATUS', 'GC', 'VERSION']);
const LISTEN_AGAIN_MS = 2000;

export interface AgentMetrics extends WriteObserver {
  served(served: Served): void;
  close(): void;
}

export async function serveMetrics(
  address: ListenAddress,
  { desk, disk, recovery, pods }: { desk: CallDesk; disk: DiskHealth; recovery: Recovery; pods: NodePods },
  log: Logger,
): Promise<AgentMetrics> {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const calls = new Counter({
    name: 'whereabouts_agent_calls_total',
    help: 'CNI calls that reached the node agent.',
    labelNames: ['verb', 'result'],
    registers,
  });
  const duration = new Histogram({
    name: 'whereabouts_agent_call_duration_seconds',
    help: 'Time from accepting a call to answering it.',
    labelNames: ['verb'],
    buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60],
    registers,
  });
  const batchSize = new Histogram({
    name: 'whereabouts_agent_batch_size',
    help: 'Requests committed in one write to a pool.',
    buckets: exponentialBuckets(1, 2, 12),
    registers,
  });
  const conflicts = new Counter({
    name: 'whereabouts_agent_conflicts_total',
    help: 'Writes that lost to another writer and were decided again.',
    registers,
  });
  new Gauge({
    name: 'whereabouts_agent_calls_in_flight',
    help: 'Calls that the node agent is working on.',
    registers,
    collect() {
      this.set(desk.inHand());
    },
  });
  new Gauge({
    name: 'whereabouts_agent_write_failing',
    help: "1 while the node's kubeconfig or journal cannot be written.",
    labelNames: ['file'],
    registers,
    collect() {
      for (const file of WRITTEN_FILES) this.set({ file }, Number(disk.isFailing(file)));
    },
  });
  new Counter({
    name: 'whereabouts_agent_records_restored_total',
    help: 'Addresses of live sandboxes whose lost records the node has stored again.',
    registers,
    collect() {
      this.reset();
      this.inc(recovery.restored);
    },
  });
  new Gauge({
    name: 'whereabouts_agent_address_clashes',
    help: 'Addresses of live sandboxes that the records give to someone else.',
    registers,
    collect() {
      this.set(recovery.clashes);
    },
  });
  new Counter({
    name: 'whereabouts_agent_pod_lookups_total',
    help: "ADDs by whether the watch on the node's pods had shown their pod.",
    labelNames: ['result'],
    registers,
    collect() {
      this.reset();
      for (const [result, count] of Object.entries(pods.lookups)) this.inc({ result }, count);
    },
  });

  const server = pageServer({ '/metrics': () => metricsPage(registry) });
  // On the host's network the port may still be the previous installer's. Pods must not wait for it.
  let retry: NodeJS.Timeout | undefined;
  server.on('error', (error) => {
    if (!retry) log.warn({ problem: messageOf(error) }, 'cannot serve metrics yet; will keep trying');
    if (!server.listening) retry = setTimeout(() => server.listen(address), LISTEN_AGAIN_MS);
  });
  server.on('listening', () => log.info({ address: server.address() }, 'serving metrics'));
  await once(server.listen(address), 'listening').catch(() => undefined);

  return {
    batch: (size) => batchSize.observe(size),
    conflict: () => conflicts.inc(),
    served({ call, result, seconds }) {
      const command = call?.env.CNI_COMMAND ?? '';
      const verb = VERBS.has(command) ? command : 'other';
      calls.inc({ verb, result });
      duration.observe({ verb }, seconds);
    },
    close() {
      clearTimeout(retry);
      server.close().closeAllConnections();
    },
  };
}
