import type { Address } from '../address/address.ts';
import { isShared } from '../allocation/additional.ts';
import type { PoolRef } from '../records/pool.ts';
import type { Reservation } from '../records/reservation.ts';
import type { Judged, PoolAudit } from './audit-pool.ts';
import { networksNamed } from './pool-identity.ts';
import { type Sighting, sightingsOf, type Testimony, testimonyOf } from './sightings.ts';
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
  /** What claims list without an entry of their own for it. */
  readonly unrecordedClaims: readonly Testimony[];
}

export function ledgerOf(pools: readonly PoolAudit[], snapshot: Snapshot): Ledger {
  const placed = pools.flatMap(({ namespace, ref: pool, holdings }) =>
    pool ? holdings.map((holding) => ({ namespace, pool, holding })) : [],
  );
  const byOwner = Map.groupBy(placed, ({ holding }) => holding.entry.podref);
  const paired = new Set(placed.flatMap(({ holding }) => holding.reservations));
  const isExplained = ({ podref, address }: Sighting | Testimony): boolean =>
    byOwner.get(podref)?.some(({ holding }) => holding.entry.address.value === address.value) ?? false;
  return {
    pools,
    byOwner,
    byAddress: Map.groupBy(placed, ({ holding }) => addressKey(holding.entry.address)),
    lone: [...Iterator.from(snapshot.reservations.values()).filter((each) => !paired.has(each))],
    unexplained: [
      ...Iterator.from(snapshot.pods.values())
        .flatMap(sightingsOf)
        .filter((each) => !isExplained(each) && !needsNoEntry(each, snapshot)),
    ],
    unrecordedClaims: [...(snapshot.claims?.values() ?? [])]
      .flatMap(testimonyOf)
      .filter((each) => !isExplained(each)),
  };
}

/** A shared address has no owner, and a container's is not recorded under its pod's name. */
const needsNoEntry = ({ pod, network, address }: Sighting, snapshot: Snapshot): boolean =>
  networksNamed(snapshot, pod, network)?.some(
    (each) => each.owner === 'container' || isShared(each, address),
  ) ?? false;
