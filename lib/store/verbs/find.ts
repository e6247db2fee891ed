import type { Address } from '../../address/address.ts';
import { contains } from '../../address/cidr.ts';
import type { Source } from '../../allocation/requests.ts';
import { ifReadable } from '../../kube/tables.ts';
import { soleAllocation, soleIn } from '../address/records.ts';
import { VacancySearch } from '../address/vacancies.ts';
import type { Allocation } from '../allocation.ts';
import type { StoreContext } from '../common/add-context.ts';
import { listReservations, readReservations } from '../common/reservations.ts';
import type { Entry } from '../format/ippool.ts';
import { SELECTORS } from '../format/labels.ts';
import { isCooling, poolNameOf } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { IPPoolClient } from '../ippool/client.ts';
import { allocationOf, recordsOf } from '../ippool/records.ts';
import { findVacantEntry } from '../ippool/vacancy.ts';
import { mayHaveSoleRecords, type PoolRef } from '../pool.ts';
import type { Wanted } from '../store.ts';
import { entriesBesideRecords } from './search.ts';

const reservationsAt = async (client: IPPoolClient, pool: PoolRef, address: Address) =>
  pool.reservations ? readReservations(client, pool.networkName, address) : [];

export async function findAt(
  client: IPPoolClient,
  pool: PoolRef,
  address: Address,
): Promise<Allocation | undefined> {
  let { entry } = await client.readEntry(pool, address);
  const found = await reservationsAt(client, pool, address);
  const record = soleIn(pool, found);
  if (record && !(isCooling(record) && entry && !entry.cooldown)) return soleAllocation(record, pool);
  // A migration may have written the entry since.
  if (!entry && found.length > 0) ({ entry } = await client.readEntry(pool, address));
  return entry && allocationOf(client.namespace, pool, recordsOf(pool.name, entry, found));
}

export async function findOwned(client: IPPoolClient, pool: PoolRef, wanted: Wanted): Promise<Allocation[]> {
  const owned = new Map<bigint, Allocation>();
  const complete = async (entry: Entry): Promise<void> => {
    const found = await reservationsAt(client, pool, entry.address);
    const record = soleIn(pool, found);
    const moved = record?.podref === entry.podref && soleAllocation(record, pool);
    owned.set(
      entry.address.value,
      moved || allocationOf(client.namespace, pool, recordsOf(pool.name, entry, found)),
    );
  };
  const lookAt = async (addresses: readonly Address[]): Promise<void> => {
    const open = new Map(
      addresses.filter(({ value }) => !owned.has(value)).map((each) => [each.value, each]),
    );
    for (const found of await Promise.all(open.values().map((address) => findAt(client, pool, address))))
      if (found && wanted.is(found.owner)) owned.set(found.address.value, found);
  };
  const entries = [...((await client.readPool(pool))?.entries.values() ?? [])];
  await Promise.all(entries.filter((entry) => wanted.is(readOwner(entry))).map(complete));
  if (mayHaveSoleRecords(pool)) {
    await lookAt(wanted.addresses.filter((address) => contains(pool.subnet, address)));
    const listed =
      owned.size > 0
        ? []
        : await ifReadable(listReservations(client, { labelSelector: SELECTORS.owner(wanted.ref) }));
    await lookAt((listed ?? []).flatMap((each) => (poolNameOf(each) === pool.name && each.address) || []));
  }
  return [...owned.values()].filter(({ owner }) => wanted.is(owner));
}

export async function findVacancy(context: StoreContext, source: Source, except: readonly Address[]) {
  const { client, scanner, memory } = context;
  const { pool } = source;
  const entries = await entriesBesideRecords(context, pool);
  if (!entries) return findVacantEntry(client, scanner, source, except);
  const remembered = memory.of(pool, client.api.clock.now());
  const search = new VacancySearch(
    client,
    remembered,
    entries,
    source,
    except.map(({ value }) => value),
  );
  const isVacant = async (address: Address) => (await reservationsAt(client, pool, address)).every(isCooling);
  const free = await search.free(isVacant);
  if (free) remembered.released(free.value, true);
  return free ?? search.cooling(isVacant);
}
