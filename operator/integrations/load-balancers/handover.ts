// The annotations by which an announcer is told a Service's addresses. No I/O.
import {
  type Announcer,
  ANNOUNCERS,
  type Service,
  SERVICE_ANNOTATIONS,
} from '../../../lib/records/service.ts';

const isAnnouncer = (name = ''): name is Announcer => Object.hasOwn(ANNOUNCERS, name);

/**
 * The merge patch of its annotations, or undefined when they are in order. Without addresses it takes back what we
 * wrote, and never an annotation that we did not.
 */
export function handoverPatch(
  { metadata: { annotations = {} }, spec }: Service,
  announcer: Announcer,
  addresses: readonly string[],
): Record<string, string | null> | undefined {
  const earlier = annotations[SERVICE_ANNOTATIONS.handedTo];
  const wanted: Record<string, string | null> = { [SERVICE_ANNOTATIONS.handedTo]: null };
  if (isAnnouncer(earlier)) wanted[ANNOUNCERS[earlier]] = null;
  // Each announcer reads that field too, and MetalLB refuses a Service that has both.
  if (addresses.length > 0 && !spec?.loadBalancerIP)
    Object.assign(wanted, {
      [SERVICE_ANNOTATIONS.handedTo]: announcer,
      [ANNOUNCERS[announcer]]: addresses.join(),
    });
  return Object.entries(wanted).some(([key, value]) => (annotations[key] ?? null) !== value)
    ? wanted
    : undefined;
}
