import { formatAddress } from '../../lib/address/address.ts';
import type { LiveSandbox } from '../../lib/ipam/note-summary.ts';
import type { Restoration } from '../../lib/ipam/restore.ts';
import type { Logger } from '../../lib/log.ts';
import type { Connection } from '../../lib/plugin/connections.ts';
import type { Plugin } from '../../lib/plugin/plugin.ts';
import { describeOwner } from '../../lib/records/owner.ts';
import type { Holder } from '../../lib/records/pool.ts';
import { messageOf } from '../../lib/unknown.ts';
import { ReservationWatch } from './reservation-watch.ts';
import { type HeldAddress, isReserved, keyOf, newest, withoutEntry, withoutReservation } from './suspects.ts';

const LOOK_EVERY_MS = 10_000;
/** Where the role may not watch. Elsewhere each new watch brings a full look. */
const FULL_LOOK_EVERY_MS = 600_000;
/** Lets the deletions of one command become one look. */
const GATHER_MS = 200;
const RESTORES_AT_ONCE = 16;

export interface RecoveryParts {
  readonly plugin: Plugin;
  /** The host path of the installed kubeconfig. Networks that name another are not looked after. */
  readonly kubeconfig: string;
  readonly connect: () => Promise<Connection>;
  readonly log: Logger;
}

/** Keeps the records of the node's live sandboxes stored, whatever deletes them or takes etcd back. */
export class Recovery {
  readonly #parts: RecoveryParts;
  readonly #stopping = new AbortController();
  readonly #watch = new ReservationWatch({
    started: () => this.#lookAtAll(),
    lost: (holder) => this.#lost(holder),
  });
  /** By `keyOf`: addresses that need no further look. */
  #ended = new Set<string>();
  /** By `keyOf`: addresses whose records could not be restored yet, and what was logged of that. */
  #open = new Map<string, { readonly isClash: boolean; readonly problem: string }>();
  #lastNewest: string | undefined;
  #watching = false;
  #fullLookDueMs = 0;
  #failures = 0;
  #restored = 0;
  #next: { timer: NodeJS.Timeout; atMs: number } | undefined;
  #looks = Promise.resolve();
  #inCharge = (): boolean => false;

  constructor(parts: RecoveryParts) {
    this.#parts = parts;
  }

  get restored(): number {
    return this.#restored;
  }

  get clashes(): number {
    return [...this.#open.values()].filter(({ isClash }) => isClash).length;
  }

  /** `inCharge` is false while a newer installer serves the node. */
  start(inCharge: () => boolean): void {
    this.#inCharge = inCharge;
    this.#lookIn(0);
  }

  /** A restore that is cut short is made good by the next installer, or by the sandbox's DEL. */
  stop(): void {
    this.#stopping.abort();
    clearTimeout(this.#next?.timer);
  }

  #lookAtAll(): void {
    this.#fullLookDueMs = 0;
    this.#lookIn(0);
  }

  /** Most reservations are deleted by a DEL of this node, which the journal knows of. */
  #lost({ id: containerId, ifname: ifName }: Holder): void {
    try {
      if (ifName !== undefined && !this.#parts.plugin.notes().liveSandbox({ containerId, ifName })) return;
    } catch {
      // The look reports it.
    }
    this.#lookIn(GATHER_MS);
  }

  #lookIn(delayMs: number): void {
    const atMs = performance.now() + delayMs;
    if (this.#stopping.signal.aborted || (this.#next && this.#next.atMs <= atMs)) return;
    clearTimeout(this.#next?.timer);
    const timer = setTimeout(() => {
      this.#looks = this.#looks.then(() => this.#lookAndPlan());
    }, delayMs);
    this.#next = { timer, atMs };
  }

  async #lookAndPlan(): Promise<void> {
    this.#next = undefined;
    try {
      if (this.#inCharge()) await this.#look();
      this.#failures = this.#open.size > 0 ? this.#failures + 1 : 0;
    } catch (error) {
      // The API server may come back with less than it had.
      this.#fullLookDueMs = 0;
      if (this.#failures++ === 0)
        this.#parts.log.warn(
          { problem: messageOf(error) },
          "cannot check the records of this node's sandboxes",
        );
    }
    this.#lookIn(this.#failures > 0 ? Math.min(500 * 2 ** this.#failures, LOOK_EVERY_MS) : LOOK_EVERY_MS);
  }

  async #look(): Promise<void> {
    const held = this.#held();
    if (held.length === 0) return;
    const connection = await this.#parts.connect();
    const reserved = held.find(({ pool }) => pool.reservations);
    if (!this.#watching && reserved) {
      this.#watching = true;
      void this.#watch.run(connection, reserved.sandbox.subject.node, this.#stopping.signal);
    }
    const suspects = await this.#suspectsAmong(held, connection);
    const queue = new Map(suspects.map(({ sandbox }) => [sandbox.call, sandbox])).values();
    const work = async (): Promise<void> => {
      for (const sandbox of queue) await this.#restore(sandbox);
    };
    await Promise.all(Array.from({ length: RESTORES_AT_ONCE }, work));
  }

  /** Also forgets what it knew of sandboxes that have had their DEL. */
  #held(): HeldAddress[] {
    const { plugin, kubeconfig } = this.#parts;
    const all = plugin
      .notes()
      .live()
      .filter(({ subject }) => subject.kubeconfig === kubeconfig)
      .flatMap((sandbox) => sandbox.addresses.map((each) => ({ ...each, sandbox })));
    const keys = new Set(all.map(keyOf));
    this.#ended = this.#ended.intersection(keys);
    this.#open = new Map([...this.#open].filter(([key]) => keys.has(key)));
    return all.filter((each) => !this.#ended.has(keyOf(each)));
  }

  async #suspectsAmong(
    held: readonly HeldAddress[],
    connection: Connection,
  ): Promise<readonly HeldAddress[]> {
    const store = connection.store.within({ deadlineMs: Date.now() + LOOK_EVERY_MS, attempts: 3 });
    const isFull = this.#fullLookDueMs <= performance.now();
    if (isFull) this.#fullLookDueMs = performance.now() + FULL_LOOK_EVERY_MS;
    const isOpen = (each: HeldAddress): boolean => this.#open.has(keyOf(each));
    const quiet = held.filter((each) => !isOpen(each));

    // A watch shows nothing when etcd is restored under a running API server. The newest of the last look counts too,
    // since today's may have been given after the restore.
    const latest = newest(quiet);
    const probes = quiet.filter((each) => each === latest || keyOf(each) === this.#lastNewest);
    this.#lastNewest = latest && keyOf(latest);
    for (const probe of probes) if (!(await isReserved(store, probe))) return held;

    const watched = this.#watch.holders;
    if (isFull && !watched) return held;
    return [
      ...held.filter((each) => isOpen(each) || !each.sandbox.recipient),
      ...(watched ? withoutReservation(held, watched) : []),
      ...(await withoutEntry(store, isFull ? held : held.filter(({ pool }) => !pool.reservations))),
    ];
  }

  async #restore(sandbox: LiveSandbox): Promise<void> {
    const postponed = (error: unknown): Restoration[] =>
      sandbox.addresses.map((each) => ({
        ...each,
        outcome: { kind: 'postponed', reason: messageOf(error) },
      }));
    for (const restoration of await this.#parts.plugin.restore(sandbox).catch(postponed))
      this.#report(sandbox, restoration);
  }

  #report(sandbox: LiveSandbox, { pool, address, outcome }: Restoration): void {
    const { log } = this.#parts;
    const { subject, recipient } = sandbox;
    const key = keyOf({ sandbox, address });
    const fields = {
      address: formatAddress(address),
      pool: pool.name,
      pod: recipient?.pod && `${recipient.pod.namespace}/${recipient.pod.name}`,
      containerId: subject.containerId,
    };
    const logged = this.#open.get(key)?.problem;
    this.#open.delete(key);
    // A terminating pod's address is restored once. If it goes again, the operator was told to free it.
    if (outcome.kind === 'ended' || (outcome.kind === 'restored' && outcome.terminating))
      this.#ended.add(key);
    if (outcome.kind === 'restored') {
      this.#restored++;
      log.warn(fields, 'restored a lost record');
    } else if (outcome.kind === 'clash') {
      const owner = describeOwner(outcome.owner.podref, outcome.owner.ifname);
      this.#open.set(key, { isClash: true, problem: owner });
      if (owner !== logged)
        log.warn({ ...fields, owner }, 'cannot restore a record: someone else has the address');
    } else if (outcome.kind === 'postponed') {
      const problem = outcome.reason;
      this.#open.set(key, { isClash: false, problem });
      if (problem !== logged) log.warn({ ...fields, problem }, 'cannot check or restore a record yet');
    }
  }
}
