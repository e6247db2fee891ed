// What `Store.allocate` needs to know of the ADD that calls it.
import { type Address, formatAddress } from '../address/address.ts';
import type { PoolDetails } from '../allocation/requests.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Metadata } from '../kube/resource.ts';
import type { Allocation, Details } from './allocation.ts';
import type { Balancer, Claim, Owner, Sandbox } from './owner.ts';
import type { PoolRef } from './pool.ts';

export interface Requester {
  readonly owner: Sandbox | Claim | Balancer;
  /** The caller, which is the owner too unless its pod names a claim. */
  readonly sandbox: Sandbox | Balancer;
  readonly details: Details;
  /** What this node last gave to a sandbox of the same name and interface. */
  readonly hints: readonly Address[];
  /** What its claim lists. Other pods may use these, so a record that was made again for one is never taken back. */
  readonly claimed: readonly Address[];
  /** The pod cannot be read, so it may use a claim of this namespace. */
  readonly mayClaimIn?: string;
  readonly preferred?: Address;
  /** The network is sticky and the pod cannot be seen, so this may be the late ADD of a StatefulSet's deleted pod. */
  readonly unseen: boolean;
  /** `sleep_for_race`. */
  readonly pauseMs: number;
  readonly operation: Operation;
  readonly neighbours: NodeNeighbours;
  /** Asked only of owners that share its name or container, or that are no sandbox. `related` needs `mayTakeOver`. */
  relationTo(owner: Owner): Relation;
  /** Asked after the candidate was read. */
  mayTakeOver(candidate: Candidate): Promise<boolean>;
  warn(message: string): void;
}

export type Relation = 'own' | 'related' | 'other';

export interface Candidate extends Pick<Allocation, 'address' | 'owner'> {
  /** It may cost a request. */
  details(): Promise<Allocation['details']>;
}

export interface Grant {
  readonly pool: string;
  readonly address: Address;
  readonly receipt?: Receipt;
  /** Set for an AddressPool's address. */
  readonly details?: PoolDetails;
}

/** Names the one record that an ADD created. With it, DEL needs no read. */
export interface Receipt {
  readonly uid: string;
  readonly version: string;
}

/** One call among those that the node has had for an attachment. */
export interface Operation {
  readonly call: string;
  /** False when the node cannot keep a journal. */
  readonly kept: boolean;
  /** What earlier ADDs were given, what of that no DEL has begun to undo, and where else they may have written. */
  readonly before: Readonly<Record<'grants' | 'intact' | 'attempts', readonly Grant[]>>;
  /** Throws once another call has superseded this one. */
  check(): void;
  /** Whether a DEL has begun. */
  isCancelled(): boolean;
  /** Whether no other call, earlier or later, can be relying on what this one made. */
  isAlone(): boolean;
  /** Comes before an address is given up. Another ADD may be about to answer with it, so only one of them can stand. */
  beginMove(): void;
  /** Comes before a write to a record that no pool lists, so that a DEL finds it. Then it does a `check`. */
  attempt(at: Grant): void;
  /** That write was refused, and no copy of it is still on its way. */
  pass(at: Grant): void;
  /** `refused`: it sent no write. `undone`: it took back all that it made. */
  fail(how: 'refused' | 'undone'): void;
}

/** The node's other live sandboxes, whose records may be lost. */
export interface NodeNeighbours {
  /** An answer that rests on the journal alone sets `needsVerifying`. */
  ownerAt(pool: PoolRef, address: Address): Owner | undefined;
  readonly needsVerifying: boolean;
  verify(pool?: Metadata): Promise<void>;
}

/** A pod that is gone must neither make its sticky address a plain one, nor leave a second for its successor to take. */
export const goneError = (ref: string, address: Address): CniError =>
  new CniError(
    Code.tryLater,
    `pod ${ref} cannot be found, so its sticky address ${formatAddress(address)} is kept for the next pod of that name`,
  );

export const supersededError = (ref: string, address: Address): CniError =>
  new CniError(
    Code.tryLater,
    `a newer sandbox of pod ${ref} has its sticky address ${formatAddress(address)}`,
  );
