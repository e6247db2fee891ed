import { CniError, Code } from '../cni/error.ts';
import type { PoolRef } from '../records/pool.ts';
import type { NoteFiles } from './note-files.ts';
import {
  type Afterlife,
  formatEvent,
  type Grant,
  growingNoteParser,
  type NoteEvent,
  type Recipient,
} from './note-format.ts';
import { type Note, summarise } from './note-summary.ts';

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

  /** False when it could not be noted. */
  granted(grants: readonly Grant[], recipient: Recipient): boolean {
    return this.#add({ event: 'granted', call: this.call, grants, recipient });
  }

  /** Ends an ADD that has sent no write, so that its DEL need not change the pool. */
  refused(): void {
    if (this.stands()) this.#add({ event: 'refused', call: this.call });
  }

  undone(): void {
    if (this.stands()) this.#add({ event: 'undone', call: this.call });
  }

  /** Ends a DEL that has not tried to free anything, and so has no delete in flight. */
  spare(): void {
    this.#add({ event: 'spared', call: this.call });
  }

  /** Ends a DEL that has freed everything. False when a later call needs the note. */
  retire(): boolean {
    if (!this.stands()) return false;
    if (this.#kept) this.#files.retire(this.#name);
    else this.#files.discard(this.#name);
    return true;
  }

  #add(event: NoteEvent): boolean {
    return this.#kept && this.#files.append(this.#name, formatEvent(event));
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
