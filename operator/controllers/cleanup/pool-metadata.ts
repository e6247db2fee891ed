import { formatCidr, overlaps } from '../../../lib/address/cidr.ts';
import type { Api } from '../../../lib/kube/api.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { GROUP, IP_POOLS } from '../../../lib/records/kinds.ts';
import type { PoolRef } from '../../../lib/store/pool.ts';
import type { Parts } from './parts.ts';

const FORK_FINALIZER = `${GROUP}/ippool-cleanup`;
const OVERLAP_ANNOTATION = `${GROUP}/service-cidr-overlap`;

export const hasForkFinalizer = ({ finalizers }: Metadata): boolean =>
  finalizers?.includes(FORK_FINALIZER) ?? false;

/**
 * We need no finalizer, because the sweep finds the reservations that a deleted pool leaves. The fork's goes at first
 * sight, so that no deletion hangs even after this operator is uninstalled. A conflict brings a watch event, and so
 * another try.
 */
export async function dropForkFinalizer(api: Api, head: Metadata): Promise<void> {
  const finalizers = head.finalizers?.filter((each) => each !== FORK_FINALIZER);
  await api.patch(IP_POOLS, head, { metadata: { finalizers } });
}

/** Warns once of a range that overlaps the Services'. The annotation remembers that across restarts. */
export async function warnOfServiceOverlap(
  { context, reporter }: Parts,
  metadata: Metadata,
  { subnet }: PoolRef,
): Promise<void> {
  const services = context.flags.serviceCidrs?.find((each) => overlaps(each, subnet));
  if (!services) return;
  const [range, other] = [formatCidr(subnet), formatCidr(services)];
  if (metadata.annotations?.[OVERLAP_ANNOTATION] === `${range}|${other}`) return;
  const message = `range ${range} overlaps the service CIDR ${other}, so pods may not reach some Services: use another range`;
  reporter.onPool(metadata, { type: 'Warning', reason: 'ServiceCIDROverlap', message });
  const annotations = { [OVERLAP_ANNOTATION]: `${range}|${other}` };
  await context.api.patch(IP_POOLS, metadata, { metadata: { annotations } });
}
