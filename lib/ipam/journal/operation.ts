import { CniError, Code } from '../../cni/error.ts';
import type { ReleasePolicy } from '../../store/allocation.ts';
import type { PoolRef } from '../../store/pool.ts';
import type { Grant, Operation } from '../../store/requester.ts';
import { formatEvent, type JournalEvent, type Recipient } from './events.ts';
import type { JournalFiles } from './files.ts';
import { type History, summarise } from './history.ts';

/** One call's place in a journal. When the node cannot keep one, the call always stands and knows of no other. */
export class JournalOperation implements Operation {
  readonly call: string;
  readonly kept: boolean;
  /** What earlier calls left. */
  readonly before: History;
  readonly #files: JournalFiles;
  readonly #name: string;
  readonly #opposite: 'add' | 'del';
  readonly #read: () => readonly JournalEvent[];
  #moves = false;

  constructor(files: JournalFiles, name: string, read: () => readonly JournalEvent[], begin: JournalEvent) {
    this.#read = read;
    this.#files = files;
    this.#name = name;
    this.call = begin.call;
    this.#opposite = begin.event === 'add' ? 'del' : 'add';
    this.kept = files.append(name, formatEvent(begin));
    this.before = summarise(read().filter(({ call }) => call !== this.call));
  }

  /** Whether a call with the opposite aim has begun for this attachment. */
  isCancelled(): boolean {
    return this.#laterEvents()?.some(({ event }) => event === this.#opposite) ?? true;
  }

  stands(): boolean {
    const ends = ({ call, event }: JournalEvent): boolean =>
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

  isAlone(): boolean {
    const later = this.#laterEvents();
    return !this.before.open && (later?.every(({ call }) => call === this.call) ?? false);
  }

  plan(pools: readonly PoolRef[], policy: ReleasePolicy): void {
    this.check();
    this.#add({ event: 'plan', call: this.call, pools, policy });
  }

  beginMove(): void {
    this.#moves = true;
    this.check();
    this.#add({ event: 'moves', call: this.call });
  }

  attempt({ pool, address }: Grant): void {
    this.check();
    if (!this.#add({ event: 'attempt', call: this.call, pool, address }) && this.kept)
      throw new CniError(Code.tryLater, "cannot add to this node's journal: see that its disk has room");
    this.check();
  }

  pass({ pool, address }: Grant): void {
    if (this.stands()) this.#add({ event: 'passed', call: this.call, pool, address });
  }

  /** False when it could not be kept. */
  granted(grants: readonly Grant[], recipient: Recipient): boolean {
    return this.#add({ event: 'granted', call: this.call, grants, recipient });
  }

  fail(how: 'refused' | 'undone'): void {
    if (this.stands()) this.#add({ event: how, call: this.call });
  }

  /** Ends a DEL that has not tried to free anything, and so has no delete in flight. */
  spare(): void {
    this.#add({ event: 'spared', call: this.call });
  }

  /** Ends a DEL that has freed everything. False when a later call needs the journal. */
  retire(): boolean {
    if (!this.stands()) return false;
    if (this.kept) this.#files.retire(this.#name);
    else this.#files.discard(this.#name);
    return true;
  }

  #add(event: JournalEvent): boolean {
    return this.kept && this.#files.append(this.#name, formatEvent(event));
  }

  /** Undefined for an ADD whose journal a DEL has retired. */
  #laterEvents(): JournalEvent[] | undefined {
    if (!this.kept) return [];
    const events = this.#read();
    const start = events.findIndex(
      ({ call, event }) => call === this.call && (event === 'add' || event === 'del'),
    );
    return start < 0 && this.#opposite === 'del' ? undefined : events.slice(start + 1);
  }
}
