// No object counts a namespace's addresses. An ADD writes provisional records, lists those of its pool and namespace,
// and keeps its own only if they fit behind all that are final or were written earlier. Of any ADDs that together
// would exceed a quota, the last sees all the others. And the first ones always fit, so a burst fills the quota.
import { compareValues } from '../../address/spans.ts';
import type { AddressRequest, AllocatedAddress, Source } from '../../allocation/requests.ts';
import type { ListOptions } from '../../kube/api.ts';
import { type Backend, listAfterWrites, listReservations, versionOf } from '../common/reservations.ts';
import type { RollbackSet } from '../common/rollback-set.ts';
import { SELECTORS } from '../format/labels.ts';
import { isProvisional, type Reservation } from '../format/reservation.ts';
import { namespaceOf } from '../owner-ref.ts';

/** Time for the server's cache to show a release of a moment ago, or for other ADDs to finish. */
const SECOND_LOOK_MS = 100;
/** How often an ADD tries while only provisional records fill the quota. */
const MOST_TRIES = 3;

const firstVersion = (records: readonly Reservation[]): bigint =>
  records.map(versionOf).sort(compareValues)[0] ?? 0n;

/** One ADD's dealings with the quotas of its AddressPools. */
export class Quotas {
  readonly #backend: Backend;
  readonly #namespace: string;
  readonly #requests: readonly AddressRequest[];
  /** By pool: whether its quota has no room for this call. */
  readonly #looks = new Map<string, Promise<boolean>>();
  readonly #spent = new Set<string>();
  #tries = 1;

  constructor(backend: Backend, ref: string, requests: readonly AddressRequest[]) {
    this.#backend = backend;
    this.#namespace = namespaceOf(ref);
    this.#requests = requests;
  }

  /** How many addresses the call could take from the source's pool, if that has a quota. */
  mostFrom({ terms }: Source): number | undefined {
    if (terms?.quota === undefined) return undefined;
    const isSame = (other: Source) => other.terms?.details.addressPool === terms.details.addressPool;
    return this.#requests.filter(({ sources }) => sources.some(isSame)).length;
  }

  /** A look before any write, so that a namespace at its quota costs none. */
  async isSpent({ terms }: Source): Promise<boolean> {
    if (terms?.quota === undefined) return false;
    const [{ addressPool }, quota] = [terms.details, terms.quota];
    const isFull = async () =>
      (await this.#list(addressPool, { cached: true })).filter((each) => !isProvisional(each)).length >=
      quota;
    const later = () => this.#backend.api.clock.sleep(SECOND_LOOK_MS).then(isFull);
    const look = async () => quota === 0 || ((this.#tries > 1 || (await isFull())) && later());
    if (!this.#looks.has(addressPool)) this.#looks.set(addressPool, look());
    if (await this.#looks.get(addressPool)) this.#spent.add(addressPool);
    return this.#spent.has(addressPool);
  }

  /** Whether the call's provisional records may become final. */
  async admit(given: readonly AllocatedAddress[], made: RollbackSet): Promise<boolean> {
    const quotas = new Map(
      given.flatMap(({ source: { terms } }) =>
        terms?.quota === undefined ? [] : [[terms.details.addressPool, terms.quota]],
      ),
    );
    const verdicts = [...quotas].map(async ([addressPool, quota]) => {
      const own = made.reservations.filter((each) => each.addressPool === addressPool && isProvisional(each));
      if (own.length === 0) return true;
      const listed = await listAfterWrites(
        (options) => this.#list(addressPool, options),
        made.reservations,
        own,
      );
      if (countAhead(listed, own) + own.length <= quota) return true;
      // Those ahead may give theirs back, or take fewer than they could. The next look tells.
      const mayClear = listed.filter((each) => !isProvisional(each)).length + own.length <= quota;
      if (mayClear && this.#tries++ < MOST_TRIES) this.#looks.delete(addressPool);
      else this.#spent.add(addressPool);
      return false;
    });
    return !(await Promise.all(verdicts)).includes(false);
  }

  /** The source, closed if its quota was found spent. */
  explain(source: Source): Source {
    const { terms } = source;
    if (!terms || !this.#spent.has(terms.details.addressPool)) return source;
    const closed = `has no room in the quota of namespace ${this.#namespace}, which is ${terms.quota ?? 0} (free addresses, or raise spec.quota)`;
    return { ...source, terms: { ...terms, closed } };
  }

  #list(addressPool: string, options: ListOptions): Promise<Reservation[]> {
    const labelSelector = `${SELECTORS.addressPool(addressPool)},${SELECTORS.namespace(this.#namespace)}`;
    return listReservations(this.#backend, { ...options, labelSelector });
  }
}

/** An ADD takes its place with its first record, and counts for all that it may be making. */
function countAhead(listed: readonly Reservation[], own: readonly Reservation[]): number {
  const ownNames = new Set(own.map(({ object }) => object.metadata.name));
  const others = listed.filter(({ object }) => !ownNames.has(object.metadata.name));
  let count = 0;
  for (const [writer, records] of Map.groupBy(others, (each) => each.writer)) {
    const provisional = records.filter(isProvisional);
    const hasFinal = provisional.length < records.length;
    if (!hasFinal && firstVersion(provisional) > firstVersion(own)) continue;
    const intended = writer === own[0]?.writer ? 0 : (provisional[0]?.provisionalCount ?? 0);
    count += Math.max(records.length, intended);
  }
  return count;
}
