import type { Address } from '../../address/address.ts';
import { formatCidr, sameSubnet } from '../../address/cidr.ts';
import { firstFree, longestCooled } from '../../allocation/choose.ts';
import { CniError, Code } from '../../cni/error.ts';
import { canHandOut } from '../../config/ranges.ts';
import type { Metadata } from '../../kube/resource.ts';
import { soleIn } from '../address/records.ts';
import { type AddContext, SearchAgain } from '../common/add-context.ts';
import { readReservations } from '../common/reservations.ts';
import { type RangeRequest, type SearchPass, serves, takenError } from '../common/satisfy.ts';
import type { Entry } from '../format/ippool.ts';
import { isCooling, type Reservation } from '../format/reservation.ts';
import { isHold, readOwner, type StoredOwner, storeOwner } from '../format/stored-owner.ts';
import { POOL_LIMIT_BYTES, POOL_SIZE_REMEDY, POOL_WARNING_BYTES, type PoolRef } from '../pool.ts';
import type { Candidate, Relation } from '../requester.ts';
import type { PoolDraft } from './draft.ts';
import type { Reserved } from './overlap-scanner.ts';
import { allocationOf, recordsOf } from './records.ts';
import { reserve } from './reserve.ts';

/** `own`: only an entry of this very sandbox, and not its predecessor's. */
type Pass = SearchPass | 'own';

const takesNew = (pass: Pass): boolean => pass === 'free' || pass === 'cooling';

type Decision =
  | { readonly kind: 'placed'; readonly entry: Entry; readonly warnings: readonly string[] }
  | { readonly kind: 'related'; readonly entry: Entry }
  /** The choice depends on what the node's journal says, which must be verified first. */
  | { readonly kind: 'unverified'; readonly pool: Metadata }
  | { readonly kind: 'refused'; readonly error: CniError }
  | { readonly kind: 'none' };

/** The search for one address in one range: the pool entry, then the reservation, until both are the requester's. */
export class RangeSearch {
  readonly #context: AddContext;
  readonly #request: RangeRequest;
  readonly #pool: PoolRef;
  readonly #own: StoredOwner;
  /** Related entries that were looked at, and whether the requester may have them. */
  readonly #takeovers = new Map<string, boolean>();
  /** Addresses whose entry we got but whose reservation someone else has. */
  readonly #lost = new Set<bigint>();
  /** As it was when the last entry was placed. */
  #lastMigration: string | undefined;
  #reserved: Reserved = () => false;

  constructor(context: AddContext, request: RangeRequest) {
    this.#context = context;
    this.#request = request;
    this.#pool = request.source.pool;
    this.#own = storeOwner(context.requester.owner);
  }

  async run(pass: Pass): Promise<Address | undefined> {
    const { client, scanner, requester } = this.#context;
    const { exact, source } = this.#request;
    // The agent's memory of the pool may be older than the grant, whose entry would then pass for a new one.
    if (this.#granted().length > 0) await client.changePool(this.#pool, () => undefined, { onlyReads: true });
    const options = { allocates: takesNew(pass), pauseMs: requester.pauseMs };
    for (;;) {
      const decision = await client.changePool(this.#pool, (draft) => this.#decide(draft, pass), options);
      if (decision.kind === 'none') return undefined;
      if (decision.kind === 'refused') throw decision.error;
      if (decision.kind === 'unverified') {
        await requester.neighbours.verify(decision.pool);
        continue;
      }
      const { entry } = decision;
      if (decision.kind === 'related') {
        this.#takeovers.set(takeoverKey(entry), await requester.mayTakeOver(this.#candidate(entry)));
        continue;
      }
      for (const warning of decision.warnings) requester.warn(warning);
      const rival = await this.#reserve(entry);
      if (!rival) return entry.address;
      this.#lost.add(entry.address.value);
      // A migration has moved what this call wrote, where only the journal leads a DEL.
      if (rival.home && rival.id === entry.id)
        requester.operation.attempt({ pool: this.#pool.name, address: entry.address });
      if (
        soleIn(this.#pool, [rival]) &&
        this.#context.leads.follow({ ...entry, pool: this.#pool }, readOwner(rival))
      ) {
        await client.changePool(this.#pool, (draft) => {
          requester.operation.check();
          if (draft) this.#dropLost(draft);
        });
        throw new SearchAgain();
      }
      if (exact) throw takenError(entry.address, readOwner(rival));
      // One collision is a race. A second suggests a run of addresses that an overlapping pool holds.
      if (this.#lost.size > 1) this.#reserved = await scanner.reservedIn(client, source, this.#reserved);
    }
  }

  /** Returns another owner's reservation if there is one. */
  async #reserve(entry: Entry): Promise<Reservation | undefined> {
    const { reservations, defaultLayout, networkName } = this.#pool;
    if (reservations) return reserve(this.#context, this.#pool, entry, !!this.#request.exact);
    if (defaultLayout !== 'address') return undefined;
    // Another network may have stored this pool's addresses without entries, before it knew of this one.
    const record = soleIn(
      this.#pool,
      await readReservations(this.#context.client, networkName, entry.address),
    );
    if (!record || isCooling(record)) return undefined;
    this.#context.requester.operation.beginMove();
    return record;
  }

  #dropLost(draft: PoolDraft): void {
    // A migration may have made one of them the requester's true entry. They are found again, and tried again.
    if (draft.lastMigration !== this.#lastMigration) this.#lost.clear();
    for (const value of this.#lost) {
      const entry = draft.entries.get(value);
      if (entry?.id === this.#own.id && this.#standing(entry) === 'own') draft.remove(entry);
    }
  }

  #decide(draft: PoolDraft | undefined, pass: Pass): Decision {
    const { requester, made } = this.#context;
    requester.operation.check();
    if (!draft && !takesNew(pass)) return { kind: 'none' };
    assertUsable(draft, this.#pool);
    this.#dropLost(draft);
    const best = this.#held(draft);
    const held = pass === 'own' && best?.id !== this.#own.id ? undefined : best;
    if (requester.neighbours.needsVerifying) return { kind: 'unverified', pool: draft.stored.metadata };
    if (!held) return takesNew(pass) ? this.#allocate(draft, pass) : { kind: 'none' };
    if (this.#standing(held) === 'related') return { kind: 'related', entry: held };
    if (held.id !== this.#own.id) made.markInherited({ pool: this.#pool, address: held.address });
    return this.#put(draft, held.address);
  }

  #allocate(draft: PoolDraft, pass: Pass): Decision {
    const { client, requester, made } = this.#context;
    const { neighbours, preferred } = requester;
    const { exact, source, spokenFor } = this.#request;
    const { blocked, range: written } = draft.stored;
    const { family } = this.#pool.subnet;
    // An address below the one written in the pool's range would need a negative key, which the Go plugins erase.
    const unusable = (value: bigint): boolean => value < written.value || blocked.has(value);
    const avoided = (value: bigint) =>
      unusable(value) ||
      spokenFor.has(value) ||
      this.#lost.has(value) ||
      this.#reserved(value) ||
      neighbours.ownerAt(this.#pool, { family, value }) !== undefined;
    const occupancy = {
      entries: draft.entries,
      lowest: written.value,
      avoided,
      nowMs: client.api.clock.now(),
    };

    const occupant = exact && draft.entries.get(exact.value);
    if (exact && (unusable(exact.value) || (occupant && !occupant.cooldown)))
      return { kind: 'refused', error: takenError(exact, occupant && readOwner(occupant)) };
    // A repeated ADD whose records are lost gets what the sandbox already has.
    const granted = this.#granted().findLast(
      (each) => canHandOut(source.range, each) && !spokenFor.has(each.value),
    );
    let value = exact?.value ?? firstFree(source.range, occupancy, granted ?? preferred);
    if (pass === 'cooling') value ??= longestCooled(source.range, occupancy);
    const neighbour = exact && neighbours.ownerAt(this.#pool, exact);
    if (neighbours.needsVerifying) return { kind: 'unverified', pool: draft.stored.metadata };
    if (neighbour) return { kind: 'refused', error: takenError(exact, neighbour) };
    if (value === undefined) return { kind: 'none' };
    if (draft.bytes > POOL_LIMIT_BYTES && !draft.entries.has(value)) {
      const problem = `pool ${this.#pool.name} has ${draft.entries.size} entries and is at etcd's limit for one object`;
      return { kind: 'refused', error: new CniError(Code.tryLater, `${problem}: ${POOL_SIZE_REMEDY}`) };
    }
    made.markNew({ pool: this.#pool, address: { family, value } });
    return this.#put(draft, { family, value });
  }

  /** Writes even an entry that is there already: a release that a dead caller left in flight must fail. */
  #put(draft: PoolDraft, address: Address): Decision {
    if (this.#pool.layout) this.#context.requester.operation.attempt({ pool: this.#pool.name, address });
    this.#context.made.wrote = true;
    this.#lastMigration = draft.lastMigration;
    const entry = draft.put(address, this.#own);
    this.#takeovers.set(takeoverKey(entry), true);
    const warnings = draft.stored.problems.slice(0, 3).map((problem) => `${problem}; it is left as it is`);
    if (draft.bytes > POOL_WARNING_BYTES) {
      warnings.push(`pool ${this.#pool.name} is nearing etcd's limit for one object: ${POOL_SIZE_REMEDY}`);
    }
    return { kind: 'placed', entry, warnings };
  }

  /** The entry that best serves this request among those that are, or may be, the requester's. */
  #held(draft: PoolDraft): Entry | undefined {
    const { requester } = this.#context;
    const isOwn = ({ id }: Entry): boolean => id === this.#own.id;
    const rank = (entry: Entry): number =>
      (isOwn(entry) ? 0 : 2) + (canHandOut(this.#request.source.range, entry.address) ? 0 : 1);
    const candidates: Entry[] = [];
    for (const entry of draft.entries.values()) {
      if (this.#standing(entry) !== 'other' && !this.#lost.has(entry.address.value)) candidates.push(entry);
    }
    return candidates
      .filter((entry) => serves(this.#request, requester, readOwner(entry), entry.address))
      .filter((entry) => isOwn(entry) || !requester.neighbours.ownerAt(this.#pool, entry.address))
      .sort((a, b) => rank(a) - rank(b))[0];
  }

  #standing(entry: Entry): Relation {
    const { id, podref, cooldown } = entry;
    if (id !== this.#own.id && podref !== this.#own.podref && (cooldown ?? !isHold(id))) return 'other';
    const relation = this.#context.requester.relationTo(readOwner(entry));
    const allowed = relation === 'related' ? this.#takeovers.get(takeoverKey(entry)) : undefined;
    if (allowed === undefined) return relation;
    return allowed ? 'own' : 'other';
  }

  #candidate(entry: Entry): Candidate {
    const { client } = this.#context;
    const details = async () => {
      const found = await readReservations(client, this.#pool.networkName, entry.address);
      return allocationOf(client.namespace, this.#pool, recordsOf(this.#pool.name, entry, found)).details;
    };
    return { address: entry.address, owner: readOwner(entry), details };
  }

  #granted(): Address[] {
    const { intact } = this.#context.requester.operation.before;
    return intact.flatMap(({ pool, address }) => (pool === this.#pool.name ? address : []));
  }
}

const takeoverKey = ({ key, id }: Entry): string => `${key} ${id}`;

function assertUsable(draft: PoolDraft | undefined, pool: PoolRef): asserts draft is PoolDraft {
  if (!draft || !sameSubnet(draft.stored.range, pool.subnet)) {
    const problem = `the spec.range of IPPool ${pool.name} is not ${formatCidr(pool.subnet)}`;
    throw new CniError(Code.invalidConfig, `${problem}: repair the pool, or use another network_name`);
  }
  if (draft.stored.metadata.deletionTimestamp) {
    throw new CniError(Code.tryLater, `IPPool ${pool.name} is being deleted: wait, or see to its finalizers`);
  }
}
