import { type HistoryEvent, isSameOccupant, occupantKey, tenuresOf } from '../../../lib/history/events.ts';
import { packEvents, readHistory, type StoredHistory, unpackEvents } from '../../../lib/history/stored.ts';
import type { Api } from '../../../lib/kube/api.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { ADDRESS_HISTORIES, type AddressHistory, type Period } from '../../../lib/records/address-history.ts';
import type { Feed } from './feed.ts';

/** The newest part is written again with each batch, so it is kept small. */
const EVENTS_IN_A_PART = 1000;
const PERIODS_IN_A_PART = 100;
/** What a part takes in etcd beside its events. */
const OVERHEAD_BYTES = 2000;
/** A generous guess at one compressed event. */
const EVENT_BYTES = 100;

export interface KeeperOptions {
  readonly api: Api;
  readonly namespace: string;
  readonly leaseNamespace?: string;
  readonly limitBytes: number;
}

const bytesOf = ({ spec }: AddressHistory): number => spec.events.length + OVERHEAD_BYTES;

/** Writes events to AddressHistory objects, and deletes the oldest. After a failure it must be loaded again. */
export class Keeper {
  readonly #options: KeeperOptions;
  /** The parts that are full, oldest first. */
  readonly #full: { readonly name: string; readonly sequence: number; readonly bytes: number }[];
  #newest: {
    sequence: number;
    metadata?: Metadata;
    events: HistoryEvent[];
    observed: Period[];
    bytes: number;
  };
  #completeSince: string | undefined;
  #pending: HistoryEvent[] = [];
  /** Only until `catchUp`: the parts, and the pod's UID for each `occupantKey` that they leave open. */
  #loaded: readonly AddressHistory[];
  readonly #open: Map<string, string | undefined>;

  private constructor(options: KeeperOptions, stored: StoredHistory, open: Map<string, string | undefined>) {
    const last = stored.parts.at(-1);
    const events = last && unpackEvents(last);
    const sequence = last?.spec.sequence ?? 0;
    this.#options = options;
    this.#loaded = stored.parts;
    this.#open = open;
    this.#completeSince = stored.completeSince;
    this.#full = stored.parts
      .filter((part) => part !== last || !events)
      .map((part) => ({ name: part.metadata.name, sequence: part.spec.sequence, bytes: bytesOf(part) }));
    this.#newest = events
      ? {
          sequence,
          metadata: last.metadata,
          events,
          observed: [...stored.lastObserved],
          bytes: bytesOf(last),
        }
      : { sequence: sequence + 1, events: [], observed: [], bytes: 0 };
  }

  static async load(options: KeeperOptions): Promise<Keeper> {
    const open = new Map<string, string | undefined>();
    const stored = await readHistory(options.api, options.namespace, (event) => {
      if (event.event === 'allocated') open.set(occupantKey(event), event.podUid);
      else open.delete(occupantKey(event));
    });
    return new Keeper(options, stored, open);
  }

  get bytes(): number {
    return this.#full.reduce((sum, { bytes }) => sum + bytes, this.#newest.bytes);
  }

  get sequence(): number {
    return this.#newest.sequence;
  }

  get hasPending(): boolean {
    return this.#pending.length > 0;
  }

  /** Adds what has changed since the parts were written, and returns that. */
  catchUp(feed: Feed, at: string): HistoryEvent[] {
    const allocated: HistoryEvent[] = [];
    for (const { occupant, sinceMs } of feed.occupants()) {
      const key = occupantKey(occupant);
      if (this.#open.has(key) && isSameOccupant({ ...occupant, podUid: this.#open.get(key) }, occupant)) {
        this.#open.delete(key);
        continue;
      }
      const since = sinceMs === undefined ? at : new Date(Math.min(sinceMs, Date.parse(at))).toISOString();
      allocated.push({ event: 'allocated', at: since, ...occupant, late: true });
    }
    const released = this.#leftOpen().map((each): HistoryEvent => ({
      ...each,
      event: 'released',
      at,
      late: true,
    }));
    this.#loaded = [];
    this.#open.clear();
    this.#completeSince ??= at;
    this.#pending = [...released, ...allocated];
    return [...this.#pending];
  }

  /** The last event for each open key. They are read again, since keeping them all would cost more than a sweep. */
  #leftOpen(): HistoryEvent[] {
    const found = new Map<string, HistoryEvent>();
    for (const part of this.#open.size > 0 ? this.#loaded : []) {
      for (const event of unpackEvents(part) ?? [])
        if (this.#open.has(occupantKey(event))) found.set(occupantKey(event), event);
    }
    return [...found.values()];
  }

  add(event: HistoryEvent): void {
    this.#pending.push(event);
  }

  /** Notes a time in which every event was added. It is stored with the next write. */
  observe({ from, until }: Period): void {
    const { observed } = this.#newest;
    const last = observed.at(-1);
    if (last && from <= last.until) observed[observed.length - 1] = { from: last.from, until };
    else observed.push({ from, until });
  }

  /** Takes back what was noted as observed after `time`. */
  async retract(time: string): Promise<void> {
    this.#newest.observed = this.#newest.observed
      .filter(({ from }) => from <= time)
      .map(({ from, until }) => ({ from, until: until < time ? until : time }));
    await this.#write();
  }

  /** Stores the events so far, and then `period`, which they must cover. */
  async save(feed: Feed, period: Period | undefined): Promise<void> {
    await this.#append(this.#pending.splice(0), period);
    let live: Map<string, string | undefined> | undefined;
    while (this.bytes > this.#options.limitBytes && this.#full.length > 0) {
      live ??= new Map(feed.occupants().map(({ occupant }) => [occupantKey(occupant), occupant.podUid]));
      await this.#dropOldest(live);
    }
  }

  async #append(events: HistoryEvent[], period?: Period): Promise<void> {
    let isWritten = false;
    do {
      const { metadata, sequence, bytes, observed, events: written } = this.#newest;
      if (metadata && (written.length >= EVENTS_IN_A_PART || observed.length >= PERIODS_IN_A_PART)) {
        // The time that it was last written for has gone on since, which it must say before it is closed.
        if (period && !isWritten) await this.#write();
        const going = observed.slice(-1).map(({ until }) => ({ from: until, until }));
        this.#full.push({ name: metadata.name, sequence, bytes });
        this.#newest = { sequence: sequence + 1, events: [], observed: going, bytes: 0 };
      }
      this.#newest.events.push(...events.splice(0, EVENTS_IN_A_PART - this.#newest.events.length));
      if (period && events.length === 0) this.observe(period);
      await this.#write();
      isWritten = true;
    } while (events.length > 0);
  }

  /** What is still in use is written again first, unless that would leave no room for history. */
  async #dropOldest(live: ReadonlyMap<string, string | undefined>): Promise<void> {
    const { api, namespace, limitBytes } = this.#options;
    const [oldest] = this.#full;
    const object = oldest && (await api.get(ADDRESS_HISTORIES, namespace, oldest.name));
    const events = (object && unpackEvents(object)) ?? [];
    const open = tenuresOf(events).flatMap(({ allocated, released }) =>
      allocated && !released && live.has(occupantKey(allocated)) ? allocated : [],
    );
    const carried = open.filter((each) =>
      isSameOccupant(each, { ...each, podUid: live.get(occupantKey(each)) }),
    );
    if (carried.length > 0 && live.size * EVENT_BYTES > limitBytes / 2) this.#completeSince = undefined;
    else if (carried.length > 0) await this.#append(carried);
    // A batch may have spilled into the next part, whose observed time then begins before these events.
    this.#completeSince &&= events.reduce(
      (latest, { at }) => (at > latest ? at : latest),
      this.#completeSince,
    );
    this.#full.shift();
    await this.#write();
    if (object) await api.delete(ADDRESS_HISTORIES, object.metadata);
  }

  async #write(): Promise<void> {
    const { api, namespace, leaseNamespace } = this.#options;
    const newest = this.#newest;
    const { sequence, observed } = newest;
    const first = this.#full[0]?.sequence ?? sequence;
    const spec = {
      sequence,
      first,
      completeSince: this.#completeSince,
      observed,
      leaseNamespace,
      events: packEvents(newest.events),
    };
    const metadata = newest.metadata ?? { namespace, name: `history-${String(sequence).padStart(8, '0')}` };
    const written = await (newest.metadata
      ? api.update(ADDRESS_HISTORIES, { metadata, spec })
      : api.create(ADDRESS_HISTORIES, { metadata, spec }));
    // After a lost reply, the conflict is with this very write.
    const object =
      written.kind === 'stored' ? written.object : await api.get(ADDRESS_HISTORIES, namespace, metadata.name);
    if (object?.spec.events !== spec.events)
      throw new Error(`${ADDRESS_HISTORIES.kind} ${metadata.name} was changed by someone else`);
    Object.assign(newest, { metadata: object.metadata, bytes: bytesOf(object) });
  }
}
