// After a disaster, each address that it touched has a window in which it may be unrecorded, and so be given twice.
import type { Tenure } from './ledger.ts';
import { wordsOf } from './logs.ts';

/** The promise is "seconds", and one stalled request takes five. */
export const AFTER_DELETION_MS = 15_000;
/** From the API server's return. The same goes for reporting a duplicate, and for recording the side that is left. */
export const AFTER_OUTAGE_MS = 30_000;

export type Disaster = {
  what: string;
  /** Whether it takes away a record of this address. */
  hits: (tenure: Tenure) => boolean;
  /** For a restore of etcd: when the snapshot was being taken. */
  snapshot?: { fromMs: number; toMs: number };
  /** Unset while it goes on. */
  endedMs?: number;
};

/** `afterRival`: it began anew because another owner had the address. */
type Window = { disaster: Disaster; openedMs: number; afterRival: boolean };
export type Duplicate = {
  tenures: Tenure[];
  disaster: Disaster;
  atMs: number;
  reportedMs?: number;
  overdue?: true;
};

const stands = ({ tenures }: Duplicate) => tenures.every(({ endedMs }) => endedMs === undefined);
const isPending = (each: Duplicate) => stands(each) && each.reportedMs === undefined && !each.overdue;

export class Windows {
  readonly disasters: Disaster[] = [];
  /** Those that arose in a window. */
  readonly duplicates: Duplicate[] = [];
  /** Each window that an audit closed, and how long it had been open by then. */
  readonly recoveries: (Window & { ms: number })[] = [];
  /** From then on, another owner's record is one that should have been freed. */
  blocksEndMs = Infinity;
  readonly #open = new Map<Tenure, Window>();
  /** When each address was last seen in a window or a duplicate. */
  readonly #exposedMs = new WeakMap<Tenure, number>();
  #outageMs = -Infinity;

  /** Call this before the damage is done. */
  strike(disaster: Disaster, live: Tenure[]) {
    this.disasters.push(disaster);
    for (const tenure of live.filter(disaster.hits)) this.#expose(tenure, disaster);
  }

  /** The records of an ADD that was under way may have been lost before it answered. Gives the disaster, if so. */
  admit(tenure: Tenure) {
    const disaster = this.disasters.findLast(
      (each) => tenure.askedMs <= (each.endedMs ?? Infinity) && each.hits(tenure),
    );
    if (disaster) this.#expose(tenure, disaster);
    return disaster;
  }

  /** What is left of a duplicate can be recorded only now. */
  end(tenure: Tenure) {
    if (this.isExposed(tenure)) this.#exposedMs.set(tenure, Infinity);
    this.#open.delete(tenure);
    for (const { tenures, disaster } of this.#standing(tenure))
      this.#expose(tenures[tenures[0] === tenure ? 1 : 0], disaster, true);
  }

  /**
   * An audit has seen another owner's record of the address: one whose ADD has yet to answer, whose DEL has yet to come,
   * or that a restore brought back. Recovery takes nothing from anyone, so a window that is still open begins anew.
   */
  block(tenure: Tenure, beganMs: number) {
    const window = this.#open.get(tenure);
    if (window && beganMs <= Math.min(this.#deadlineOf(window), this.blocksEndMs))
      this.#expose(tenure, window.disaster, true);
  }

  /** The API server is down, so nobody can recover. */
  outage() {
    this.#outageMs = Date.now();
  }

  isExposed(tenure: Tenure) {
    return this.#open.has(tenure) || this.#standing(tenure).length > 0;
  }

  /** Whether its records may have been missing at some moment since then. */
  wasExposed(tenure: Tenure, sinceMs = 0) {
    return this.isExposed(tenure) || (this.#exposedMs.get(tenure) ?? -Infinity) >= sinceMs;
  }

  /** Notes a duplicate if the second ADD began while either side had a window. */
  allowsDuplicate(first: Tenure, second: Tenure) {
    const window = [first, second]
      .map((each) => this.#open.get(each))
      .find((each) => each && second.askedMs <= this.#deadlineOf(each));
    if (window)
      this.duplicates.push({ disaster: window.disaster, tenures: [first, second], atMs: Date.now() });
    return window !== undefined;
  }

  /** The verdict of an audit that began at `beganMs`. One that sees the records closes the window for good. */
  allowsLack(tenure: Tenure, lacks: boolean, beganMs: number) {
    const window = this.#open.get(tenure);
    const isDuplicate = this.#standing(tenure).length > 0;
    if (!window) return isDuplicate;
    if (beganMs <= startOf(window) || (lacks && beganMs <= this.#deadlineOf(window))) return true;
    this.#open.delete(tenure);
    this.#exposedMs.set(tenure, Date.now());
    if (!lacks && !isDuplicate) this.recoveries.push({ ...window, ms: Date.now() - startOf(window) });
    return isDuplicate;
  }

  /** Whether a rest that followed this tenure may have been lost, or never have been stored. */
  mayLoseRest(tenure: Tenure) {
    const since = ({ endedMs = Infinity, snapshot, hits }: Disaster) =>
      endedMs >= tenure.endedMs! && (snapshot !== undefined || hits(tenure));
    return this.wasExposed(tenure, Infinity) || this.disasters.some(since);
  }

  /** Whether a snapshot may hold the entry of a sandbox whose DEL came before that snapshot was restored. */
  mayUndo({ startedMs, askedMs, doneMs }: { startedMs: number; askedMs: number; doneMs: number }) {
    return this.disasters.some(
      ({ snapshot, endedMs = Infinity }) =>
        snapshot && startedMs <= snapshot.toMs && doneMs >= snapshot.fromMs && askedMs <= endedMs,
    );
  }

  /** Takes the product's warnings of duplicates so far. Gives those of which it has now been silent for too long. */
  hear(warnings: string[]) {
    const heard = warnings.map(wordsOf);
    const isNamed = ({ address, podref }: Tenure) =>
      heard.some(
        (words) =>
          words.includes(address) &&
          [podref, podref.replace('ipamclaim:', '')].some((name) => words.includes(name)),
      );
    for (const each of this.duplicates) if (each.tenures.every(isNamed)) each.reportedMs ??= Date.now();
    const overdue = this.duplicates.filter(
      (each) => isPending(each) && Date.now() > Math.max(each.atMs, this.#outageMs) + AFTER_OUTAGE_MS,
    );
    for (const each of overdue) each.overdue = true;
    return overdue;
  }

  awaitsReport(tenure: Tenure) {
    return this.#standing(tenure).some(isPending);
  }

  /** Whether a window that a disaster itself opened is still open. */
  get recovering() {
    return this.#open.entries().some(([tenure, window]) => !window.afterRival && this.awaitsRecovery(tenure));
  }

  awaitsRecovery(tenure: Tenure) {
    return this.#open.has(tenure) && this.#standing(tenure).length === 0;
  }

  #expose(tenure: Tenure, disaster: Disaster, afterRival = false) {
    this.#open.set(tenure, { disaster, openedMs: Date.now(), afterRival });
  }

  #standing(tenure: Tenure) {
    return this.duplicates.filter((each) => each.tenures.includes(tenure) && stands(each));
  }

  #deadlineOf(window: Window) {
    const limitMs = window.disaster.snapshot || window.afterRival ? AFTER_OUTAGE_MS : AFTER_DELETION_MS;
    const afterOutageMs = this.#outageMs >= window.openedMs ? this.#outageMs + AFTER_OUTAGE_MS : 0;
    return Math.max(startOf(window) + limitMs, afterOutageMs);
  }
}

const startOf = ({ disaster, openedMs }: Window) => Math.max(disaster.endedMs ?? Infinity, openedMs);
