import { type Address, formatAddress } from '../address/address.ts';
import { formatCidr, sameSubnet } from '../address/cidr.ts';
import { firstFree, isResting, longestRested } from '../allocation/choose.ts';
import type { Source } from '../allocation/demand.ts';
import { CniError, Code } from '../cni/error.ts';
import { canHandOut } from '../config/ranges.ts';
import type { Metadata } from '../kube/resource.ts';
import { holdOf } from '../records/hold.ts';
import { describeOwner } from '../records/owner.ts';
import {
  type Entry,
  type Holder,
  POOL_LIMIT_BYTES,
  POOL_WARNING_BYTES,
  type PoolRef,
} from '../records/pool.ts';
import type { PoolDraft } from '../records/pool-draft.ts';
import type { Addition } from './addition.ts';
import { reserve } from './reserve.ts';
import type { Reserved } from './survey.ts';
import { mayTakeOver } from './takeover.ts';
import { relationOf } from './tenant.ts';

/** How far to go for an address: only one that the tenant has, a free one, or even one that is still resting. */
export type Reach = 'held' | 'free' | 'resting';

export interface Wish {
  readonly source: Source;
  readonly exact?: Address;
  /** Addresses that this call has given, or will give, for its other demands. */
  readonly spokenFor: ReadonlySet<bigint>;
  /** Whether an address that the tenant has, outside this range, fits a later demand better. */
  readonly fitsLater: (address: Address) => boolean;
}

type Decision =
  | { readonly kind: 'placed'; readonly entry: Entry; readonly warnings: readonly string[] }
  | { readonly kind: 'related'; readonly entry: Entry }
  /** The choice depends on what the node's journal says, which must be verified first. */
  | { readonly kind: 'unverified'; readonly pool: Metadata }
  | { readonly kind: 'refused'; readonly error: CniError }
  | { readonly kind: 'none' };

export const POOL_SIZE_REMEDY = 'set node_slice_size to give each node its own pool, or split the range';

/** The search for one address in one range: the pool entry, then the reservation, until both are the tenant's. */
export class Placement {
  readonly #addition: Addition;
  readonly #wish: Wish;
  readonly #pool: PoolRef;
  /** Related entries that were looked at, and whether the tenant may have them. */
  readonly #verdicts = new Map<string, boolean>();
  /** Addresses whose entry we got but whose reservation someone else has. */
  readonly #lost = new Set<bigint>();
  #reserved: Reserved = () => false;

  constructor(addition: Addition, wish: Wish) {
    this.#addition = addition;
    this.#wish = wish;
    this.#pool = wish.source.pool;
  }

  /** Undefined when the range has nothing within reach. */
  async run(reach: Reach): Promise<Address | undefined> {
    const { store, network, survey, ticket, local, warn } = this.#addition;
    // The agent's memory of the pool may be older than the grant, whose entry would then pass for a new one.
    if (ticket.before.intact.some(({ pool }) => pool === this.#pool.name))
      await store.changePool(this.#pool, () => undefined, { onlyReads: true });
    const options = { allocates: reach !== 'held', pauseMs: network.sleepForRaceMs };
    for (;;) {
      const decision = await store.changePool(this.#pool, (draft) => this.#decide(draft, reach), options);
      if (decision.kind === 'none') return undefined;
      if (decision.kind === 'refused') throw decision.error;
      if (decision.kind === 'unverified') {
        await local.verify(decision.pool);
        continue;
      }
      const { entry } = decision;
      if (decision.kind === 'related') {
        this.#verdicts.set(verdictKey(entry), await mayTakeOver(this.#addition, this.#pool, entry));
        continue;
      }
      decision.warnings.forEach(warn);
      const rival =
        this.#pool.reservations && (await reserve(this.#addition, this.#pool, entry, !!this.#wish.exact));
      if (!rival) return entry.address;
      this.#lost.add(entry.address.value);
      if (this.#wish.exact) throw takenError(entry.address, rival);
      // One collision is a race. A second suggests a run of addresses that an overlapping pool holds.
      if (this.#lost.size > 1)
        this.#reserved = await survey.reservedIn(store, this.#wish.source, this.#reserved);
    }
  }

  #decide(draft: PoolDraft | undefined, reach: Reach): Decision {
    const { ticket, tenant, made, local } = this.#addition;
    ticket.check();
    if (!draft && reach === 'held') return { kind: 'none' };
    assertUsable(draft, this.#pool);
    for (const value of this.#lost) {
      const entry = draft.entries.get(value);
      if (entry?.id === tenant.holder.id && this.#standing(entry) === 'own') draft.remove(entry);
    }
    const held = this.#held(draft);
    if (local.needsVerifying) return { kind: 'unverified', pool: draft.stored.metadata };
    if (held && this.#standing(held) === 'related') return { kind: 'related', entry: held };
    if (held) {
      if (held.id !== tenant.holder.id) made.disown(this.#pool, held.address);
      return this.#put(draft, held.address);
    }
    return reach === 'held' ? { kind: 'none' } : this.#allocate(draft, reach);
  }

  #allocate(draft: PoolDraft, reach: Reach): Decision {
    const { tenant, store, made, ticket, local } = this.#addition;
    const { exact, source, spokenFor } = this.#wish;
    const { blocked, range: written } = draft.stored;
    // An address below the one written in the pool's range would need a negative key, which the Go plugins erase.
    const unusable = (value: bigint): boolean => value < written.value || blocked.has(value);
    const avoided = (value: bigint) =>
      unusable(value) ||
      spokenFor.has(value) ||
      this.#lost.has(value) ||
      this.#reserved(value) ||
      local.holderOf(this.#pool, { family: this.#pool.subnet.family, value }) !== undefined;
    const occupancy = {
      entries: draft.entries,
      lowest: written.value,
      avoided,
      nowMs: store.api.clock.now(),
    };

    const occupant = exact && draft.entries.get(exact.value);
    if (exact && (unusable(exact.value) || (occupant && !isResting(occupant)))) {
      return { kind: 'refused', error: takenError(exact, occupant) };
    }
    // A repeated ADD whose records are lost gets what the sandbox already has.
    const granted = ticket.before.intact.findLast(
      ({ pool, address }) => pool === this.#pool.name && canHandOut(source.range, address),
    );
    let value = exact?.value ?? firstFree(source.range, occupancy, granted?.address ?? tenant.preferred);
    if (reach === 'resting') value ??= longestRested(source.range, occupancy);
    const neighbour = exact && local.holderOf(this.#pool, exact);
    if (local.needsVerifying) return { kind: 'unverified', pool: draft.stored.metadata };
    if (neighbour) return { kind: 'refused', error: takenError(exact, neighbour) };
    if (value === undefined) return { kind: 'none' };
    if (draft.bytes > POOL_LIMIT_BYTES && !draft.entries.has(value)) {
      const problem = `pool ${this.#pool.name} has ${draft.entries.size} entries and is at etcd's limit for one object`;
      return { kind: 'refused', error: new CniError(Code.tryLater, `${problem}: ${POOL_SIZE_REMEDY}`) };
    }
    const address = { family: this.#pool.subnet.family, value };
    made.add(this.#pool, address);
    return this.#put(draft, address);
  }

  /** Writes even an entry that is there already: a release that a dead caller left in flight must fail. */
  #put(draft: PoolDraft, address: Address): Decision {
    this.#addition.made.wrote = true;
    const entry = draft.put(address, this.#addition.tenant.holder);
    this.#verdicts.set(verdictKey(entry), true);
    const warnings = draft.stored.problems.slice(0, 3).map((problem) => `${problem}; it is left as it is`);
    if (draft.bytes > POOL_WARNING_BYTES) {
      warnings.push(`pool ${this.#pool.name} is nearing etcd's limit for one object: ${POOL_SIZE_REMEDY}`);
    }
    return { kind: 'placed', entry, warnings };
  }

  /** The entry that best serves this wish among those that are, or may be, the tenant's. */
  #held(draft: PoolDraft): Entry | undefined {
    const { exact, source, spokenFor, fitsLater } = this.#wish;
    const { attachment, sticky } = this.#addition.tenant;
    // Outside the range, another sandbox's address may be one that it requested in addition.
    const outlastsBounds = ({ id, address }: Entry): boolean =>
      (sticky || id === attachment.containerId) && !fitsLater(address);
    const serves = (entry: Entry): boolean =>
      exact
        ? entry.address.value === exact.value
        : !spokenFor.has(entry.address.value) &&
          (canHandOut(source.range, entry.address) || outlastsBounds(entry));
    const rank = (entry: Entry): number =>
      (entry.id === this.#addition.tenant.holder.id ? 0 : 2) +
      (canHandOut(source.range, entry.address) ? 0 : 1);
    const candidates: Entry[] = [];
    for (const entry of draft.entries.values()) {
      if (this.#standing(entry) !== 'other' && !this.#lost.has(entry.address.value) && serves(entry))
        candidates.push(entry);
    }
    const { local, tenant } = this.#addition;
    const isUnrivalled = ({ id, address }: Entry) =>
      id === tenant.holder.id || !local.holderOf(this.#pool, address);
    return candidates.filter(isUnrivalled).sort((a, b) => rank(a) - rank(b))[0];
  }

  #standing(entry: Entry): 'own' | 'related' | 'other' {
    const relation = relationOf(this.#addition.tenant, entry);
    const verdict = relation === 'related' ? this.#verdicts.get(verdictKey(entry)) : undefined;
    if (verdict === undefined) return relation;
    return verdict ? 'own' : 'other';
  }
}

const verdictKey = ({ key, id }: Entry): string => `${key} ${id}`;

function assertUsable(draft: PoolDraft | undefined, pool: PoolRef): asserts draft is PoolDraft {
  if (!draft || !sameSubnet(draft.stored.range, pool.subnet)) {
    const problem = `the spec.range of IPPool ${pool.name} is not ${formatCidr(pool.subnet)}`;
    throw new CniError(Code.invalidConfig, `${problem}: repair the pool, or use another network_name`);
  }
  if (draft.stored.metadata.deletionTimestamp) {
    throw new CniError(Code.tryLater, `IPPool ${pool.name} is being deleted: wait, or see to its finalizers`);
  }
}

function takenError(address: Address, holder: Holder | undefined): CniError {
  const owner = holder ? describeOwner(holder.podref, holder.ifname) : 'an entry that cannot be read';
  const kept = holder && holdOf(holder.id)?.kind === 'sticky' ? ', which keeps it while it is away' : '';
  return new CniError(
    Code.tryLater,
    `the requested address ${formatAddress(address)} belongs to ${owner}${kept}: request another, or free it`,
  );
}
