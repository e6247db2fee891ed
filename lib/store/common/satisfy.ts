// The order in which one ADD tries its requests and their ranges.
import { type Address, type Family, formatAddress } from '../../address/address.ts';
import { exhaustion } from '../../allocation/exhaustion.ts';
import type { AddressRequest, AllocatedAddress, Source } from '../../allocation/requests.ts';
import { CniError, Code } from '../../cni/error.ts';
import { allSettled, inParallel } from '../../concurrency.ts';
import { canHandOut } from '../../config/ranges.ts';
import { describeOwner } from '../owner-ref.ts';
import type { Owner } from '../owner.ts';
import { POOLS_AT_ONCE } from '../pool.ts';
import type { Requester } from '../requester.ts';

export class Exhausted extends CniError {}

/** How far to go for an address: only one that the requester has, a free one, or even one that is still cooling. */
export type SearchPass = 'held' | 'free' | 'cooling';

/** One request, in one of its ranges. */
export interface RangeRequest {
  readonly source: Source;
  readonly exact?: Address;
  /** Addresses that this call has given, or will give, for its other requests. */
  readonly spokenFor: ReadonlySet<bigint>;
  /** Whether an address that the requester has, outside this range, fits a later request better. */
  readonly fitsLater: (address: Address) => boolean;
}

export interface Searcher {
  /** Whether a request is bound to fail, as far as that is cheap to tell. */
  looksHopeless(request: AddressRequest): Promise<boolean>;
  /** The source with what the searches have learnt of it, for a refusal. */
  explain(source: Source): Source;
  /** `run` records an address, or gives undefined when the range has none within that pass. */
  search(request: RangeRequest): { run(pass: SearchPass): Promise<Address | undefined> };
}

/**
 * The families go side by side. Within one, requests go in turn, because their ranges may overlap. One that looks
 * hopeless goes before all others, so that its refusal has nothing to undo.
 */
export async function satisfyAll(searcher: Searcher, requests: readonly AddressRequest[]) {
  const given = new Map<AddressRequest, AllocatedAddress>();
  const familyOf = ({ sources }: AddressRequest): Family => sources[0].range.subnet.family;
  const families = Map.groupBy(requests, familyOf);
  const inTurn = async (some: readonly AddressRequest[]): Promise<void> => {
    for (const request of some) {
      const others = families.get(familyOf(request))?.filter((each) => each !== request) ?? [];
      const spokenFor = new Set(
        others.flatMap((each) => (given.get(each)?.address ?? each.exact)?.value ?? []),
      );
      const later = others.filter((each) => !given.has(each));
      given.set(request, await satisfy(searcher, request, spokenFor, later));
    }
  };
  if (requests.length > 1) {
    const hopeless = await inParallel(requests, POOLS_AT_ONCE, (each) => searcher.looksHopeless(each));
    await inTurn(requests.filter((_, index) => hopeless[index]));
  }
  await allSettled([...families.values()].map((all) => inTurn(all.filter((each) => !given.has(each)))));
  return requests.flatMap((request) => given.get(request) ?? []);
}

async function satisfy(
  searcher: Searcher,
  request: AddressRequest,
  spokenFor: ReadonlySet<bigint>,
  later: readonly AddressRequest[],
): Promise<AllocatedAddress> {
  const { sources, exact } = request;
  const attempts = sources.map((source, index) => {
    const fitsLater = (address: Address): boolean =>
      [...sources.slice(index + 1), ...later.flatMap((each) => each.sources)].some(
        ({ pool, range }) => pool.name === source.pool.name && canHandOut(range, address),
      );
    return { source, search: searcher.search({ source, exact, spokenFor, fitsLater }) };
  });
  const passes: SearchPass[] = sources.length > 1 ? ['held', 'free', 'cooling'] : ['cooling'];
  for (const pass of passes) {
    for (const { source, search } of attempts) {
      const address = await search.run(pass);
      if (address) return { address: { ...address, prefix: source.range.subnet.prefix }, source };
    }
  }
  const [first, ...others] = sources;
  const explained = [searcher.explain(first), ...others.map((each) => searcher.explain(each))] as const;
  throw new Exhausted(Code.tryLater, exhaustion({ ...request, sources: explained }));
}

/** Whether an address that is the requester's answers this request. */
export function serves(request: RangeRequest, { owner, details }: Requester, has: Owner, address: Address) {
  if (request.exact) return address.value === request.exact.value;
  if (request.spokenFor.has(address.value)) return false;
  if (canHandOut(request.source.range, address)) return true;
  // Outside the range, another sandbox's address may be one that it requested in addition.
  const isOwn = has.kind === 'sandbox' && has.containerId === owner.containerId;
  return (details.sticky === true || isOwn) && !request.fitsLater(address);
}

export function takenError(address: Address, owner: Owner | undefined): CniError {
  const who = owner ? describeOwner(owner.ref, owner.ifName) : 'an entry that cannot be read';
  const kept = owner?.kind === 'stateful-pod' ? ', which keeps it while it is away' : '';
  return new CniError(
    Code.tryLater,
    `the requested address ${formatAddress(address)} belongs to ${who}${kept}: request another, or free it`,
  );
}
