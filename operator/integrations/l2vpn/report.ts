import { isDeepStrictEqual } from 'node:util';
import type { Condition, Resource } from '../../../lib/kube/resource.ts';
import { withCondition } from '../../../lib/records/conditions.ts';
import { isReady, type L2VPN, type L2VPNClaim } from '../../../lib/records/l2vpn.ts';
import { messageOf } from '../../../lib/unknown.ts';
import { Refusal } from '../common/refusal.ts';
import type { Next, Parts } from './parts.ts';

type Finding = Pick<Condition, 'status' | 'reason' | 'message'>;

/** Sets conditions, by type, and `fields` of the status. It writes only a change. `Ready` is also sent as an event. */
export async function report<T extends L2VPN | L2VPNClaim>(
  { api, events }: Parts,
  resource: Resource<T>,
  object: T,
  findings: Readonly<Record<string, Finding>> & { readonly Ready: Finding },
  fields?: T['status'],
): Promise<Next> {
  const { metadata, status: old } = object;
  const { status: is, reason, message } = findings.Ready;
  if (is === 'False' || (is === 'True' && !isReady(object)))
    events.record(resource, metadata, { type: is === 'True' ? 'Normal' : 'Warning', reason, message });
  const conditions = Object.entries(findings).reduce(
    (list, [type, finding]) =>
      withCondition(list, { ...finding, type, observedGeneration: metadata.generation }, api.clock.now()),
    old?.conditions ?? [],
  );
  const status = { ...old, ...fields, conditions };
  if (isDeepStrictEqual(status, old)) return 'done';
  return (await api.patch(resource, metadata, { status }, 'status')).kind === 'stored' ? 'done' : 'again';
}

/** Says why the work has failed. It throws what is worth trying again soon; a refusal waits for the next sweep. */
export async function reportFailure<T extends L2VPN | L2VPNClaim>(
  parts: Parts,
  resource: Resource<T>,
  object: T,
  error: unknown,
  alsoAs?: string,
): Promise<Next> {
  const isRefusal = error instanceof Refusal;
  // An identifier stays in force while NetBox is down.
  if (!isRefusal && isReady(object)) throw error;
  const finding: Finding = {
    status: 'False',
    reason: isRefusal ? error.reason : 'SyncFailed',
    message: messageOf(error),
  };
  const next = await report(parts, resource, object, {
    ...(alsoAs && { [alsoAs]: finding }),
    Ready: finding,
  });
  if (!isRefusal) throw error;
  return next;
}
