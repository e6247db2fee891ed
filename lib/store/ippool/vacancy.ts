import type { Address } from '../../address/address.ts';
import { sizeOf } from '../../address/spans.ts';
import { firstFree, longestCooled } from '../../allocation/choose.ts';
import type { Source } from '../../allocation/requests.ts';
import { candidateSpans } from '../../config/ranges.ts';
import { readReservations } from '../common/reservations.ts';
import type { Entry } from '../format/ippool.ts';
import { isVacant } from '../format/reservation.ts';
import type { Owner } from '../owner.ts';
import { POOL_LIMIT_BYTES } from '../pool.ts';
import type { IPPoolClient } from './client.ts';
import type { OverlapScanner, Reserved } from './overlap-scanner.ts';

export async function looksFull(
  client: IPPoolClient,
  { pool, range }: Source,
  exact: Address | undefined,
  { ref }: Owner,
) {
  const entries = (await client.peekPool(pool))?.entries ?? new Map<bigint, Entry>();
  if (!exact) return entries.size >= sizeOf(candidateSpans(range));
  return (entries.get(exact.value)?.podref ?? ref) !== ref;
}

export async function findVacantEntry(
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
