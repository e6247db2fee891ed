import { formatAddress } from '../../lib/address/address.ts';
import { type Json, RESERVATIONS } from '../harness/client.ts';
import { type ApiServer, type Change, keyOf, type Request } from './api-server.ts';
import { entriesOf, NAMESPACE } from './cluster.ts';
import type { Ledger } from './ledger.ts';
import type { Port } from './sandbox.ts';
import type { Scheduler } from './scheduler.ts';

const FOREIGN = { annotation: 'example.test/owner', key: 'not-an-offset' };

const placeOf = ({ metadata }: Json): string[] =>
  ['pool', 'address'].map((key) => metadata.annotations[`whereabouts.cni.cncf.io/${key}`]);

const rests = ({ spec }: Json): boolean => spec.containerid.startsWith('hold:rest:');

/** Watches the stored records for what must never be lost, and for what must not be left. */
export class Audit {
  readonly #scheduler: Scheduler;
  readonly #server: ApiServer;
  readonly #ledger: Ledger;
  readonly #restored = new Set<string>();
  /** The reservations that were absent when the operator last read them. */
  readonly #missed = new Map<string, Request>();
  /** Infinity for a reservation that its maker or its entry's remover could not know of, or that had no entry. */
  readonly #createdAt = new Map<string, number>();

  constructor(scheduler: Scheduler, server: ApiServer, ledger: Ledger) {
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

  /** With every DEL answered and every request landed, only holds remain, and what is left to the operator. */
  checkAfterDels(): void {
    for (const { what, id, ifname, object } of this.#records()) {
      const port = this.#ledger.ports.find(
        ({ attachment }) => attachment.containerId === id && attachment.ifName === ifname,
      );
      if (!port || !port.pod.node.plan.notes || this.#restored.has(id)) continue;
      if (object && (this.#isHeld(object) || this.#isInherited(object) || this.#cameLate(object, port)))
        continue;
      this.#scheduler.fail('leak', `${what} of ${id} is left after its DEL`);
    }
  }

  /** With every pod, set and claim gone and the operator done, only retained addresses remain. */
  checkAfterSweeps(): void {
    for (const { what, id, object } of this.#records()) {
      if (id.startsWith('hold:retain:') && (!object || this.#isHeld(object) || this.#isOrphaned(object)))
        continue;
      // An ADD that died after writing a retained entry has left it the reservation that was resting there.
      if (object && rests(object) && this.#entryAt(object)?.id.startsWith('hold:retain:')) continue;
      this.#scheduler.fail('leak', `${what} of ${id} is left after the operator's sweeps`);
    }
  }

  /** The operator restores what a running pod still reports, even after a DEL. Such a record lasts as long as the pod. */
  noteOperatorRequest({ body }: Request): void {
    for (const entry of Object.values<Json>(body?.spec?.allocations ?? {})) this.#restored.add(entry?.id);
  }

  /** An ADD that outlives its pod may create the reservation while the operator is freeing the entry. */
  noteOperatorReply(request: Request, status: number): void {
    if (request.plural === RESERVATIONS && request.method === 'GET') {
      if (status === 404) this.#missed.set(keyOf(request), request);
      else this.#missed.delete(keyOf(request));
    }
    if (request.plural !== 'ippools' || request.method !== 'PATCH' || status !== 200) return;
    for (const [key, target] of this.#missed) {
      const reservation = this.#server.find(target);
      if (reservation && placeOf(reservation)[0] === request.name && !this.#entryOf(reservation))
        this.#createdAt.set(key, Infinity);
    }
  }

  /** Its sender went on without it, and may have looked for it in vain while rolling back. */
  noteLateCreate(request: Request): void {
    this.#createdAt.set(keyOf(request), Infinity);
  }

  isEmpty(): boolean {
    return this.#records().length === 0;
  }

  #records(): { what: string; id: string; ifname?: string; object?: Json }[] {
    const entries = this.#server.all('ippools').flatMap(entriesOf);
    return [
      ...entries.map((entry) => ({ ...entry, what: `entry ${formatAddress(entry.address)}` })),
      ...this.#server.all(RESERVATIONS).map((object) => ({
        what: `reservation ${object.metadata.name}`,
        id: object.spec.containerid,
        ifname: object.spec.ifname,
        object,
      })),
    ];
  }

  #isHeld(reservation: Json): boolean {
    return this.#entryOf(reservation)?.id.startsWith('hold:') ?? false;
  }

  /** A retained reservation that came late, or that one ADD made while another undid the entry. It stays retained. */
  #isOrphaned({ metadata, spec }: Json): boolean {
    const port = this.#ledger.ports.find(({ attachment }) =>
      spec.containerid.endsWith(`:${attachment.containerId}`),
    );
    const late = this.#createdAt.get(keyOf({ plural: RESERVATIONS, ...metadata })) === Infinity;
    return late || port?.pod.node.plan.notes === false;
  }

  /** A node without notes may leave a takeover's entry to the operator, and the old reservation is then that entry's. */
  #isInherited(reservation: Json): boolean {
    const id = this.#entryOf(reservation)?.id;
    return this.#ledger.ports.some(
      ({ attachment, pod }) => attachment.containerId === id && !pod.node.plan.notes,
    );
  }

  #entryOf(reservation: Json) {
    const entry = this.#entryAt(reservation);
    return entry?.podref === reservation.spec.podref ? entry : undefined;
  }

  #entryAt(reservation: Json) {
    const [name, text] = placeOf(reservation);
    return entriesOf(this.#server.find({ plural: 'ippools', namespace: NAMESPACE, name })).find(
      ({ address }) => formatAddress(address) === text,
    );
  }

  /** A create cannot be fenced. One that lands after its entry has gone, or a DEL or GC has begun, is the operator's. */
  #cameLate({ metadata }: Json, { pod }: Port): boolean {
    const createdAt = this.#createdAt.get(keyOf({ plural: RESERVATIONS, ...metadata })) ?? 0;
    return (
      createdAt === Infinity ||
      this.#ledger.collectedAt < createdAt ||
      this.#ledger.ports.some(
        (port) =>
          port.pod.name === pod.name &&
          port.calls.some(({ verb, began }) => verb === 'DEL' && began < createdAt),
      )
    );
  }

  #observe(change: Change): void {
    const { plural, before, after } = change;
    if (plural === RESERVATIONS && (!before || rests(before)) && after && !rests(after))
      this.#createdAt.set(keyOf(change), this.#entryOf(after) ? this.#ledger.tick() : Infinity);
    if (plural === RESERVATIONS && before && after && rests(after))
      this.#ledger.mustRest.delete(`${placeOf(before).join(' ')} ${before.spec.containerid}`);
    if (plural !== 'ippools' || !before) return;
    for (const { id, address } of entriesOf(before)) {
      const next = entriesOf(after).find((each) => each.address.value === address.value);
      if (
        next?.id !== id &&
        this.#ledger.mustRest.delete(`${change.name} ${formatAddress(address)} ${id}`) &&
        !next
      )
        this.#scheduler.fail('unrested', `${formatAddress(address)} of ${id} was freed without its rest`);
    }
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
