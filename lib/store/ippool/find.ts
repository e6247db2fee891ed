import type { Address } from '../../address/address.ts';
import { firstFree, longestCooled } from '../../allocation/choose.ts';
import type { Source } from '../../allocation/requests.ts';
import { RESERVATIONS } from '../../records/kinds.ts';
import type { AddressRecord, Allocation } from '../allocation.ts';
import { type Backend, readReservations } from '../common/reservations.ts';
import type { Entry } from '../format/ippool.ts';
import { addressRecordOf, isVacant, nodeSelectorFor, readReservation } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { Owner } from '../owner.ts';
import { POOL_LIMIT_BYTES, type PoolRef } from '../pool.ts';
import type { IPPoolClient } from './client.ts';
import type { OverlapScanner, Reserved } from './overlap-scanner.ts';
import { allocationOf, recordsOf } from './records.ts';

async function completed(client: IPPoolClient, pool: PoolRef, entry: Entry): Promise<Allocation> {
  const found = pool.reservations ? await readReservations(client, pool.networkName, entry.address) : [];
  return allocationOf(client.namespace, pool, recordsOf(pool.name, entry, found));
}

export async function findAt(client: IPPoolClient, pool: PoolRef, address: Address) {
  const { entry } = await client.readEntry(pool, address);
  return entry && completed(client, pool, entry);
}

export async function findOwned(client: IPPoolClient, pool: PoolRef, isWanted: (owner: Owner) => boolean) {
  const entries = (await client.readPool(pool))?.entries.values() ?? [];
  const wanted = [...entries].filter((entry) => isWanted(readOwner(entry)));
  return Promise.all(wanted.map((entry) => completed(client, pool, entry)));
}

export async function findOnNode({ api, namespace }: Backend, node: string): Promise<AddressRecord[]> {
  const objects = await api.list(RESERVATIONS, namespace, { labelSelector: nodeSelectorFor(node) });
  return objects.map((object) => addressRecordOf(readReservation(object)));
}

export async function findVacancy(
  client: IPPoolClient,
  scanner: OverlapScanner,
  source: Source,
  except: readonly Address[],
): Promise<Address | undefined> {
  const { pool: ref, range } = source;
  const pool = await client.readPool(ref);
  if (pool && (pool.metadata.deletionTimestamp || pool.bytes > POOL_LIMIT_BYTES)) return undefined;
  const nowMs = client.api.clock.now();
  const vacancy = (reserved: Reserved): Address | undefined => {
    const occupancy = {
      entries: pool?.entries ?? new Map<never, never>(),
      lowest: pool?.range.value,
      avoided: (value: bigint) =>
        !!pool?.blocked.has(value) || except.some((each) => each.value === value) || reserved(value),
      nowMs,
    };
    const value = firstFree(range, occupancy) ?? longestCooled(range, occupancy);
    return value === undefined ? undefined : { family: ref.subnet.family, value };
  };
  const address = vacancy(() => false);
  const found = address && ref.reservations ? await readReservations(client, ref.networkName, address) : [];
  if (found.every((each) => isVacant(each, ref.name, nowMs))) return address;
  return vacancy(await scanner.reservedIn(client, source, () => false));
}
