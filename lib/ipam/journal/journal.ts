import { type Address, formatAddress, sameAddress } from '../../address/address.ts';
import type { Clock } from '../../kube/transport.ts';
import { digestOf } from '../../records/names.ts';
import type { Place } from '../../store/allocation.ts';
import type { PoolRef } from '../../store/pool.ts';
import type { Grant } from '../../store/requester.ts';
import {
  formatEvent,
  growingJournalParser,
  type JournalEvent,
  type JournalSubject,
  parseEvents,
  type Recipient,
} from './events.ts';
import type { JournalFiles } from './files.ts';
import { Hints } from './hints.ts';
import { type History, isIntact, type LiveSandbox, liveSandboxIn, summarise } from './history.ts';
import { JournalOperation } from './operation.ts';

type Key = Pick<JournalSubject, 'containerId' | 'ifName'>;

const fileName = ({ containerId, ifName }: Key): string => `${digestOf(`${containerId}/${ifName}`)}.jsonl`;

/** The second name by which an address leads to its journal. Without reservations, each pool is a space of its own. */
const aliasOf = (kubeconfig: string, { pool, address }: Place): string =>
  `${formatAddress(address)}@${digestOf(`${kubeconfig} ${pool.reservations ? pool.networkName : `/${pool.name}`}`)}`;

/** This node's journal: one file for each attachment, listing the calls made for it in the order that they began. */
export class Journal {
  readonly #files: JournalFiles;
  readonly #clock: Clock;
  /** By file. A journal lasts for one call, which reads the same file after each of its requests. */
  readonly #parsers = new Map<string, ReturnType<typeof growingJournalParser>>();

  constructor(files: JournalFiles, clock: Clock) {
    this.#files = files;
    this.#clock = clock;
  }

  recall(key: Key): History {
    return summarise(this.#read(fileName(key)));
  }

  /** Whether a DEL has finished with the attachment in the last minutes. */
  wasRetired(key: Key): boolean {
    return this.#files.readRetired(fileName(key)) !== undefined;
  }

  hints(kubeconfig: string): Hints {
    return new Hints(this.#files, kubeconfig);
  }

  all(): History[] {
    return this.#files.names().map((name) => summarise(this.#read(name)));
  }

  liveSandbox(key: Key): LiveSandbox | undefined {
    return this.#liveIn(fileName(key));
  }

  /** Of two sandboxes of one pod that both lack a DEL, only the newer can be running. */
  live(): LiveSandbox[] {
    const all = this.#files.names().flatMap((name) => this.#liveIn(name) ?? []);
    const slotOf = ({ call, subject, recipient }: LiveSandbox): string =>
      recipient?.pod?.uid ? `${subject.kubeconfig} ${recipient.pod.uid} ${subject.ifName}` : call;
    return [...Map.groupBy(all, slotOf).values()].map((same) =>
      same.reduce((newest, each) => (this.isOlder(newest.subject, each.subject) ? each : newest)),
    );
  }

  /** The live sandboxes that were last given this address, through this pool or one that must not share it. */
  liveSandboxesAt(kubeconfig: string, pool: PoolRef, address: Address): LiveSandbox[] {
    const conflicts = (place: Place): boolean =>
      sameAddress(place.address, address) &&
      (place.pool.name === pool.name || (place.pool.reservations && pool.reservations));
    return [true, false]
      .flatMap((reservations) =>
        this.#sharersOf(aliasOf(kubeconfig, { pool: { ...pool, reservations }, address })),
      )
      .filter(({ addresses }) => addresses.some(conflicts));
  }

  /** Whether no DEL has begun since the sandbox was read, and no later ADD has given it another address. */
  stillHas({ subject, call }: LiveSandbox, address: Address): boolean {
    const events = this.#read(fileName(subject));
    const now = liveSandboxIn(events, this.#files.boot())?.addresses ?? [];
    return isIntact(events, call) && now.some((each) => sameAddress(each.address, address));
  }

  /** Ends an ADD that has succeeded. */
  grant(
    operation: JournalOperation,
    subject: JournalSubject,
    places: readonly (Place & Pick<Grant, 'receipt' | 'details'>)[],
    to: Omit<Recipient, 'boot'>,
  ): void {
    const grants = places.map(({ pool, ...grant }) => ({ ...grant, pool: pool.name }));
    if (operation.granted(grants, { ...to, boot: this.#files.boot() })) this.#index(subject, places, to);
  }

  /** Completes a journal of release 0.1. */
  identify({ call, subject, addresses }: LiveSandbox, to: Omit<Recipient, 'boot'>): Recipient {
    const recipient = { ...to, boot: this.#files.boot() };
    if (this.#amend(subject, { event: 'identified', call, recipient })) this.#index(subject, addresses, to);
    return recipient;
  }

  /** Makes every later DEL change the pool, so that no write of the restore lands after it. False if it cannot. */
  beginRestore({ call, subject, restoring }: LiveSandbox): boolean {
    return restoring || this.#amend(subject, { event: 'restoring', call });
  }

  cede({ call, subject }: LiveSandbox, address: Address): void {
    this.#amend(subject, { event: 'ceded', call, address });
  }

  /** Ends a DEL that has freed everything. */
  retire(operation: JournalOperation, key: Key): void {
    const { subject, pools, grants, recipient } = operation.before;
    if (!operation.retire() || !subject) return;
    for (const { pool: name, address } of grants) {
      const pool = pools.findLast((each) => each.name === name);
      const alias = pool && aliasOf(subject.kubeconfig, { pool, address });
      if (!alias || this.#files.linked(alias) !== fileName(key)) continue;
      const [heir] = recipient?.owner.kind === 'claim' ? this.#liveWith(alias) : [];
      if (heir) this.#files.link(alias, fileName(heir.subject));
      else this.#files.unlink(alias);
      if (recipient) this.hints(subject.kubeconfig).forget(recipient.owner);
    }
  }

  /** Whether this node first heard of `a` before `b`. False when it does not know. */
  isOlder(a: Key, b: Key): boolean {
    const [first, second] = [a, b].map((key) => this.#firstHeardMs(key));
    return first !== undefined && second !== undefined && first < second;
  }

  beginAdd(subject: JournalSubject): JournalOperation {
    const event = { event: 'add', call: this.#newCallId(), atMs: this.#clock.now(), subject } as const;
    return this.#begin(fileName(subject), event);
  }

  /** Cancels every ADD that began earlier. */
  beginDel(key: Key): JournalOperation {
    return this.#begin(fileName(key), {
      event: 'del',
      call: this.#newCallId(),
      // This journal will replace the retired one, and a repeated DEL must not make an old sandbox look new.
      atMs: this.#firstHeardMs(key) ?? this.#clock.now(),
    });
  }

  #begin(name: string, event: JournalEvent): JournalOperation {
    return new JournalOperation(this.#files, name, () => this.#read(name), event);
  }

  #read(name: string): readonly JournalEvent[] {
    const parse = this.#parsers.get(name) ?? growingJournalParser();
    this.#parsers.set(name, parse);
    return parse(this.#files.read(name));
  }

  #liveIn(name: string): LiveSandbox | undefined {
    return liveSandboxIn(this.#read(name), this.#files.boot());
  }

  #liveAs(alias: string): LiveSandbox | undefined {
    const name = this.#files.linked(alias);
    return name === undefined ? undefined : this.#liveIn(name);
  }

  /** An alias leads to one journal, but several sandboxes may use one claim. */
  #sharersOf(alias: string): LiveSandbox[] {
    const name = this.#files.linked(alias);
    if (name === undefined) return [];
    if (summarise(this.#read(name)).recipient?.owner.kind === 'claim') return this.#liveWith(alias);
    return [this.#liveIn(name)].filter((each) => each !== undefined);
  }

  #liveWith(alias: string): LiveSandbox[] {
    const all = this.#files.names().flatMap((name) => this.#liveIn(name) ?? []);
    return all.filter(({ subject, addresses }) =>
      addresses.some((place) => aliasOf(subject.kubeconfig, place) === alias),
    );
  }

  #index(subject: JournalSubject, places: readonly Place[], { owner }: Pick<Recipient, 'owner'>): void {
    for (const place of places) {
      const alias = aliasOf(subject.kubeconfig, place);
      const before = this.#liveAs(alias);
      const sameName = before?.recipient?.owner.ref === owner.ref;
      // The late ADD of an old sandbox must not end its successor's claim to the address.
      if (sameName && this.isOlder(subject, before.subject)) continue;
      const sharesClaim = sameName && owner.kind === 'claim';
      if (before && fileName(before.subject) !== fileName(subject) && !sharesClaim)
        this.cede(before, place.address);
      this.#files.link(alias, fileName(subject));
    }
    if (owner.kind === 'sandbox' && places.some(({ pool }) => pool.layout === 'address'))
      this.hints(subject.kubeconfig).set(
        owner,
        places.map(({ address }) => address),
      );
  }

  /** Adds to a journal, unless a DEL has retired it. */
  #amend(key: Key, event: JournalEvent): boolean {
    const name = fileName(key);
    return this.#files.read(name) !== undefined && this.#files.append(name, formatEvent(event));
  }

  #firstHeardMs(key: Key): number | undefined {
    const name = fileName(key);
    const events = [...parseEvents(this.#files.readRetired(name)), ...this.#read(name)];
    const times = events.flatMap((each) => ('atMs' in each ? each.atMs : []));
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  #newCallId(): string {
    return [this.#clock.random(), this.#clock.random()]
      .map((part) => part.toString(36).slice(2, 10))
      .join('');
  }
}
