import type { Allocation } from '../allocation.ts';
import type { Reservation } from '../format/reservation.ts';
import { storeOwner } from '../format/stored-owner.ts';
import { coolingRef } from '../owner-ref.ts';
import type { Nobody, StatefulPod } from '../owner.ts';
import type { Release } from '../store.ts';
import { type Backend, placeFacts } from './reservations.ts';

/** A rollback also looks at who wrote the reservations. */
export type StoreRelease = Release & { readonly isOurs?: (reservations: readonly Reservation[]) => boolean };

/** `vanished`: the entry had gone when it was to be changed. A migration may have made its reservation a sole record. */
export type ReleaseOutcome = 'released' | 'vanished' | 'left' | 'conflict';

/** Who has an address once its owner has let it go. Undefined when it is free. */
export function successorOf(
  { owner, details, rival }: Allocation,
  policy: Release['policy'],
  nowMs: number,
): StatefulPod | Nobody | undefined {
  if (policy === 'outright' || rival || owner.kind === 'nobody') return undefined;
  if (owner.kind === 'sandbox' && owner.pod && (details?.sticky ?? policy.sticky))
    return { ...owner, kind: 'stateful-pod', pod: owner.pod };
  const delayMs = Math.max(details?.reuseDelayMs ?? 0, policy.reuseDelayMs);
  if (delayMs === 0) return undefined;
  return { kind: 'nobody', ref: coolingRef(owner.ref), sinceMs: nowMs, untilMs: nowMs + delayMs };
}

export const coolingContent = (backend: Backend, { pool, address }: Allocation, nobody: Nobody) => ({
  ...storeOwner(nobody),
  ...placeFacts(backend, pool, address),
  reuseDelayMs: Math.round(nobody.untilMs - nobody.sinceMs),
  coolingUntilMs: nobody.untilMs,
});
