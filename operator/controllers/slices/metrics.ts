import { masked, parseCidr, usableSpan } from '../../../lib/address/cidr.ts';
import { assignmentsIn, type Standing, standingOf } from '../../../lib/allocation/slice-plan.ts';
import { Slicing } from '../../../lib/allocation/slicing.ts';
import { readSliceSize } from '../../../lib/config/parse.ts';
import type { NodeSlicePool } from '../../../lib/records/kinds.ts';
import type { Metrics } from '../../runtime/metrics.ts';
import type { Served } from './reconciler.ts';

/** The numbers of a pool whose definition cannot be read, and so neither its bounds. */
export function asStored(pool: NodeSlicePool, nodes: ReadonlySet<string>): Served | undefined {
  const subnet = parseCidr(pool.spec?.range ?? '');
  const size = subnet && readSliceSize(pool.spec?.sliceSize ?? '', subnet);
  if (!subnet || !size || !('prefix' in size)) return undefined;
  const slicing = new Slicing(
    { subnet: masked(subnet), allowed: [usableSpan(subnet)], routes: [], nodeSelector: [] },
    size.prefix,
  );
  const total = BigInt(pool.status?.totalSlices ?? slicing.total);
  return { standing: standingOf(assignmentsIn(pool), nodes, slicing), total };
}

/** Gauges that follow `served`, which is keyed by the NodeSlicePool's name. */
export function registerSliceMetrics({ collected }: Metrics, served: ReadonlyMap<string, Served>): void {
  const gauge = (name: string, help: string, read: (pool: Served) => number | bigint) =>
    collected(name, help, 'pool', () => served.entries().map(([pool, each]) => [pool, read(each)]));
  const count = (name: string, list: keyof Standing, help: string) =>
    gauge(name, help, ({ standing }) => standing[list].length);
  gauge('whereabouts_nodeslicepool_slices_total', 'Slices that have an address to hand out.', (p) => p.total);
  count('whereabouts_nodeslicepool_assigned_nodes', 'current', 'Nodes that have a slice.');
  count('whereabouts_nodeslicepool_waiting_nodes', 'waiting', 'Nodes for which no slice is free.');
  count(
    'whereabouts_nodeslicepool_draining_slices',
    'draining',
    'Slices of deleted nodes, or from before an edit, that still have entries.',
  );
}
