import { type Address, sameAddress } from '../../address/address.ts';
import { deleteReservation, readReservations, rewriteReservation } from '../common/reservations.ts';
import { coolingContent, successorOf } from '../common/successor.ts';
import type { Entry } from '../format/ippool.ts';
import { belongsTo, type Reservation } from '../format/reservation.ts';
import { sameStoredOwner, storeOwner } from '../format/stored-owner.ts';
import type { PoolRef } from '../pool.ts';
import { type Release, type ReleaseTarget, SLOW_RELEASE_MS } from '../store.ts';
import type { IPPoolClient } from './client.ts';
import { allocationOf, type AllocationRecords, isEntryOf, recordsOf } from './records.ts';

/** A rollback also looks at who wrote the records. */
export type IPPoolRelease = Release & { readonly isOurs?: (records: AllocationRecords) => boolean };

/**
 * The order is: read the reservation, confirm the entry, delete the reservation, remove the entry. A takeover changes
 * the entry and then rewrites the reservation, so either the confirmation sees it or the delete's precondition fails.
 * The reservation goes first: if we die in between, a repeated release still finds the entry.
 */
export async function release(client: IPPoolClient, request: IPPoolRelease): Promise<boolean> {
  const { pool, target } = request;
  const expected = target.kind === 'allocation' ? [target.address] : target.addresses;
  const addresses = new Map(expected.map((address) => [address.value, address]));
  const takesRemnants = target.kind === 'attachment' && !request.confirm;
  let released = false;
  for (let fence = target.kind === 'attachment' && target.journal === 'unsettled'; ; fence = false) {
    const { reserved, matching, entries } = await look(client, request, [...addresses.values()], fence);
    const unread = pool.reservations ? matching.filter(({ address }) => !addresses.has(address.value)) : [];
    for (const { address } of unread) addresses.set(address.value, address);
    if (unread.length > 0) continue;

    const startedMs = client.api.clock.now();
    const outcomes = await Promise.all([
      ...matching.map((entry) =>
        releaseOne(client, request, recordsOf(pool.name, entry, reserved.get(entry.address.value))),
      ),
      ...(takesRemnants ? remnantsAmong(pool, target, reserved, entries) : []).map(async (remnant) =>
        (await deleteReservation(client, remnant)) ? 'left' : 'conflict',
      ),
    ]);
    released ||= outcomes.includes('released');
    const slow = client.api.clock.now() - startedMs >= SLOW_RELEASE_MS;
    const mayBeRestored = slow && target.kind === 'attachment' && outcomes.includes('released');
    if (!outcomes.includes('conflict') && !mayBeRestored) return released;
  }
}

type Reserved = ReadonlyMap<bigint, readonly Reservation[]>;

/**
 * The reservations, and the entries as they are afterwards. Both are asked for at once, and the entries again unless
 * each reservation still names its entry's container: then no takeover has rewritten one, and the order is no matter.
 */
async function look(client: IPPoolClient, request: Release, addresses: readonly Address[], fence: boolean) {
  const { pool, target, operation } = request;
  const readReserved = async (address: Address) =>
    [address.value, await readReservations(client, pool.networkName, address)] as const;
  const readEntries = (fences: boolean) =>
    client.changePool(
      pool,
      (draft) => {
        operation?.check();
        if (fences) draft?.fence();
        return {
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
  const agree = reserved.every(([value, all]) => all.every(({ id }) => id === early.entries.get(value)?.id));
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

function remnantsAmong(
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

async function releaseOne(
  client: IPPoolClient,
  { pool, target, policy, confirm, isOurs, operation }: IPPoolRelease,
  records: AllocationRecords,
): Promise<'released' | 'left' | 'conflict'> {
  const { entry, reservations } = records;
  const allocation = allocationOf(client.namespace, pool, records);
  if (!isOnInterface(target, records) || isOurs?.(records) === false) return 'left';
  if (confirm && !(await confirm(allocation))) return 'left';

  const successor = successorOf(allocation, policy, client.api.clock.now());
  const settle = (reservation: Reservation): Promise<unknown> =>
    successor?.kind === 'nobody'
      ? rewriteReservation(client, reservation, coolingContent(client, allocation, successor))
      : deleteReservation(client, reservation);
  const settled = successor?.kind === 'stateful-pod' ? [] : await Promise.all(reservations.map(settle));
  if (!settled.every(Boolean)) return 'conflict';

  await client.changePool(pool, (draft) => {
    operation?.check();
    const current = draft?.entries.get(entry.address.value);
    if (!draft || !current || !sameStoredOwner(current, entry)) return;
    if (successor) draft.put(entry.address, storeOwner(successor));
    else draft.remove(current);
  });
  return 'released';
}
