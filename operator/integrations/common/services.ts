import { isDeepStrictEqual } from 'node:util';
import type { Api } from '../../../lib/kube/api.ts';
import type { Condition } from '../../../lib/kube/resource.ts';
import { withCondition } from '../../../lib/records/conditions.ts';
import { concernsUs, type Service, SERVICES } from '../../../lib/records/service.ts';
import { cacheSpec } from '../../runtime/watch-cache.ts';

/** One that loses the last of our annotations, finalizers and conditions looks deleted. */
export const SERVICE_CACHE = cacheSpec(SERVICES, (service): Service | undefined =>
  concernsUs(service)
    ? { ...service, metadata: { ...service.metadata, managedFields: undefined } }
    : undefined,
);

export type Finding = Pick<Condition, 'status' | 'reason' | 'message'>;

/**
 * Sets one of a Service's conditions, or removes it, with `more` of the status in the same write. `type` begins with our
 * group and a slash. It writes only a change. A conflict needs no handling, since the change behind it brings another look.
 */
export async function reportOnService(
  api: Api,
  { metadata, status: old }: Service,
  type: string,
  finding: Finding | undefined,
  more: Pick<NonNullable<Service['status']>, 'loadBalancer'> = {},
): Promise<void> {
  const before = (old?.conditions ?? []) as Condition[];
  const conditions = finding
    ? withCondition(before, { type, ...finding }, api.clock.now())
    : before.filter((each) => each.type !== type);
  const addresses = (status: typeof more | undefined) =>
    status?.loadBalancer?.ingress?.map(({ ip }) => ip) ?? [];
  const isSame = !more.loadBalancer || isDeepStrictEqual(addresses(more), addresses(old));
  if (isSame && isDeepStrictEqual(conditions, before)) return;
  await api.patch(SERVICES, metadata, { status: { ...more, conditions } }, 'status');
}
