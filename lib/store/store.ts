import type { Address } from '../address/address.ts';
import type { AddressRequest, AllocatedAddress, Source } from '../allocation/requests.ts';
import type { Layout } from '../config/network.ts';
import type { Api } from '../kube/api.ts';
import type { Budget } from '../kube/budget.ts';
import type { Metadata } from '../kube/resource.ts';
import type { AddressRecord, Allocation, Details, ReleasePolicy } from './allocation.ts';
import type { Owner } from './owner.ts';
import type { PoolRef } from './pool.ts';
import type { Operation, Receipt, Requester } from './requester.ts';

/**
 * The allocations of one namespace. Every verb reads uncached and writes conditionally, so any of them may run beside
 * any other, on any node, and may be killed and repeated.
 */
export interface Store {
  readonly api: Api;
  readonly namespace: string;

  /** A view for one call. It shares batches and what is remembered with every other view. */
  within(budget: Budget): Store;

  /**
   * Records one address for each request, in their order: one that the requester has already, or else a free one. If
   * that or `commit` fails, it takes back what it made.
   */
  allocate<T>(
    requester: Requester,
    requests: readonly AddressRequest[],
    commit: (addresses: RecordedAddress[]) => Promise<T>,
  ): Promise<T>;

  /** An address that `allocate` could give now, apart from those in `except`. */
  findVacancy(source: Source, except: readonly Address[]): Promise<Address | undefined>;

  findAt(pool: PoolRef, address: Address): Promise<Allocation | undefined>;

  /** The pool's allocations that are one owner's. */
  findOwned(pool: PoolRef, wanted: Wanted): Promise<Allocation[]>;

  /** The records that were written for a node. `cached` is cheap for the server, and may lag. */
  findOnNode(node: string, options?: { cached: boolean }): Promise<AddressRecord[]>;

  /** Gives the address to another owner. False when the allocation has changed. */
  transfer(allocation: Allocation, to: Owner): Promise<boolean>;

  /** Settles an undecided `details.sticky`. False when there was none. */
  makeSticky(allocation: Allocation): Promise<boolean>;

  /** Frees addresses, or keeps them as their policy says. Returns whether it dealt with any. */
  release(request: Release): Promise<boolean>;

  /** Stores what is missing of an allocation. It takes nothing from another owner unless `confirm` allows that. */
  restore(request: Restore): Promise<RestoreOutcome>;

  /** Removes the version given. With `confirm`, it reads the remnant again, and the other owners of the same name. */
  removeRemnant(
    remnant: AddressRecord,
    confirm?: (now: AddressRecord, others: readonly Owner[]) => Promise<boolean>,
  ): Promise<boolean>;

  /** Gives a pool an IPPool, which is empty if it had none. A release by force leaves its mark there. */
  createPoolObject(pool: PoolRef): Promise<void>;

  /** Moves a pool's allocations to a layout. */
  migrate(request: Migration): Promise<MigrationOutcome>;
}

export interface RecordedAddress extends AllocatedAddress {
  readonly receipt?: Receipt;
}

export interface Wanted {
  readonly ref: string;
  /** Asked of the owners that may be meant. */
  readonly is: (owner: Owner) => boolean;
  /** Where to look first. */
  readonly addresses: readonly Address[];
}

export interface Migration {
  readonly pool: PoolRef;
  readonly to: Layout;
  /** Those that were seen in the other layout, or half-way. */
  readonly addresses: readonly Address[];
  readonly onProgress?: (moved: number) => void;
}

export interface MigrationOutcome {
  readonly moved: number;
  readonly left: readonly { readonly address: Address; readonly reason: string }[];
}

export interface StoreOptions {
  readonly observer?: WriteObserver;
  /** Keep what was read for a moment, so that the next change can start without a read. */
  readonly remember?: boolean;
}

/** For metrics: told about each write to an IPPool, and each write that loses to another. */
export interface WriteObserver {
  batch(size: number): void;
  conflict(): void;
}

export type ReleaseTarget =
  | { readonly kind: 'allocation'; readonly address: Address; readonly owner: Owner }
  | {
      /** All that an attachment has in the pool. */
      readonly kind: 'attachment';
      readonly containerId: string;
      readonly ifName: string;
      /** What the node's journal shows that it was given, or tried to take. */
      readonly addresses: readonly Address[];
      /** By address. They count only while no other DEL has begun. */
      readonly receipts?: ReadonlyMap<bigint, Receipt>;
      readonly journal: JournalState;
      /** Whether a DEL was the last call for another container's interface of the same name, and has finished. */
      readonly hasEnded?: (containerId: string) => boolean;
    };

/**
 * - `complete`: the attachment was given nothing else.
 * - `unsettled`: a write for it may still land, and must be made to fail.
 * - `empty`: its ADDs were refused, or a DEL has finished.
 * - `missing`: the journal has never heard of it.
 * - `unkept`: the node has no journal.
 */
export type JournalState = 'complete' | 'unsettled' | 'empty' | 'missing' | 'unkept';

export interface Release {
  readonly pool: PoolRef;
  readonly target: ReleaseTarget;
  /** Used where the allocation's details do not say. `outright` frees the address whatever they say. */
  readonly policy: ReleasePolicy | 'outright';
  /** The last word, asked after the allocation was read. Without it, an attachment's remnants go too. */
  readonly confirm?: (allocation: Allocation) => Promise<boolean>;
  readonly operation?: Pick<Operation, 'check'>;
}

/**
 * Half-way through a release an allocation looks as if part of it were lost. A repair waits this long before it
 * restores one, and a release that has taken longer looks again when it is done.
 */
export const SLOW_RELEASE_MS = 2000;

export interface Restore extends Pick<Allocation, 'pool' | 'address' | 'owner'> {
  readonly details: Details;
  /** Asked after the address was read, if something is missing. An outcome ends the restore before any write. */
  readonly confirm: (found: AddressState) => Promise<RestoreOutcome | undefined>;
  /** Asked again before each write. */
  readonly stands?: () => boolean;
}

export interface AddressState {
  /** Whoever has the address in this pool. */
  readonly allocation?: Allocation;
  /** Whoever else keeps it from being given out. */
  readonly rival?: Owner;
  /** Whether a record of the owner is left, although it has no allocation. */
  readonly hasRemnant?: boolean;
  readonly pool?: Metadata;
}

export type RestoreOutcome =
  /** `recorded`: nothing was lost. `ended`: the owner no longer has the address. */
  | { readonly kind: 'recorded' | 'restored' | 'ended' }
  | { readonly kind: 'clash'; readonly owner: Owner }
  | { readonly kind: 'postponed'; readonly reason: string };
