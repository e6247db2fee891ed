import type { Address } from '../../address/address.ts';
import { contains } from '../../address/cidr.ts';
import type { Place } from '../allocation.ts';
import type { Owner } from '../owner.ts';
import type { PoolRef } from '../pool.ts';
import type { Requester } from '../requester.ts';

/** The addresses that may be the requester's already. No object lists sole records, so an ADD collects these. */
export class Leads {
  /** The requester's addresses may have been given on another node, or are in no journal. */
  readonly isLasting: boolean;
  readonly #requester: Requester;
  /** By the pool's name. */
  readonly #found = new Map<string, Map<bigint, Address>>();
  readonly #uids = new Set<string>();

  constructor(requester: Requester) {
    const { owner, details, unseen, operation } = requester;
    this.#requester = requester;
    this.isLasting = owner.kind === 'claim' || details.sticky === true || unseen || !operation.kept;
  }

  /** Notes an address if its owner may be the requester. True if that is news, as is another record at a known one. */
  follow({ pool, address }: Place, owner: Owner, uid?: string): boolean {
    const known = this.#found.get(pool.name) ?? new Map<bigint, Address>();
    const isKnown = known.has(address.value) && (uid === undefined || this.#uids.has(uid));
    if (isKnown || this.#requester.relationTo(owner) === 'other') return false;
    if (uid !== undefined) this.#uids.add(uid);
    this.#found.set(pool.name, known.set(address.value, address));
    return true;
  }

  /** Whether a read has shown any, as opposed to the node's journal. */
  wereSeenIn(pool: PoolRef): boolean {
    return this.#found.has(pool.name);
  }

  in(pool: PoolRef): Address[] {
    const { operation, hints } = this.#requester;
    const { grants, attempts } = operation.before;
    const earlier = [...grants, ...attempts].flatMap((each) => (each.pool === pool.name ? each.address : []));
    const journalled = [...earlier, ...hints.filter((each) => contains(pool.subnet, each))];
    const all = [...journalled, ...(this.#found.get(pool.name)?.values() ?? [])];
    return [...new Map(all.map((each) => [each.value, each])).values()];
  }
}
