import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { RESERVATIONS } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import { eventually } from '../harness/eventually.ts';
import { parseMetrics } from '../harness/metrics.ts';
import type { Operator } from '../harness/operator.ts';

export const PATIENCE = { timeoutMs: 20 * 60_000, intervalMs: 250 };

export async function secondsOf(work: () => Promise<unknown>) {
  const startedMs = performance.now();
  await work();
  return (performance.now() - startedMs) / 1000;
}

/** By the API server's own count. The Lease is left out: renewing it is the price of leading. */
async function writeCounters(ns: Namespace) {
  return parseMetrics((await ns.request('GET', '/metrics')).body).filter(
    ({ name, labels }) =>
      name === 'apiserver_request_total' &&
      /^(POST|PUT|PATCH|APPLY|DELETE)$/.test(labels.verb) &&
      (labels.group === 'whereabouts.cni.cncf.io' ||
        /^(events|secrets|services|endpointslices)$/.test(labels.resource)),
  );
}

export async function writesSoFar(ns: Namespace, matches?: (labels: Record<string, string>) => boolean) {
  const writes = (await writeCounters(ns)).filter(({ labels }) => matches?.(labels) ?? true);
  return writes.reduce((sum, { value }) => sum + value, 0);
}

/** Waits, and names whatever was written meanwhile. */
export async function showIdleWrites(ns: Namespace, seconds: number) {
  const before = await writeCounters(ns);
  await sleep(seconds * 1000);
  const written = (await writeCounters(ns)).map(({ labels, value }) => ({
    ...labels,
    count: value - (before.find((each) => isDeepStrictEqual(each.labels, labels))?.value ?? 0),
  }));
  show(
    `Writes in ${seconds} idle seconds`,
    written.reduce((sum, { count }) => sum + count, 0),
    '',
    0,
  );
  for (const { count, verb, resource, subresource } of written)
    if (count > 0) console.log(`  ${count} ${verb} ${resource} ${subresource}`.trimEnd());
}

/** Clean-up gives each reservation of the IPPool layout a status once, and is not idle before that. */
export function allHaveStatus(ns: Namespace, count: number) {
  const isStatus = ({ resource, subresource, code }: Record<string, string>) =>
    resource === RESERVATIONS && subresource === 'status' && code === '200';
  return eventually(async () => (await writesSoFar(ns, isStatus)) >= count, {
    ...PATIENCE,
    intervalMs: 2000,
  });
}

/** The first batch of history is no idle write either. */
export const historyIsStored = (operator: Operator) =>
  eventually(async () => (await operator.metric('whereabouts_history_bytes')) > 0, PATIENCE);

export function show(what: string, figure: number, unit: string, limit?: number) {
  const met = limit === undefined || figure < limit || figure === 0;
  const target = limit === undefined ? '' : `target: ${limit === 0 ? 'none' : `under ${limit}`}`;
  const text = `${unit === 's' ? figure.toFixed(1) : Math.round(figure)} ${unit}`;
  console.log(`${what.padEnd(52)}${text.padStart(10)}   ${target}${met ? '' : '  MISSED'}`.trimEnd());
  if (!met) process.exitCode = 1;
}
