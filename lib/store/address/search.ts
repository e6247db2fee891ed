import type { Address } from '../../address/address.ts';
import { canHandOut } from '../../config/ranges.ts';
import type { Place } from '../allocation.ts';
import { type AddContext, SearchAgain } from '../common/add-context.ts';
import { deleteReservation, isTerminating, withdrawIfCancelled } from '../common/reservations.ts';
import { type RangeRequest, type SearchPass, takenError } from '../common/satisfy.ts';
import { isCooling, isSole, poolNameOf, type Reservation } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import { readSettled } from '../migration/settle.ts';
import type { Owner } from '../owner.ts';
import type { PoolRef } from '../pool.ts';
import type { KnownEntries } from './entries.ts';
import type { PoolMemory } from './memory.ts';
import { underOurName } from './records.ts';
import { type TryAddress, VacancySearch } from './vacancies.ts';
import { neighbourAt, provisionalContent, recordContent, type RecordWrite, writeRecord } from './write.ts';

/** `wished`: the pod wants this very address. */
type Attempt = Parameters<TryAddress>[1] & { readonly wished?: boolean };

/** The search for one new address in one range of the address layout. */
export class RecordSearch {
  readonly #context: AddContext;
  readonly #request: RangeRequest;
  readonly #pool: PoolRef;
  readonly #memory: PoolMemory;
  readonly #vacancies: VacancySearch;

  constructor(context: AddContext, request: RangeRequest, memory: PoolMemory, entries: KnownEntries) {
    this.#context = context;
    this.#request = request;
    this.#pool = request.source.pool;
    this.#memory = memory;
    this.#vacancies = new VacancySearch(context.client, memory, entries, request.source, request.spokenFor);
  }

  async run(pass: Exclude<SearchPass, 'held'>): Promise<Address | undefined> {
    const { exact, source, spokenFor } = this.#request;
    if (exact) return this.#takeExactly(exact);
    const { operation, preferred, details, hints } = this.#context.requester;
    // A repeated ADD whose record is lost gets what the sandbox already has, and a sticky pod what it last had here.
    const granted = operation.before.intact.findLast(
      ({ pool, address }) =>
        pool === this.#pool.name && canHandOut(source.range, address) && !spokenFor.has(address.value),
    );
    const earlier = details.sticky ? hints.find((each) => canHandOut(source.range, each)) : undefined;
    const wished = granted?.address ?? earlier ?? preferred;
    if (wished && canHandOut(source.range, wished) && this.#vacancies.mayBeFree(wished)) {
      if (!(await this.#take(wished, { reads: false, early: false, wished: true }))) return wished;
    }
    const attempt: TryAddress = async (address, how) => !(await this.#take(address, how));
    const free = await this.#vacancies.free(attempt);
    return free ?? (pass === 'cooling' ? this.#vacancies.cooling(attempt) : undefined);
  }

  async #takeExactly(address: Address): Promise<Address> {
    const { client, leads } = this.#context;
    const hasEntry = ({ taken }: KnownEntries) =>
      taken.has(address.value) && !taken.get(address.value)?.cooldown;
    const entries = (sinceMs?: number) => this.#memory.entries(client, this.#pool, sinceMs);
    const known = hasEntry(await entries()) ? await entries(client.api.clock.now()) : undefined;
    const entry = known?.taken.get(address.value);
    const obstacle =
      known && hasEntry(known)
        ? { owner: entry && readOwner(entry) }
        : await this.#take(address, { reads: false, early: true, wished: true });
    if (!obstacle) return address;
    if (obstacle.owner && leads.follow({ pool: this.#pool, address }, obstacle.owner))
      throw new SearchAgain();
    throw takenError(address, obstacle.owner);
  }

  /** Undefined once the address is recorded for the requester. Otherwise who has it, as far as that was read. */
  async #take(address: Address, how: Attempt): Promise<{ owner?: Owner } | undefined> {
    const { client, requester, made } = this.#context;
    const place = { pool: this.#pool, address };
    const neighbour = await neighbourAt(this.#context, place);
    if (neighbour) return { owner: neighbour };
    for (let { reads } = how; ; reads = true) {
      const found = reads ? await readSettled(client, this.#pool, address) : [];
      // Another node can copy the writer, but the node restriction keeps it from naming this one.
      const ours = found.find(
        (each) =>
          isSole(each) && each.writer === requester.operation.call && each.node === requester.details.node,
      );
      if (ours) return this.#keep(address, ours, false);
      const rival = found.find((each) => !this.#mayReplace(each, how));
      if (rival) {
        made.forget(place);
        if (!how.wished || rival.provisionalFor !== requester.owner.ref) return { owner: readOwner(rival) };
        await deleteReservation(client, rival);
        continue;
      }
      const over = underOurName(found, place);
      const written = await this.#write(place, over);
      if (written.kind === 'stored') return this.#keep(address, written.record, !written.unsure && !over);
      // The list that follows a plain conflict tells more than a read would.
      if (written.unsure || reads || how.wished) continue;
      made.forget(place);
      return {};
    }
  }

  async #write(place: Place, over: Reservation | undefined): Promise<RecordWrite> {
    const { client, requester, made, leads } = this.#context;
    if (requester.pauseMs > 0) await client.api.clock.sleep(requester.pauseMs);
    const { source } = this.#request;
    const content = leads.isLasting || source.terms?.quota !== undefined ? provisionalContent : recordContent;
    made.markNew(place);
    return writeRecord(this.#context, place, content(this.#context, source, place.address), over);
  }

  #mayReplace(reservation: Reservation, { early, wished }: Attempt): boolean {
    const { coolingUntilMs = Infinity } = reservation;
    if (!isCooling(reservation) || isTerminating(reservation)) return false;
    if (coolingUntilMs <= this.#context.client.api.clock.now()) return true;
    // As with IPPools, only a request for this very address cuts short another pool's cooldown.
    return early && (wished === true || poolNameOf(reservation) === this.#pool.name);
  }

  /** Only a record that was `created`, once, gets a receipt: a restore of etcd can repeat the version of a rewrite. */
  async #keep(address: Address, record: Reservation, created: boolean): Promise<undefined> {
    const { client, requester, made } = this.#context;
    this.#memory.blocks.take(address.value);
    made.stored({ pool: this.#pool, address }, record, created);
    await withdrawIfCancelled(client, requester, [record]);
    return undefined;
  }
}
