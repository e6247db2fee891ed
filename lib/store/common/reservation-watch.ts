import { setTimeout as sleep } from 'node:timers/promises';
import { pathOf } from '../../kube/resource.ts';
import { type Watch, type WatchEvent, WatchRefused } from '../../kube/watch.ts';
import { type OverlappingRangeIPReservation, RESERVATIONS } from '../../records/kinds.ts';
import { SELECTORS } from '../format/labels.ts';
import { readReservation } from '../format/reservation.ts';
import { readOwner, sameStoredOwner, type StoredOwner } from '../format/stored-owner.ts';
import type { LossListener } from '../loss-detector.ts';

/** A watch begins with what exists, and nothing marks the end of that. To look too early costs only a few reads. */
const SETTLE_MS = 1000;
/** Each of these is stretched by chance to at most its double. */
const WATCH_SECONDS = 300;
const AFTER_BREAK_MS = 1000;
const AFTER_REFUSAL_MS = 30_000;

interface Watched extends StoredOwner {
  readonly sole: boolean;
}

/** Who has the reservations that name this node. It only suggests where to look. */
export class ReservationWatch {
  /** By name. Undefined while no watch runs: the API server is away, or the role may not watch. */
  owners: ReadonlyMap<string, Watched> | undefined;
  readonly #listener: LossListener;
  #refusals = 0;

  constructor(listener: LossListener) {
    this.#listener = listener;
  }

  async run(watch: Watch, namespace: string, node: string, signal: AbortSignal): Promise<void> {
    const path = pathOf(RESERVATIONS, namespace);
    while (!signal.aborted) {
      const owners = new Map<string, Watched>();
      const settling = setTimeout(() => {
        this.owners = owners;
        this.#listener.started();
      }, SETTLE_MS);
      const seconds = Math.round(WATCH_SECONDS * (1 + Math.random()));
      const request = { path, labelSelector: SELECTORS.node(node), resourceVersion: '0', seconds, signal };
      const pauseMs = await watch(request, (event) => this.#apply(owners, event)).then(
        () => AFTER_BREAK_MS,
        // A server that is starting refuses requests too, until it has read its roles.
        (error: unknown) =>
          error instanceof WatchRefused && ++this.#refusals > 5 ? AFTER_REFUSAL_MS : AFTER_BREAK_MS,
      );
      clearTimeout(settling);
      if (this.owners) this.#refusals = 0;
      this.owners = undefined;
      await sleep(pauseMs * (1 + Math.random()), undefined, { signal }).catch(() => undefined);
    }
  }

  #apply(owners: Map<string, Watched>, { type, object }: WatchEvent): void {
    if (type === 'BOOKMARK') return;
    const reservation = object as OverlappingRangeIPReservation;
    const { id, podref, ifname, home } = readReservation(reservation);
    const { name } = reservation.metadata;
    const [before, now] = [owners.get(name), { id, podref, ifname, sole: home !== undefined }];
    if (type === 'DELETED') owners.delete(name);
    else owners.set(name, now);
    if (before && (type === 'DELETED' || !sameStoredOwner(before, now)))
      this.#listener.lost(readOwner(before));
  }
}
