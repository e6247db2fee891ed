import { z } from 'zod';
import { shared } from '../../../../lib/compact.ts';
import { type Named, nameOf } from '../../../../lib/records/names.ts';
import { READINESS_GATE } from '../../../../lib/records/openstack.ts';
import { claimReferences, isFinished, type Pod, POD_ANNOTATIONS, PODS } from '../../../../lib/records/pod.ts';
import { tryJson } from '../../../../lib/unknown.ts';
import { cacheSpec } from '../../../runtime/watch-cache.ts';
import { canonical } from '../values.ts';

export interface Report {
  readonly address: string;
  /** In lower case. */
  readonly mac?: string;
}

/** What is kept of a pod that is on a node and has not finished. */
export interface PlacedPod extends Named {
  readonly uid?: string;
  /** See `PodFacts`. */
  readonly staticUid?: string;
  readonly node: string;
  readonly claims?: readonly string[];
  /** The addresses that it says it has. There are none until all its networks are set up. */
  readonly reports: readonly Report[];
  /** Set if it has our readiness gate. */
  readonly gate?: { readonly status?: string; readonly message?: string };
}

const LONGEST_MAC = 64;

const statusSchema = z
  .array(
    z
      .object({ ips: z.array(z.string()).catch([]), mac: z.string().max(LONGEST_MAC).catch('') })
      .catch({ ips: [], mac: '' }),
  )
  .catch([]);

function reportsOf({ metadata, status }: Pod): Report[] {
  const interfaces = [
    ...statusSchema.parse(tryJson(metadata.annotations?.[POD_ANNOTATIONS.networkStatus] ?? '[]')),
    { ips: status?.podIPs?.map(({ ip }) => ip) ?? [], mac: '' },
  ];
  const reports = new Map<string, Report>();
  for (const { ips, mac } of interfaces)
    for (const address of ips.flatMap((ip) => canonical(ip.replace(/\/.*/, '')) ?? []))
      if (!reports.has(address)) reports.set(address, { address, mac: mac.toLowerCase() || undefined });
  return [...reports.values()];
}

function gateOf({ spec, status }: Pod): PlacedPod['gate'] {
  if (!spec?.readinessGates?.some(({ conditionType }) => conditionType === READINESS_GATE)) return undefined;
  const condition = status?.conditions?.find(({ type }) => type === READINESS_GATE);
  return { status: condition?.status, message: condition?.message };
}

function placedPod(pod: Pod): PlacedPod | undefined {
  const { metadata, spec } = pod;
  if (!spec?.nodeName || isFinished(pod)) return undefined;
  const claims = [...claimReferences(pod).values()];
  return {
    ...nameOf(pod),
    uid: metadata.uid,
    staticUid: metadata.annotations?.[POD_ANNOTATIONS.mirror],
    node: shared(spec.nodeName),
    claims: claims.length > 0 ? claims : undefined,
    reports: reportsOf(pod),
    gate: gateOf(pod),
  };
}

export const PLACED_PODS = cacheSpec(PODS, placedPod, { label: 'openstack-pods' });
