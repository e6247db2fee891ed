import type { Address } from '../address/address.ts';
import type { PoolRef } from '../records/pool.ts';
import type { Reservation } from '../records/reservation.ts';
import type { Judged, PoolAudit } from './audit-pool.ts';
import { type Sighting, sightingsOf } from './sightings.ts';
import type { Snapshot } from './snapshot.ts';

export interface Placed {
  readonly namespace: string;
  readonly pool: PoolRef;
  readonly holding: Judged;
}

export const addressKey = ({ family, value }: Address): string => `${family}:${value.toString(16)}`;

/** All pools' entries beside all pods' word, indexed for the findings that no one pool can show. */
export interface Ledger {
  readonly pools: readonly PoolAudit[];
  readonly byAddress: ReadonlyMap<string, readonly Placed[]>;
  readonly byOwner: ReadonlyMap<string, readonly Placed[]>;
  /** Reservations that are no entry's. */
  readonly lone: readonly Reservation[];
  /** What pods report without an entry of their own for it. Mostly addresses of other IPAM plugins. */
  readonly unexplained: readonly Sighting[];
}

export function ledgerOf(pools: readonly PoolAudit[], snapshot: Snapshot): Ledger {
  const placed = pools.flatMap(({ namespace, ref: pool, holdings }) =>
    pool ? holdings.map((holding) => ({ namespace, pool, holding })) : [],
  );
  const byOwner = Map.groupBy(placed, ({ holding }) => holding.entry.podref);
  const paired = new Set(placed.flatMap(({ holding }) => holding.reservations));
  const isExplained = ({ podref, address }: Sighting): boolean =>
    byOwner.get(podref)?.some(({ holding }) => holding.entry.address.value === address.value) ?? false;
  return {
    pools,
    byOwner,
    byAddress: Map.groupBy(placed, ({ holding }) => addressKey(holding.entry.address)),
    lone: [...Iterator.from(snapshot.reservations.values()).filter((each) => !paired.has(each))],
    unexplained: [
      ...Iterator.from(snapshot.pods.values())
        .flatMap(sightingsOf)
        .filter((each) => !isExplained(each)),
    ],
  };
}
