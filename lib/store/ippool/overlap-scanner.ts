import { firstFree } from '../../allocation/choose.ts';
import type { Source } from '../../allocation/requests.ts';
import { isForbidden } from '../../kube/api-error.ts';
import { RESERVATIONS } from '../../records/kinds.ts';
import { readReservations } from '../common/reservations.ts';
import { reservationNames } from '../format/reservation-names.ts';
import { factsOf, isVacant, type ReservationFacts } from '../format/reservation.ts';
import type { IPPoolClient } from './client.ts';

const PROBES_AT_ONCE = 32;

/** Whether an address is reserved through another pool. It only steers the choice: the reservation's create decides. */
export type Reserved = (value: bigint) => boolean;

/** Finds in bulk the addresses that overlapping pools hold, so that they are not met one collision at a time. */
export class OverlapScanner {
  /** Shared by the calls that want it at the same time. */
  #listing: Promise<Map<string, ReservationFacts>> | undefined;

  async reservedIn(client: IPPoolClient, source: Source, known: Reserved): Promise<Reserved> {
    const { pool } = source;
    const nowMs = client.api.clock.now();
    // With slices, the list would grow with the other nodes' pods.
    const listed = pool.node === undefined ? await this.#list(client) : undefined;
    if (!listed) return probe(client, source, known);
    return (value) =>
      reservationNames(pool.networkName, { family: pool.subnet.family, value }).some((name) => {
        const facts = listed.get(name);
        return facts !== undefined && !isVacant(facts, pool.name, nowMs);
      });
  }

  async #list(client: IPPoolClient): Promise<Map<string, ReservationFacts> | undefined> {
    const shared = this.#listing !== undefined;
    this.#listing ??= client.api
      .list(RESERVATIONS, client.namespace, { cached: true, metadataOnly: true })
      .then((objects) => new Map(objects.map((object) => [object.metadata.name, factsOf(object)])))
      .finally(() => (this.#listing = undefined));
    try {
      return await this.#listing;
    } catch (error) {
      // The fork's role has no `list`, and another call's list ends when that call does.
      if (shared || isForbidden(error)) return undefined;
      throw error;
    }
  }
}

/** Reads the next candidates' reservations, a batch at a time, until one has none. */
async function probe(client: IPPoolClient, { pool, range }: Source, known: Reserved): Promise<Reserved> {
  const stored = await client.readPool(pool);
  const [tried, reserved] = [new Set<bigint>(), new Set<bigint>()];
  const occupancy = {
    entries: stored?.entries ?? new Map<never, never>(),
    lowest: stored?.range.value,
    nowMs: client.api.clock.now(),
    avoided: (value: bigint) => tried.has(value) || known(value),
  };
  while (tried.size === reserved.size) {
    const batch: bigint[] = [];
    for (let value; batch.length < PROBES_AT_ONCE && (value = firstFree(range, occupancy)) !== undefined;) {
      tried.add(value);
      batch.push(value);
    }
    if (batch.length === 0) break;
    const look = async (value: bigint): Promise<void> => {
      const found = await readReservations(client, pool.networkName, { family: pool.subnet.family, value });
      if (found.some((each) => !isVacant(each, pool.name, occupancy.nowMs))) reserved.add(value);
    };
    await Promise.all(batch.map(look));
  }
  return (value) => reserved.has(value) || known(value);
}
