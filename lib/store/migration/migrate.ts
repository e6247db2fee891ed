import type { Address } from '../../address/address.ts';
import { inParallel } from '../../concurrency.ts';
import {
  createReservation,
  deleteReservation,
  isTerminating,
  placeFacts,
  rewriteReservation,
} from '../common/reservations.ts';
import type { Entry } from '../format/ippool.ts';
import { isSole, type SoleRecord } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import type { IPPoolClient } from '../ippool/client.ts';
import { PoolDraft } from '../ippool/draft.ts';
import { sameOwner } from '../owner.ts';
import { type AddressState, type Migration, type MigrationOutcome, SLOW_RELEASE_MS } from '../store.ts';
import { restore } from '../verbs/restore.ts';
import { clearMark, readSettled, restamped } from './settle.ts';
import { type Step, stepFor } from './step.ts';

const LARGEST_BATCH = 128;
const REQUESTS_AT_ONCE = 16;
/** Most of what stands in an address's way is a call that is half done. */
const TRIES_WHILE_BLOCKED = 3;
const MOST_TRIES = 40;

interface Item {
  readonly address: Address;
  tries: number;
  blocked: number;
  /** The entry that was seen without a reservation, and when first. */
  bare?: { readonly id: string; readonly sinceMs: number };
}

/** Moves addresses in batches, each with one write to the pool. `settle.ts` says why that is safe. */
export class PoolMigration {
  readonly #client: IPPoolClient;
  readonly #request: Migration;
  readonly #left: MigrationOutcome['left'][number][] = [];
  #moved = 0;
  #size = LARGEST_BATCH;

  constructor(client: IPPoolClient, request: Migration) {
    this.#client = client;
    this.#request = request;
  }

  async run(): Promise<MigrationOutcome> {
    let open = this.#request.addresses.map((address): Item => ({ address, tries: 0, blocked: 0 }));
    while (open.length > 0) {
      const again: Item[] = [];
      for (let next = 0; next < open.length;) {
        const batch = open.slice(next, (next += this.#size));
        again.push(...(await this.#batch(batch)));
        this.#request.onProgress?.(this.#moved);
      }
      if (again.some(({ blocked, bare }) => blocked > 0 || bare))
        await this.#client.api.clock.sleep(SLOW_RELEASE_MS);
      open = again;
    }
    return { moved: this.#moved, left: this.#left };
  }

  /** Returns the items that need another try. */
  async #batch(items: readonly Item[]): Promise<Item[]> {
    const [client, { pool, to }] = [this.#client, this.#request];
    const { interruptions } = client.api;
    const found = await inParallel(items, REQUESTS_AT_ONCE, ({ address }) =>
      readSettled(client, pool, address),
    );
    const stored = await client.changePool(pool, (draft) => draft?.stored, {
      onlyReads: true,
      allocates: to === 'ippool',
    });
    const draft = stored && new PoolDraft(stored);
    const plan = items.map((item, index) => {
      const step = stepFor(to, pool, item.address, found[index] ?? [], draft);
      // So that the next step sees how large the pool becomes.
      if (step.kind === 'move' && to === 'ippool') draft?.put(item.address, step.content);
      return { item, step };
    });
    const marks = await inParallel(plan, REQUESTS_AT_ONCE, ({ step }) => this.#mark(step));
    const dropped = plan.flatMap(({ item, step }) => (step.kind === 'drop-entry' ? item.address : []));
    // After a broken request etcd may have been restored: without the marks, but with the pool at that same version.
    const isUnchanged = ({ stored: now }: PoolDraft): boolean =>
      now.metadata.resourceVersion === stored?.metadata.resourceVersion &&
      client.api.interruptions === interruptions;
    const moved = await this.#commit(isUnchanged, marks.flat(), dropped);
    this.#moved += moved.size;

    const open = plan.filter(({ item, step }) => step.kind !== 'done' && !moved.has(item.address.value));
    await inParallel(open, LARGEST_BATCH, ({ item, step }) => this.#prepare(item, step));
    return open.flatMap(({ item, step }) => (this.#givesUp(item, step) ? [] : item));
  }

  async #mark(step: Step): Promise<SoleRecord[]> {
    if (step.kind !== 'move' || isTerminating(step.reservation)) return [];
    const { reservation, content } = step;
    const stamp = restamped(reservation, this.#client.api.clock.now());
    const marked = await rewriteReservation(this.#client, reservation, {
      ...content,
      ...stamp,
      migrating: true,
    });
    return marked && isSole(marked) ? [marked] : [];
  }

  /** Writes the pool if it is unchanged, clears the marks, and returns the addresses that have moved. */
  async #commit(
    isUnchanged: (draft: PoolDraft) => boolean,
    marked: readonly SoleRecord[],
    dropped: readonly Address[],
  ) {
    const [client, { pool, to }] = [this.#client, this.#request];
    const addresses = [...marked.map(({ address }) => address), ...dropped];
    if (addresses.length === 0) return new Set<bigint>();
    const entries = await client.changePool(pool, (draft) => {
      draft?.noteMigration();
      if (draft && isUnchanged(draft)) {
        if (to === 'ippool') for (const record of marked) draft.put(record.address, record);
        else
          for (const entry of addresses.flatMap(({ value }) => draft.entries.get(value) ?? []))
            draft.remove(entry);
      }
      return new Map(addresses.map(({ value }) => [value, draft?.entries.get(value)]));
    });
    const cleared = await inParallel(marked, REQUESTS_AT_ONCE, (record) =>
      clearMark(client, record, entries.get(record.address.value)),
    );
    const moved = [
      ...cleared.flatMap((each) =>
        each?.address && isSole(each) === (to === 'address') ? each.address : [],
      ),
      ...dropped,
    ].filter(({ value }) => to === 'ippool' || !entries.get(value));
    // In a busy pool, only a short batch gets its write in.
    this.#size = moved.length > 0 ? Math.min(this.#size * 2, LARGEST_BATCH) : Math.ceil(this.#size / 2);
    return new Set(moved.map(({ value }) => value));
  }

  async #prepare(item: Item, step: Step): Promise<void> {
    const [client, { pool }, { address }] = [this.#client, this.#request, item];
    if (step.kind === 'delete') await deleteReservation(client, step.reservation);
    if (step.kind === 'copy')
      await createReservation(client, pool, address, {
        ...step.reservation,
        ...placeFacts(client, pool, address),
      });
    const { bare } = item;
    item.bare = undefined;
    if (step.kind !== 'reserve') return;
    // Half-way through an ADD or a release, an entry has no reservation either.
    const [nowMs, { id }] = [client.api.clock.now(), step.entry];
    const sinceMs = bare?.id === id ? bare.sinceMs : nowMs;
    if (nowMs - sinceMs < SLOW_RELEASE_MS) item.bare = { id, sinceMs };
    else await this.#reserve(step.entry);
  }

  async #reserve(entry: Entry): Promise<void> {
    const [client, { pool }, { address }, owner] = [this.#client, this.#request, entry, readOwner(entry)];
    const confirm = ({ allocation }: AddressState) =>
      Promise.resolve(
        allocation?.layout === 'ippool' && sameOwner(allocation.owner, owner)
          ? undefined
          : ({ kind: 'ended' } as const),
      );
    await restore(client, { pool: { ...pool, layout: undefined }, address, owner, details: {}, confirm });
    // A release may have been under way all the same. After this long it has removed the entry, or will look again.
    await client.api.clock.sleep(SLOW_RELEASE_MS);
    const found = await readSettled(client, pool, address);
    if ((await client.readEntry(pool, address)).entry) return;
    const made = found.filter((each) => !isSole(each) && each.pool === pool.name && each.id === entry.id);
    await Promise.all(made.map((each) => deleteReservation(client, each)));
  }

  #givesUp(item: Item, step: Step): boolean {
    const isBlocked = step.kind === 'blocked' && ++item.blocked >= TRIES_WHILE_BLOCKED;
    if (!isBlocked && ++item.tries < MOST_TRIES) return false;
    const reason = step.kind === 'blocked' ? step.reason : 'its records keep changing, or are being deleted';
    this.#left.push({ address: item.address, reason });
    return true;
  }
}
