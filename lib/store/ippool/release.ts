// The order is: read the reservation, confirm the entry, delete the reservation, remove the entry. A takeover changes
// the entry and then rewrites the reservation, so either the confirmation sees it or the delete's precondition fails.
// The reservation goes first: if we die in between, a repeated release still finds the entry.
import { type Address, sameAddress } from '../../address/address.ts';
import { deleteReservation, rewriteReservation, untilSuperseded } from '../common/reservations.ts';
import { coolingContent, type ReleaseOutcome, type StoreRelease, successorOf } from '../common/successor.ts';
import type { Entry } from '../format/ippool.ts';
import { belongsTo, isSole, type Reservation } from '../format/reservation.ts';
import { sameStoredOwner, storeOwner } from '../format/stored-owner.ts';
import { readSettled } from '../migration/settle.ts';
import type { PoolRef } from '../pool.ts';
import type { Release, ReleaseTarget } from '../store.ts';
import type { IPPoolClient } from './client.ts';
import { allocationOf, type AllocationRecords, isEntryOf } from './records.ts';

type Reserved = ReadonlyMap<bigint, readonly Reservation[]>;

/**
 * The reservations, and the entries as they are afterwards. Both are asked for at once, and the entries again unless
 * each reservation still names its entry's container: then no takeover has rewritten one, and the order is no matter.
 */
export async function look(
  client: IPPoolClient,
  request: Release,
  addresses: readonly Address[],
  fence: boolean,
) {
  const { pool, target, operation } = request;
  const readReserved = async (address: Address) =>
    [address.value, await readSettled(client, pool, address)] as const;
  const readEntries = (fences: boolean) =>
    client.changePool(
      pool,
      (draft) => {
        operation?.check();
        if (fences) draft?.fence();
        return {
          lastMigration: draft?.lastMigration,
          matching: draft ? [...draft.entries.values().filter((entry) => matches(target, entry))] : [],
          entries: new Map(addresses.map(({ value }) => [value, draft?.entries.get(value)])),
        };
      },
      { onlyReads: !fences },
    );
  const [reserved, early] = await Promise.all([
    Promise.all(pool.reservations ? addresses.map(readReserved) : []),
    readEntries(fence),
  ]);
  // An ADD for the same container may have rewritten one.
  operation?.check();
  const agree = reserved.every(([value, all]) =>
    all.every((each) => isSole(each) || each.id === early.entries.get(value)?.id),
  );
  return { reserved: new Map(reserved), ...(agree ? early : await readEntries(false)) };
}

const matches = (target: ReleaseTarget, entry: Entry): boolean =>
  target.kind === 'allocation'
    ? entry.address.value === target.address.value && isEntryOf(entry, target.owner)
    : entry.id === target.containerId && (entry.ifname ?? target.ifName) === target.ifName;

/** An entry without `ifname` matches on its ID, unless something shows that it is the sandbox's other interface. */
function isOnInterface(target: ReleaseTarget, { entry, reservations: [own] }: AllocationRecords): boolean {
  if (target.kind === 'allocation') return true;
  const recorded = entry.ifname ?? own?.ifname;
  if (recorded !== undefined) return recorded === target.ifName;
  return target.journal !== 'complete' || target.addresses.some((each) => sameAddress(each, entry.address));
}

export function remnantsAmong(
  pool: PoolRef,
  { containerId, ifName }: ReleaseTarget & { kind: 'attachment' },
  reserved: Reserved,
  entries: ReadonlyMap<bigint, Entry | undefined>,
): Reservation[] {
  return [...reserved].flatMap(([value, reservations]) => {
    const entry = entries.get(value);
    return reservations
      .filter((each) => each.pool === pool.name && each.id === containerId && each.ifname === ifName)
      .filter((each) => !(entry && belongsTo(each, pool.name, entry)));
  });
}

export async function releaseEntry(
  client: IPPoolClient,
  { pool, target, policy, confirm, isOurs, operation }: StoreRelease,
  records: AllocationRecords,
  lastMigration: string | undefined,
): Promise<ReleaseOutcome> {
  const { entry, reservations } = records;
  const allocation = allocationOf(client.namespace, pool, records);
  if (!isOnInterface(target, records) || isOurs?.(reservations) === false) return 'left';
  if (confirm && !(await confirm(allocation))) return 'left';

  // Beside a sole record the entry goes whatever the policy, unless a migration has made it the true one since.
  const isShadow = records.rival !== undefined && isSole(records.rival);
  if (isShadow && !(await readSettled(client, pool, entry.address)).some(isSole)) return 'conflict';

  const successor = successorOf(allocation, policy, client.api.clock.now());
  const backend = untilSuperseded(client, operation);
  const settle = (reservation: Reservation): Promise<unknown> =>
    successor?.kind === 'nobody'
      ? rewriteReservation(backend, reservation, coolingContent(client, allocation, successor))
      : deleteReservation(backend, reservation);
  const settled = successor?.kind === 'stateful-pod' ? [] : await Promise.all(reservations.map(settle));
  if (!settled.every(Boolean)) return 'conflict';

  return client.changePool(pool, (draft) => {
    operation?.check();
    const current = draft?.entries.get(entry.address.value);
    if (!draft || !current) return 'vanished';
    // A migration may have made the entry the true one, or taken up a reservation that came after the look.
    if ((isShadow || reservations.length === 0) && draft.lastMigration !== lastMigration) return 'conflict';
    if (!sameStoredOwner(current, entry)) return 'released';
    if (successor) draft.put(entry.address, storeOwner(successor));
    else draft.remove(current);
    return 'released';
  });
}
