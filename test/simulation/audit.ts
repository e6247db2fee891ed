import { formatAddress } from '../../lib/address/address.ts';
import { type Json, RESERVATIONS } from '../harness/client.ts';
import { type ApiServer, type Change, keyOf, type Request } from './api-server.ts';
import { NAMESPACE } from './cluster.ts';
import type { Excuse } from './excuses.ts';
import type { Ledger } from './ledger.ts';
import type { Fate } from './plan.ts';
import { hasFailedAdd, overlap, type Port } from './sandbox.ts';
import type { Scheduler } from './scheduler.ts';
import { changedHoldings, entriesOf, holdingsIn, idOf, isMarked, isSole, placeOf } from './stored.ts';
import type { Process } from './wire.ts';

const FOREIGN = { annotation: 'example.test/owner', key: 'not-an-offset' };

/** An entry, or a reservation with its `object`. */
interface StoredRecord {
  readonly what: string;
  readonly id: string;
  readonly ifname?: string;
  readonly object?: Json;
}

interface Birth {
  readonly at: number;
  readonly unanswered: boolean;
  late?: Excuse;
}

const rests = (reservation: Json): boolean => idOf(reservation).startsWith('hold:rest:');

const isRetainedId = (id = ''): boolean => id.startsWith('hold:retain:');

/** Without a journal, nothing stops the write of an ADD that failed, or that ran beside another call. */
const isUnordered = (port: Port) =>
  !port.pod.node.plan.journal &&
  (hasFailedAdd(port) || port.calls.some((one) => port.calls.some((other) => overlap(one, other))));

/** Watches the stored records for what must never be lost, and for what must not be left. */
export class Audit {
  readonly #scheduler: Scheduler;
  readonly #server: ApiServer;
  readonly #ledger: Ledger;
  readonly #forkRole: boolean;
  /** The container IDs of the records that the operator has made. */
  readonly #restored = new Set<string>();
  /** By process and reservation. */
  readonly #readAt = new Map<string, number>();
  /** When each reservation was created or woken from its rest, and why no release could have found it. */
  readonly #births = new Map<string, Birth>();
  /** The same, by the entry that a migration would make of a sole record. */
  readonly #soleBirths = new Map<string, Birth>();
  /** Of the request that the server is handling. */
  #sender: Process | undefined;
  #unanswered = false;
  #losing = false;
  /** When a rollback brought each record back, or a deletion left it without its entry. */
  readonly #stranded = new Map<string, number>();
  /** Those of them that a migration has taken out of their pool, where a DEL would have met them. */
  readonly #strandedAndMoved = new Set<string>();
  /** The container IDs of what was left after the DELs. */
  readonly #left = new Set<string>();

  constructor(scheduler: Scheduler, server: ApiServer, ledger: Ledger, forkRole = false) {
    this.#forkRole = forkRole;
    this.#scheduler = scheduler;
    this.#server = server;
    this.#ledger = ledger;
    // One pool is there from the start, with things in it that the product does not understand.
    server.put(
      { plural: 'ippools', namespace: NAMESPACE, name: '10.0.0.0-29' },
      {
        metadata: {
          annotations: { [FOREIGN.annotation]: 'someone', 'whereabouts.cni.cncf.io/network-name': '' },
        },
        spec: {
          range: '10.0.0.0/29',
          enable_l3: false,
          allocations: { [FOREIGN.key]: { id: 'x', podref: 'y/z' } },
        },
      },
    );
    server.watchers.add((change) => this.#observe(change));
  }

  /** With every DEL answered and every request landed, only holds remain. */
  checkAfterDels(): void {
    for (const { what, id, ifname, object } of this.#records()) {
      const port = this.#ledger.portOf(id, ifname);
      if (!port || (object && this.#isHeld(object))) continue;
      this.#scheduler.fail(
        'leak',
        `${what} of ${id} is left after its DEL`,
        this.#whyLeft(port, object, this.#soleBirths.get(`${what} ${id}`)) ??
          this.#whyStranded(port, `${what} ${id}`) ??
          this.#whyKept(object),
      );
      this.#left.add(id);
    }
  }

  /** With every pod, set and claim gone and the operator done, only retained addresses remain. */
  checkAfterSweeps(): void {
    for (const { what, id, ifname, object } of this.#records()) {
      if (isRetainedId(id) && (!object || this.#isHeld(object))) continue;
      // Only its DEL frees what a container has, so the check after the DELs has the last word.
      const owner = (object && rests(object) && this.#entryAt(object)) || { id, ifname };
      const port = this.#ledger.portOf(owner.id, owner.ifname);
      if (port && !port.attachment.pod && this.#left.has(owner.id)) continue;
      const message = `${what} of ${id} is left after the operator's sweeps`;
      this.#scheduler.fail(
        'leak',
        message,
        object &&
          (this.#whyRetained(object) ??
            (isRetainedId(id) && this.#stranded.has(`${what} ${id}`) ? 'left-after-loss' : undefined)),
      );
    }
  }

  /** Comes just before the server handles the request. */
  noteRequest(sender: Process, request: Request, { fault }: Fate): void {
    this.#sender = sender;
    this.#unanswered = fault === 'late' || !sender.alive;
    if (request.method === 'GET' && request.plural === RESERVATIONS)
      this.#readAt.set(`${sender.name} ${keyOf(request)}`, this.#ledger.tick());
  }

  /** Runs a change that is not the product's. */
  during(loss: () => void): void {
    const state = ({ what, id, object }: StoredRecord) =>
      `${what} ${id} ${object && this.#entryAt(object)?.id} ${object && this.#wasMigrated(object)}`;
    const before = new Set(this.#records().map(state));
    this.#losing = true;
    loss();
    this.#losing = false;
    for (const record of this.#records())
      if (!before.has(state(record))) this.#stranded.set(`${record.what} ${record.id}`, this.#ledger.tick());
  }

  isEmpty(): boolean {
    return this.#records().length === 0;
  }

  #records(): StoredRecord[] {
    const entries = this.#server.all('ippools').flatMap(entriesOf);
    return [
      ...entries.map((entry) => ({ ...entry, what: `entry ${formatAddress(entry.address)}` })),
      ...this.#server.all(RESERVATIONS).map((object) => ({
        what: `reservation ${object.metadata.name}`,
        id: idOf(object),
        ifname: object.spec.ifname,
        object,
      })),
    ];
  }

  #isHeld(reservation: Json): boolean {
    return this.#entryOf(reservation)?.id.startsWith('hold:') ?? false;
  }

  /** A reservation goes with its entry, which may be another sandbox's that a loss has brought back. */
  #whyKept(reservation: Json): Excuse | undefined {
    const entry = reservation && this.#entryOf(reservation);
    const port = entry && this.#ledger.portOf(entry.id, entry.ifname);
    return port && this.#whyStranded(port, `entry ${formatAddress(entry.address)} ${entry.id}`);
  }

  #whyLeft(port: Port, reservation: Json, asSole?: Birth): Excuse | undefined {
    const birth = reservation ? this.#birthOf(reservation) : asSole;
    if (birth?.late && (birth.unanswered || hasFailedAdd(port) || port.openRestores > 0)) return birth.late;
    if (this.#restored.has(port.attachment.containerId)) return 'restored-after-del';
    if (isUnordered(port)) return 'left-without-journal';
    // A takeover's entry that was left so keeps the reservation of the sandbox before.
    const heir = reservation && this.#entryOf(reservation)?.id;
    const inherited = this.#ledger.ports.some(
      (each) => each.attachment.containerId === heir && isUnordered(each),
    );
    return inherited ? 'inherited-without-journal' : undefined;
  }

  /** A first DEL that comes after the loss finds whatever the journal says was granted. */
  #whyStranded(port: Port, record: string): Excuse | undefined {
    const at = this.#stranded.get(record);
    if (at === undefined) return undefined;
    const early = port.calls.some(({ verb, began }) => verb === 'DEL' && began < at);
    return early ||
      this.#strandedAndMoved.has(record) ||
      port.collected ||
      !port.pod.node.plan.journal ||
      hasFailedAdd(port)
      ? 'left-after-loss'
      : undefined;
  }

  /** The operator never frees what a claim with `Retain` may have had. */
  #whyRetained(reservation: Json): Excuse | undefined {
    const id = idOf(reservation);
    // An ADD that died after writing a retained entry has left it the reservation that was resting there.
    if (rests(reservation))
      return isRetainedId(this.#entryAt(reservation)?.id) ? 'resting-under-retained' : undefined;
    return isRetainedId(id) ? this.#birthOf(reservation)?.late : undefined;
  }

  /** That stands in for the entry in leading a DEL to what a failed ADD has left. */
  #wasMigrated(reservation: Json): boolean {
    const pool = this.#server.find({
      plural: 'ippools',
      namespace: NAMESPACE,
      name: placeOf(reservation).split(' ')[0],
    });
    const stamp = pool?.metadata.annotations?.['whereabouts.cni.cncf.io/migrated'];
    return isSole(reservation) && pool !== undefined && (stamp !== undefined || isMarked(reservation));
  }

  #birthOf({ metadata }: Json) {
    return this.#births.get(keyOf({ plural: RESERVATIONS, ...metadata }));
  }

  #entryOf(reservation: Json) {
    const entry = this.#entryAt(reservation);
    return entry?.podref === reservation.spec.podref ? entry : undefined;
  }

  #entryAt(reservation: Json) {
    return holdingsIn(this.#server).get(placeOf(reservation));
  }

  #observe(change: Change): void {
    if (this.#losing) return;
    if (change.plural === RESERVATIONS) this.#observeReservation(change);
    for (const { place, old, now } of changedHoldings(this.#server, change.plural)) {
      if (now && now.id !== old?.id && this.#sender?.host === 'operator') this.#restored.add(now.id);
      if (old && now?.id !== old.id) this.#checkRest(place, old.id, now !== undefined);
      if (old && now?.podref !== old.podref) this.#noteRelease(place, old.podref);
    }
    if (change.plural === 'ippools' && change.before) this.#checkForeign(change);
  }

  #observeReservation(change: Change): void {
    const { before, after } = change;
    if (!after) return;
    if (before && (isMarked(before) || isMarked(after))) this.#noteMigration(after);
    if (before && rests(after)) this.#ledger.mustRest.delete(`${placeOf(before)} ${idOf(before)}`);
    if ((!before || rests(before)) && !rests(after)) {
      if (this.#sender?.host === 'operator') this.#restored.add(idOf(after));
      const late = (isSole(after) ? !before && this.#comesAfterDel(after) : !this.#entryOf(after))
        ? 'create-after-entry'
        : undefined;
      if (late && this.#ledger.lostAt > 0)
        this.#stranded.set(`reservation ${change.name} ${idOf(after)}`, this.#ledger.lostAt);
      this.#births.set(keyOf(change), { at: this.#ledger.tick(), late, unanswered: this.#unanswered });
      if (isSole(after))
        this.#soleBirths.set(
          `entry ${placeOf(after).split(' ')[1]} ${idOf(after)}`,
          this.#births.get(keyOf(change))!,
        );
    }
  }

  /** What a loss has stranded stays so in the other layout. */
  #noteMigration(reservation: Json): void {
    const records = [
      `reservation ${reservation.metadata.name}`,
      `entry ${placeOf(reservation).split(' ')[1]}`,
    ];
    const keys = records.map((what) => `${what} ${idOf(reservation)}`);
    const at = Math.max(...keys.map((key) => this.#stranded.get(key) ?? 0));
    for (const key of at > 0 ? keys : []) {
      this.#stranded.set(key, at);
      this.#strandedAndMoved.add(key);
    }
  }

  /** A sole record has no entry to come after, but the DEL or GC that would have removed that. */
  #comesAfterDel(record: Json): boolean {
    const port = this.#ledger.portOf(idOf(record), record.spec.ifname);
    return port !== undefined && (port.collected === true || port.calls.some(({ verb }) => verb === 'DEL'));
  }

  /** A create cannot be fenced, so it may land between a release's look for it and the removal of the entry. */
  #noteRelease(place: string, podref: string): void {
    for (const reservation of this.#server.all(RESERVATIONS)) {
      if (placeOf(reservation) !== place || reservation.spec.podref !== podref) continue;
      const birth = this.#birthOf(reservation);
      const key = keyOf({ plural: RESERVATIONS, ...reservation.metadata });
      const readAt = this.#readAt.get(`${this.#sender?.name} ${key}`) ?? Infinity;
      if (birth && readAt < birth.at) birth.late = 'create-during-release';
    }
  }

  #checkRest(place: string, id: string, succeeded: boolean): void {
    const port = this.#ledger.mustRest.get(`${place} ${id}`);
    this.#ledger.mustRest.delete(`${place} ${id}`);
    if (!port || succeeded) return;
    // The operator learns the delay from the reservation. The fork's role renews one by deleting it.
    const byOperator = this.#sender?.host === 'operator';
    const taken = this.#server
      .all(RESERVATIONS)
      .some((each) => placeOf(each).endsWith(place.slice(place.indexOf(' '))));
    let excuse: Excuse | undefined;
    if (this.#forkRole && (byOperator || taken)) excuse = 'no-rest-under-fork';
    if (byOperator && !port.network.reservations) excuse = 'no-rest-without-reservations';
    this.#scheduler.fail('unrested', `${place} of ${id} was freed without its rest`, excuse);
  }

  #checkForeign(change: Change): void {
    const { before, after } = change;
    const foreign = (pool: Json) =>
      JSON.stringify([
        pool?.metadata.annotations?.[FOREIGN.annotation],
        pool?.spec.enable_l3,
        pool?.spec.allocations[FOREIGN.key],
      ]);
    if (foreign(before) !== foreign(after))
      this.#scheduler.fail(
        'dropped',
        `pool ${change.name} had ${foreign(before)} and now has ${foreign(after)}`,
      );
  }
}
