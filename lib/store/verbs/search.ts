import type { Address } from '../../address/address.ts';
import { adoptRecord } from '../address/adopt.ts';
import type { KnownEntries } from '../address/entries.ts';
import { RecordSearch } from '../address/search.ts';
import { type AddContext, SearchAgain, type StoreContext } from '../common/add-context.ts';
import type { RangeRequest, SearchPass } from '../common/satisfy.ts';
import { isSole, type Reservation } from '../format/reservation.ts';
import { RangeSearch } from '../ippool/search.ts';
import { readSettled } from '../migration/settle.ts';
import { mayHaveSoleRecords, type PoolRef } from '../pool.ts';
import type { LastingOwner } from './lasting.ts';

/** Undefined when the pool's new addresses go to its IPPool. */
export async function entriesBesideRecords({ client, memory }: StoreContext, pool: PoolRef) {
  if (!pool.layout) return undefined;
  const entries = await memory.of(pool, client.api.clock.now()).entries(client, pool);
  return entries.unreserved && pool.defaultLayout ? undefined : entries;
}

/** One request in one range: an address that the requester has in either layout, or else a new one in the pool's. */
export class Search {
  readonly #context: AddContext;
  readonly #request: RangeRequest;
  readonly #lasting: LastingOwner | undefined;
  readonly #inEntries: RangeSearch;
  #inRecords: RecordSearch | undefined;
  #lookedForHeld = false;

  constructor(context: AddContext, request: RangeRequest, lasting?: LastingOwner) {
    this.#lasting = lasting;
    this.#context = context;
    this.#request = request;
    this.#inEntries = new RangeSearch(context, request);
  }

  async run(pass: SearchPass): Promise<Address | undefined> {
    const { client, memory, quotas } = this.#context;
    const { source } = this.#request;
    const { pool } = source;
    const entries = await entriesBesideRecords(this.#context, pool);
    const held = this.#lookedForHeld ? undefined : await this.#held(entries);
    this.#lookedForHeld = true;
    if (held) return held;
    if (!entries) return this.#runInEntries(pass);
    if (pass === 'held' || source.terms?.closed || (await quotas.isSpent(source))) return undefined;
    this.#inRecords ??= new RecordSearch(
      this.#context,
      this.#request,
      memory.of(pool, client.api.clock.now()),
      entries,
    );
    return this.#inRecords.run(pass);
  }

  /** An entry cannot be provisional, and a killed ADD would leave it as a second sticky address. So no cache is trusted. */
  async #runInEntries(pass: SearchPass): Promise<Address | undefined> {
    const { sticky } = this.#context.requester.details;
    if (pass !== 'held' && sticky && mayHaveSoleRecords(this.#request.source.pool)) {
      const held = await this.#inEntries.run('held');
      if (held) return held;
      if (await this.#lasting?.look({ cached: false })) throw new SearchAgain();
    }
    return this.#inEntries.run(pass);
  }

  /** Where both layouts have something for the requester, the sole record is what an ADD has answered with. */
  async #held(entries: KnownEntries | undefined): Promise<Address | undefined> {
    const { client, requester, leads } = this.#context;
    const { operation, owner } = requester;
    const { spokenFor, source } = this.#request;
    const { pool } = source;
    const addresses = leads.in(pool);
    if (addresses.length === 0 && !entries?.refs.has(owner.ref)) return undefined;
    const { grants, attempts } = operation.before;
    const hadRecords = attempts.length > 0 || grants.some(({ receipt }) => receipt);
    const likely =
      entries || hadRecords || leads.wereSeenIn(pool) ? undefined : await this.#inEntries.run('own');
    if (likely) return likely;
    // A migration may move an address either way, so the entries count only between two equal reads of the records.
    for (let before: string | undefined; ;) {
      const found = (
        await Promise.all(addresses.map((address) => readSettled(client, pool, address)))
      ).flat();
      const versions = found.map(({ object }) => object.metadata.resourceVersion).join();
      if (versions === before) return undefined;
      before = versions;
      // An entry that this very sandbox was given comes before its predecessor's record.
      const isGranted = (each: Reservation) =>
        each.id === owner.containerId && grants.some(({ address }) => address.value === each.address?.value);
      const hasEntry = found.some(
        (each) => !isSole(each) && isGranted(each) && !spokenFor.has(each.address?.value ?? -1n),
      );
      const adopted = await adoptRecord(
        this.#context,
        this.#request,
        hasEntry ? found.filter(isGranted) : found,
      );
      if (adopted) return adopted;
      if (entries && !operation.isAlone()) operation.beginMove();
      const inEntries = await this.#inEntries.run('held');
      if (inEntries) return inEntries;
    }
  }
}
