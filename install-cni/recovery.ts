import { formatAddress } from '../lib/address/address.ts';
import { inParallel } from '../lib/concurrency.ts';
import type { LiveSandbox } from '../lib/ipam/journal/history.ts';
import type { Restoration } from '../lib/ipam/restore.ts';
import { httpsWatch } from '../lib/kube/watch.ts';
import type { Logger } from '../lib/log.ts';
import type { Connection } from '../lib/plugin/connections.ts';
import type { Plugin } from '../lib/plugin/plugin.ts';
import { type GivenAddress, LossDetector } from '../lib/store/loss-detector.ts';
import { describeOwner } from '../lib/store/owner-ref.ts';
import type { Owner } from '../lib/store/owner.ts';
import { messageOf } from '../lib/unknown.ts';

const LOOK_EVERY_MS = 10_000;
/** After a failure or a clash. An address that is free meanwhile can be given twice, so this does not grow. */
const LOOK_AGAIN_MS = 1000;
/** Where the role may not watch. Elsewhere each new watch brings a full look. */
const FULL_LOOK_EVERY_MS = 600_000;
/** Lets the deletions of one command become one look. */
const GATHER_MS = 200;
const RESTORES_AT_ONCE = 16;

type HeldAddress = GivenAddress & { readonly sandbox: LiveSandbox };

const keyOf = ({ sandbox, address }: Pick<HeldAddress, 'sandbox' | 'address'>): string =>
  `${sandbox.call} ${formatAddress(address)}`;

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
  readonly #detector = new LossDetector({
    started: () => this.#lookAtAll(),
    lost: (owner) => this.#lost(owner),
  });
  /** By `keyOf`: addresses that need no further look. */
  #ended = new Set<string>();
  /** By `keyOf`: addresses whose records could not be restored yet, and what was logged of that. */
  #open = new Map<string, { readonly isClash: boolean; readonly problem: string }>();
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
  #lost(owner: Owner): void {
    const { ifName } = owner;
    try {
      const key = owner.kind === 'sandbox' &&
        ifName !== undefined && { containerId: owner.containerId, ifName };
      if (key && !this.#parts.plugin.journal().liveSandbox(key)) return;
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
    this.#lookIn(this.#failures > 0 ? LOOK_AGAIN_MS : LOOK_EVERY_MS);
  }

  async #look(): Promise<void> {
    const held = this.#held();
    if (!held[0]) return;
    const { store, access } = await this.#parts.connect();
    const { node } = held[0].sandbox.subject;
    this.#detector.follow(held, httpsWatch(access), store.namespace, node, this.#stopping.signal);
    const isFull = this.#fullLookDueMs <= performance.now();
    if (isFull) this.#fullLookDueMs = performance.now() + FULL_LOOK_EVERY_MS;
    const { open = [], quiet = [] } = Object.groupBy(held, (each) =>
      this.#open.has(keyOf(each)) ? 'open' : 'quiet',
    );
    const hurried = store.within({ deadlineMs: Date.now() + LOOK_EVERY_MS, attempts: 3 });
    const suspects = await this.#detector.suspects(hurried, quiet, isFull);
    const sandboxes = new Set(
      (suspects === 'all' ? held : [...open, ...suspects]).map(({ sandbox }) => sandbox),
    );
    await inParallel([...sandboxes], RESTORES_AT_ONCE, (sandbox) => this.#restore(sandbox));
  }

  /** Also forgets what it knew of sandboxes that have had their DEL. */
  #held(): HeldAddress[] {
    const { plugin, kubeconfig } = this.#parts;
    const all = plugin
      .journal()
      .live()
      .filter(({ subject }) => subject.kubeconfig === kubeconfig)
      .flatMap((sandbox) =>
        sandbox.addresses.map((each) => ({
          ...each,
          sandbox,
          owner: sandbox.recipient?.owner,
          givenAtMs: sandbox.beganAtMs,
        })),
      );
    const keys = new Set(all.map(keyOf));
    this.#ended = this.#ended.intersection(keys);
    this.#open = new Map([...this.#open].filter(([key]) => keys.has(key)));
    return all.filter((each) => !this.#ended.has(keyOf(each)));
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

  #report(sandbox: LiveSandbox, { pool, address, outcome, terminating }: Restoration): void {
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
    if (outcome.kind === 'ended' || (outcome.kind === 'restored' && terminating)) this.#ended.add(key);
    if (outcome.kind === 'restored') {
      this.#restored++;
      log.warn(fields, 'restored a lost record');
    } else if (outcome.kind === 'clash') {
      const owner = describeOwner(outcome.owner.ref, outcome.owner.ifName);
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
