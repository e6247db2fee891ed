import { CniError, Code } from '../cni/error.ts';
import type { Clock } from '../kube/transport.ts';
import { digestOf } from '../records/names.ts';
import type { PoolRef } from '../records/pool.ts';
import type { NoteFiles } from './note-files.ts';
import {
  type Afterlife,
  formatEvent,
  type Grant,
  growingNoteParser,
  type NoteEvent,
  type NoteSubject,
  parseEvents,
} from './note-format.ts';

type Key = Pick<NoteSubject, 'containerId' | 'ifName'>;

/** What this node remembers of an attachment's ADDs. It is a hint: the API server has the truth. */
export interface Note {
  readonly subject?: NoteSubject;
  readonly pools: readonly PoolRef[];
  readonly grants: readonly Grant[];
  /** The grants that no DEL has begun to undo. */
  readonly intact: readonly Grant[];
  readonly afterlife?: Afterlife;
  /** Some ADD did not succeed, so one of its writes may still land. */
  readonly unsettled: boolean;
  /** Some ADD neither succeeded nor was rolled back, so it may still be running. */
  readonly open: boolean;
}

const fileName = ({ containerId, ifName }: Key): string => `${digestOf(`${containerId}/${ifName}`)}.jsonl`;

const grantsIn = (events: readonly NoteEvent[]): Grant[] =>
  events.flatMap((each) => (each.event === 'granted' ? each.grants : []));

function summarise(events: readonly NoteEvent[]): Note {
  const plans = events.filter((each) => each.event === 'plan');
  const someLacks = (...endings: NoteEvent['event'][]): boolean =>
    plans.some((plan) => !events.some(({ call, event }) => call === plan.call && endings.includes(event)));
  const spared = new Set(events.filter(({ event }) => event === 'spared').map(({ call }) => call));
  const lastDel = events.findLastIndex(({ call, event }) => event === 'del' && !spared.has(call));
  return {
    subject: events.findLast((each) => each.event === 'add')?.subject,
    pools: plans.flatMap(({ pools }) => pools),
    grants: grantsIn(events),
    intact: grantsIn(events.slice(lastDel + 1)),
    afterlife: plans.at(-1)?.afterlife,
    unsettled: someLacks('granted'),
    open: someLacks('granted', 'undone'),
  };
}

/** This node's notes: one for each attachment, listing the calls made for it in the order that they began. */
export class Notes {
  readonly #files: NoteFiles;
  readonly #clock: Clock;

  constructor(files: NoteFiles, clock: Clock) {
    this.#files = files;
    this.#clock = clock;
  }

  recall(key: Key): Note {
    return summarise(parseEvents(this.#files.read(fileName(key))));
  }

  all(): Note[] {
    return this.#files.names().map((name) => summarise(parseEvents(this.#files.read(name))));
  }

  /** Whether this node first heard of `a` before `b`. False when it does not know. */
  isOlder(a: Key, b: Key): boolean {
    const [first, second] = [a, b].map((key) => this.#firstHeardMs(key));
    return first !== undefined && second !== undefined && first < second;
  }

  beginAdd(subject: NoteSubject): Ticket {
    const event = { event: 'add', call: this.#newCallId(), atMs: this.#clock.now(), subject } as const;
    return new Ticket(this.#files, fileName(subject), event);
  }

  /** Cancels every ADD that began earlier. */
  beginDel(key: Key): Ticket {
    return new Ticket(this.#files, fileName(key), {
      event: 'del',
      call: this.#newCallId(),
      // This note will replace the retired one, and a repeated DEL must not make an old sandbox look new.
      atMs: this.#firstHeardMs(key) ?? this.#clock.now(),
    });
  }

  #firstHeardMs(key: Key): number | undefined {
    const name = fileName(key);
    const events = [...parseEvents(this.#files.readRetired(name)), ...parseEvents(this.#files.read(name))];
    const times = events.flatMap((each) => ('atMs' in each ? each.atMs : []));
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  #newCallId(): string {
    return [this.#clock.random(), this.#clock.random()]
      .map((part) => part.toString(36).slice(2, 10))
      .join('');
  }
}

/** One call's place in a note. When the node cannot keep notes, a ticket always stands and knows of no other call. */
export class Ticket {
  readonly call: string;
  /** What earlier calls left. */
  readonly before: Note;
  readonly #files: NoteFiles;
  readonly #name: string;
  readonly #opposite: 'add' | 'del';
  readonly #kept: boolean;
  readonly #parse = growingNoteParser();
  #moves = false;

  constructor(files: NoteFiles, name: string, begin: NoteEvent) {
    this.#files = files;
    this.#name = name;
    this.call = begin.call;
    this.#opposite = begin.event === 'add' ? 'del' : 'add';
    this.#kept = files.append(name, formatEvent(begin));
    this.before = summarise(this.#parse(files.read(name)).filter(({ call }) => call !== this.call));
  }

  /** Whether a call with the opposite aim has begun for this attachment. */
  isCancelled(): boolean {
    return this.#laterEvents()?.some(({ event }) => event === this.#opposite) ?? true;
  }

  stands(): boolean {
    const ends = ({ call, event }: NoteEvent): boolean =>
      call !== this.call &&
      (event === this.#opposite ||
        event === 'moves' ||
        (this.#moves && (event === 'add' || event === 'granted')));
    return !(this.#laterEvents()?.some(ends) ?? true);
  }

  check(): void {
    if (this.stands()) return;
    throw new CniError(
      Code.tryLater,
      'another call for the same container and interface has superseded this one',
    );
  }

  /** Whether no other call, earlier or later, can be relying on what this one made. */
  isAlone(): boolean {
    const later = this.#laterEvents();
    return !this.before.open && (later?.every(({ call }) => call === this.call) ?? false);
  }

  plan(pools: readonly PoolRef[], afterlife: Afterlife): void {
    this.check();
    this.#add({ event: 'plan', call: this.call, pools, afterlife });
  }

  /**
   * Comes before an ADD gives up an entry whose reservation someone else has. Another ADD of this attachment may be about
   * to answer with that address, so from here on only one of them can stand.
   */
  move(): void {
    this.#moves = true;
    this.check();
    this.#add({ event: 'moves', call: this.call });
  }

  granted(grants: readonly Grant[]): void {
    this.#add({ event: 'granted', call: this.call, grants });
  }

  undone(): void {
    if (this.stands()) this.#add({ event: 'undone', call: this.call });
  }

  /** Ends a DEL that has not tried to free anything, and so has no delete in flight. */
  spare(): void {
    this.#add({ event: 'spared', call: this.call });
  }

  /** Ends a DEL that has freed everything. */
  retire(): void {
    if (this.#kept && this.stands()) this.#files.retire(this.#name);
  }

  #add(event: NoteEvent): void {
    if (this.#kept) this.#files.append(this.#name, formatEvent(event));
  }

  /** Undefined for an ADD whose note a DEL has retired. */
  #laterEvents(): NoteEvent[] | undefined {
    if (!this.#kept) return [];
    const events = this.#parse(this.#files.read(this.#name));
    const start = events.findIndex(
      ({ call, event }) => call === this.call && (event === 'add' || event === 'del'),
    );
    return start < 0 && this.#opposite === 'del' ? undefined : events.slice(start + 1);
  }
}
