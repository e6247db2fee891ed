import { keyOf } from '../../../lib/cleanup/facts.ts';
import { isFor } from '../../../lib/cleanup/lone-reservations.ts';
import { testimonyOf } from '../../../lib/cleanup/sightings.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { ownerOf } from '../../../lib/records/owner.ts';
import { POOL_ANNOTATIONS } from '../../../lib/records/pool.ts';
import type { Reservation } from '../../../lib/records/reservation.ts';
import type { View } from './view.ts';

/** Calls back when a change may have taken the records of an address that is in use. A usual DEL does not count. */
export function onPossibleLoss(view: View, notify: () => void): void {
  view.heads.onChange(({ old, now }) => {
    if (!now || (old && wasEditedOrRestored(old, now))) notify();
  });
  view.reservations.onChange(({ old, now }) => {
    if (old && old.podref !== now?.podref && isStillUsed(view, old)) notify();
  });
}

/** Each write of ours changes the fence. */
function wasEditedOrRestored(old: Metadata, now: Metadata): boolean {
  const growth = (now.generation ?? 0) - (old.generation ?? 0);
  const [before, after] = [old, now].map(({ annotations }) => annotations?.[POOL_ANNOTATIONS.fence]);
  return growth < 0 || (growth > 0 && before === after);
}

function isStillUsed({ pods, claims }: View, reservation: Reservation): boolean {
  const owner = ownerOf(reservation.podref);
  const witness = owner && (owner.kind === 'ipamclaim' ? claims : pods).get(keyOf(owner));
  return testimonyOf(witness).some(({ address }) => isFor(reservation, address));
}
