import type { Address } from '../../address/address.ts';
import { sameSubnet } from '../../address/cidr.ts';
import type { Metadata } from '../../kube/resource.ts';
import { type Entry, entryOf, type ParsedPool } from '../format/ippool.ts';
import type { StoredOwner } from '../format/stored-owner.ts';
import { POOL_ANNOTATIONS, type PoolRef } from '../pool.ts';

export const entryBytes = (entry: Omit<Entry, 'address'> | undefined): number =>
  entry ? entry.key.length + entry.id.length + entry.podref.length + (entry.ifname?.length ?? 0) + 37 : 0;

/** A pool with changes that are not stored yet. Each decision of a batch sees those made before it. */
export class PoolDraft {
  readonly stored: ParsedPool;
  bytes: number;
  readonly #changes = new Map<string, Entry | undefined>();
  #entries: Map<bigint, Entry> | undefined;
  #fenced = false;
  #migrated = false;

  constructor(stored: ParsedPool) {
    this.stored = stored;
    this.bytes = stored.bytes;
  }

  get entries(): ReadonlyMap<bigint, Entry> {
    return this.#entries ?? this.stored.entries;
  }

  get changed(): boolean {
    return this.#fenced || this.#changes.size > 0;
  }

  /** Differs after each write of a migration. Undefined if there was none. */
  get lastMigration(): string | undefined {
    return this.stored.metadata.annotations?.[POOL_ANNOTATIONS.migrated];
  }

  put(address: Address, owner: StoredOwner): Entry {
    const key = this.entries.get(address.value)?.key ?? String(address.value - this.stored.range.value);
    const entry = entryOf(owner, address, key);
    this.#set(address, key, entry);
    return entry;
  }

  remove({ address, key }: Entry): void {
    this.#set(address, key, undefined);
  }

  /** Whether the pool, as it is stored, can take an entry for the address. */
  canRecord(ref: PoolRef, { value }: Address): boolean {
    const { metadata, range, blocked } = this.stored;
    return (
      !metadata.deletionTimestamp &&
      sameSubnet(range, ref.subnet) &&
      value >= range.value &&
      !blocked.has(value)
    );
  }

  /** Forces a write, which fails every other write that was decided from this version or an earlier one. */
  fence(): void {
    this.#fenced = true;
  }

  noteMigration(): void {
    this.#fenced = this.#migrated = true;
  }

  /** The changes as a JSON merge patch. */
  patchFor(ref: PoolRef): { metadata: object; spec: object } {
    const allocations = Object.fromEntries(
      [...this.#changes].map(([key, entry]) => [
        key,
        entry ? { id: entry.id, podref: entry.podref, ifname: entry.ifname ?? null } : null,
      ]),
    );
    const { resourceVersion, managedFields } = this.stored.metadata;
    // The fence goes with every write: a patch that changes nothing would keep the version.
    const annotations = {
      ...describePool(ref),
      [POOL_ANNOTATIONS.fence]: resourceVersion,
      ...(this.#migrated && { [POOL_ANNOTATIONS.migrated]: resourceVersion }),
    };
    // Tracking a manager for each entry more than doubles the cost of a write. This value turns tracking off.
    return { metadata: { annotations, managedFields: managedFields && [{}] }, spec: { allocations } };
  }

  /** The pool as it is once the patch is stored. */
  storedAs(metadata: Metadata): ParsedPool {
    return { ...this.stored, metadata, entries: this.entries, bytes: this.bytes };
  }

  #set(address: Address, key: string, entry: Entry | undefined): void {
    this.#entries ??= new Map(this.stored.entries);
    this.bytes += entryBytes(entry) - entryBytes(this.#entries.get(address.value));
    if (entry) this.#entries.set(address.value, entry);
    else this.#entries.delete(address.value);
    this.#changes.set(key, entry);
  }
}

/** A guess is never stored: a slice's pool under a wrong network name would hide its addresses from that network. */
export function describePool({ networkName, node, guessed, reservations }: PoolRef): Record<string, string> {
  if (guessed) return {};
  return {
    [POOL_ANNOTATIONS.networkName]: networkName,
    ...(node && { [POOL_ANNOTATIONS.node]: node }),
    ...(!reservations && { [POOL_ANNOTATIONS.unreserved]: 'true' }),
  };
}
