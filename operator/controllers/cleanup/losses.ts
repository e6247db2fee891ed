import { testimonyOf } from '../../../lib/inventory/reported-addresses.ts';
import { keyOf } from '../../../lib/records/names.ts';
import { type AddressRecord, isAt } from '../../../lib/store/allocation.ts';
import { recordIn } from '../../../lib/store/listing.ts';
import { wasEditedOrRestored } from '../../../lib/store/pool.ts';
import type { View } from './view.ts';

/** Calls back when a change may have taken the records of an address that is in use. A usual DEL does not count. */
export function onPossibleLoss(view: View, notify: () => void): void {
  view.heads.onChange(({ old, now }) => {
    if (!now || (old && wasEditedOrRestored(old, now))) notify();
  });
  view.reservations.onChange(({ old, now }) => {
    const record = old && recordIn(old);
    if (record && record.owner.ref !== (now && recordIn(now).owner.ref) && isStillUsed(view, record))
      notify();
  });
}

function isStillUsed({ pods, claims }: View, record: AddressRecord): boolean {
  const { owner } = record;
  const witness = owner.kind === 'claim' ? claims.get(keyOf(owner.claim)) : pods.get(owner.ref);
  return testimonyOf(witness).some(({ address }) => isAt(record, address));
}
