// A sticky pod or a claim has one set of addresses, although two nodes may make a first set for it at once, and no
// object lists what it has. So a new sole record is provisional until a look that began after its write has shown no
// rival. Of two such ADDs at least one sees the other, and deletes the other's provisional record or gives way.
import type { AddressRequest, Source } from '../../allocation/requests.ts';
import type { ListOptions } from '../../kube/api.ts';
import { ifReadable } from '../../kube/tables.ts';
import { isWithin } from '../address/records.ts';
import { type AddContext, SearchAgain } from '../common/add-context.ts';
import { deleteReservation, listAfterWrites, listReservations } from '../common/reservations.ts';
import { SELECTORS } from '../format/labels.ts';
import { isProvisional, isSole, poolNameOf, type Reservation } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import { mayHaveSoleRecords, type PoolRef } from '../pool.ts';

/** What one ADD knows of its requester's addresses on every node. */
export class LastingOwner {
  readonly #context: AddContext;
  readonly #sources: readonly Source[];
  readonly #pools: readonly PoolRef[];

  constructor(context: AddContext, requests: readonly AddressRequest[]) {
    this.#context = context;
    this.#sources = requests.flatMap(({ sources }) => sources).filter(({ pool }) => mayHaveSoleRecords(pool));
    this.#pools = [...new Map(this.#sources.map(({ pool }) => [pool.name, pool])).values()];
  }

  /** Collects leads, and tells whether any is new. A cached list may miss one, which `confirm` then finds. */
  async look({ cached }: { cached: boolean }): Promise<boolean> {
    if (this.#pools.length === 0) return false;
    const inEntries = await this.#followEntries();
    return this.#follow(await this.#list({ cached })) || inEntries;
  }

  /** Throws `SearchAgain` unless the call's provisional records may become final. */
  async confirm(): Promise<void> {
    const { client, requester, made } = this.#context;
    const written = made.reservations;
    if (written.length === 0 || this.#pools.length === 0) return;
    const provisional = written.filter(isSole).filter(isProvisional);
    const listed = await listAfterWrites((options) => this.#list(options), written, provisional);
    const others = listed.filter(({ writer }) => writer !== requester.operation.call);
    const rivals = others.filter((each) => isProvisional(each) && this.#isRival(each));
    const removed = await Promise.all(rivals.map((each) => deleteReservation(client, each)));
    // A migration moves an address between the list and the entries. So those are read on both sides of it.
    const news = [this.#follow(others), provisional.length > 0 && (await this.#followEntries())];
    if (news.includes(true) || removed.includes(false)) throw new SearchAgain();
  }

  /** The fork's role may not list, and cannot use the address layout either. */
  async #list(options: ListOptions): Promise<Reservation[]> {
    const { client, requester } = this.#context;
    const listing = listReservations(client, {
      ...options,
      labelSelector: SELECTORS.owner(requester.owner.ref),
    });
    return this.#pools.some(({ layout }) => layout) ? listing : ((await ifReadable(listing)) ?? []);
  }

  #poolOf(reservation: Reservation): PoolRef | undefined {
    return (
      this.#pools.find(({ name }) => name === poolNameOf(reservation)) ??
      this.#sources.find((source) => isSole(reservation) && isWithin(source, reservation))?.pool
    );
  }

  #isRival(provisional: Reservation): boolean {
    const { owner } = this.#context.requester;
    return (
      this.#poolOf(provisional) !== undefined &&
      (owner.kind === 'claim' || provisional.ifname === owner.ifName)
    );
  }

  #follow(listed: readonly Reservation[]): boolean {
    const news = listed.map((each) => {
      const [pool, { address }] = [this.#poolOf(each), each];
      return (
        pool &&
        address &&
        !isProvisional(each) &&
        this.#context.leads.follow(
          { pool, address },
          readOwner(each),
          isSole(each) ? each.object.metadata.uid : undefined,
        )
      );
    });
    return news.includes(true);
  }

  /** With the IPPool layout the search itself reads the entries. */
  async #followEntries(): Promise<boolean> {
    const { client, requester, leads } = this.#context;
    const inPool = async (pool: PoolRef): Promise<boolean[]> => {
      const entries = [...((await client.readPool(pool))?.entries.values() ?? [])];
      const named = entries.filter(({ podref }) => podref === requester.owner.ref);
      return named.map((entry) => leads.follow({ pool, address: entry.address }, readOwner(entry)));
    };
    return (await Promise.all(this.#pools.filter(({ layout }) => layout).map(inPool))).flat().includes(true);
  }
}
