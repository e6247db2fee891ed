import { setTimeout as sleep } from 'node:timers/promises';
import { pathOf } from '../../lib/kube/resource.ts';
import { httpsWatch, type WatchEvent, WatchRefused } from '../../lib/kube/watch.ts';
import type { Connection } from '../../lib/plugin/connections.ts';
import { type OverlappingRangeIPReservation, RESERVATIONS } from '../../lib/records/kinds.ts';
import { type Holder, sameHolder } from '../../lib/records/pool.ts';
import { nodeSelectorFor, readReservation } from '../../lib/records/reservation.ts';

/** A watch begins with what exists, and nothing marks the end of that. To look too early costs only a few reads. */
const SETTLE_MS = 1000;
/** Each of these is stretched by chance to at most its double. */
const WATCH_SECONDS = 300;
const AFTER_BREAK_MS = 1000;
const AFTER_REFUSAL_MS = 30_000;

export interface WatchListener {
  /** A watch has begun, so anything may have happened since the last one. */
  started(): void;
  /** A reservation was deleted, or is no longer this holder's. */
  lost(holder: Holder): void;
}

/** Who has the reservations that name this node. It only suggests where to look. */
export class ReservationWatch {
  /** By name. Undefined while no watch runs: the API server is away, or the role may not watch. */
  holders: ReadonlyMap<string, Holder> | undefined;
  readonly #listener: WatchListener;
  #refusals = 0;

  constructor(listener: WatchListener) {
    this.#listener = listener;
  }

  async run({ store, access }: Connection, node: string, signal: AbortSignal): Promise<void> {
    const watch = httpsWatch(access);
    const path = pathOf(RESERVATIONS, store.namespace);
    while (!signal.aborted) {
      const holders = new Map<string, Holder>();
      const settling = setTimeout(() => {
        this.holders = holders;
        this.#listener.started();
      }, SETTLE_MS);
      const seconds = Math.round(WATCH_SECONDS * (1 + Math.random()));
      const request = { path, labelSelector: nodeSelectorFor(node), resourceVersion: '0', seconds, signal };
      const pauseMs = await watch(request, (event) => this.#apply(holders, event)).then(
        () => AFTER_BREAK_MS,
        // A server that is starting refuses requests too, until it has read its roles.
        (error: unknown) =>
          error instanceof WatchRefused && ++this.#refusals > 5 ? AFTER_REFUSAL_MS : AFTER_BREAK_MS,
      );
      clearTimeout(settling);
      if (this.holders) this.#refusals = 0;
      this.holders = undefined;
      await sleep(pauseMs * (1 + Math.random()), undefined, { signal }).catch(() => undefined);
    }
  }

  #apply(holders: Map<string, Holder>, { type, object }: WatchEvent): void {
    if (type === 'BOOKMARK') return;
    const reservation = object as OverlappingRangeIPReservation;
    const { id, podref, ifname } = readReservation(reservation);
    const { name } = reservation.metadata;
    const [before, now] = [holders.get(name), { id, podref, ifname }];
    if (type === 'DELETED') holders.delete(name);
    else holders.set(name, now);
    if (before && (type === 'DELETED' || !sameHolder(before, now))) this.#listener.lost(before);
  }
}
