import { soleIn } from '../address/records.ts';
import type { Allocation } from '../allocation.ts';
import { rewriteReservation } from '../common/reservations.ts';
import { belongsTo, isCooling } from '../format/reservation.ts';
import { readOwner, storeOwner } from '../format/stored-owner.ts';
import type { IPPoolClient } from '../ippool/client.ts';
import { isEntryOf } from '../ippool/records.ts';
import { readSettled } from '../migration/settle.ts';
import { type Owner, sameOwner } from '../owner.ts';

async function recordOf(client: IPPoolClient, { pool, address, owner }: Allocation) {
  const found = await readSettled(client, pool, address);
  const record = soleIn(pool, found);
  return { found, record: record && sameOwner(readOwner(record), owner) ? record : undefined };
}

export async function transfer(client: IPPoolClient, allocation: Allocation, to: Owner): Promise<boolean> {
  const { pool, address, owner, layout } = allocation;
  if (layout === 'address') {
    const { record } = await recordOf(client, allocation);
    const changed = { ...storeOwner(to), writtenAtMs: client.api.clock.now(), writer: undefined };
    return record !== undefined && !!(await rewriteReservation(client, record, { ...record, ...changed }));
  }
  return client.changePool(pool, (draft) => {
    if (!draft || !isEntryOf(draft.entries.get(address.value), owner)) return false;
    draft.put(address, storeOwner(to));
    return true;
  });
}

export async function makeSticky(client: IPPoolClient, allocation: Allocation): Promise<boolean> {
  const { pool, owner } = allocation;
  const { found, record } = await recordOf(client, allocation);
  const own = record ? [record] : found.filter((each) => belongsTo(each, pool.name, storeOwner(owner)));
  const undecided = own.filter((each) => each.sticky === undefined && !isCooling(each));
  const rewritten = undecided.map((each) => rewriteReservation(client, each, { ...each, sticky: true }));
  return (await Promise.all(rewritten)).some(Boolean);
}
