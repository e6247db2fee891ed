// The AddressPools of a run: their edits, what the agents see of them, and the two rules that they add.
import { parseAddress } from '../../lib/address/address.ts';
import type { WatchedPools } from '../../lib/ipam/catalog.ts';
import { readPool } from '../../lib/pools/pool.ts';
import { type Json, RESERVATIONS } from '../harness/client.ts';
import type { ApiServer, Change } from './api-server.ts';
import type { Ledger } from './ledger.ts';
import type { Plan, PoolEdit } from './plan.ts';
import type { Scheduler } from './scheduler.ts';
import { annotation, idOf } from './stored.ts';

const WATCH_LAG_MS = 60;

const withEnd = (spec: Json, last: number) => ({
  ...spec,
  ranges: spec.ranges.map((range: Json) => ({ ...range, end: range.end.replace(/\d+$/, String(last)) })),
});

const EDITS: Record<PoolEdit, (spec: Json) => Json> = {
  drain: (spec) => ({ ...spec, draining: true }),
  open: (spec) => ({ ...spec, draining: false }),
  shrink: (spec) => withEnd(spec, 2),
  grow: (spec) => withEnd(spec, 5),
  reserve: (spec) => ({ ...spec, reserved: [{ address: '10.0.0.1' }] }),
  'raise-quota': (spec) => ({ ...spec, quota: spec.quota && { perNamespace: spec.quota.perNamespace + 1 } }),
  'lower-quota': (spec) => ({ ...spec, quota: spec.quota && { perNamespace: 1 } }),
};

const valueOf = (text: string) => parseAddress(text.split('/')[0])!.value;

const offers = ({ ranges, reserved = [], draining }: Json, address: string) =>
  !draining &&
  !reserved.some((each: Json) => each.address === address) &&
  ranges.some(({ cidr, end }: Json) => valueOf(cidr) < valueOf(address) && valueOf(address) <= valueOf(end));

const poolOf = (record: Json): string | undefined => record && annotation(record, 'address-pool');
const isFinal = (record: Json) => poolOf(record) !== undefined && !annotation(record, 'provisional-for');
const namespaceOf = ({ spec }: Json) => spec.podref.split('/')[0];

export class AddressPools {
  readonly #scheduler: Scheduler;
  readonly #server: ApiServer;
  readonly #ledger: Ledger;
  /** By name, each version with the time from which it held. */
  readonly #versions = new Map<string, { sinceMs: number; object: Json }[]>();
  /** A restore asks no quota, and may meet ADDs that have counted without its address. */
  #restored = false;

  constructor(scheduler: Scheduler, server: ApiServer, ledger: Ledger, { addressPools = {} }: Plan) {
    this.#scheduler = scheduler;
    this.#server = server;
    this.#ledger = ledger;
    for (const [name, spec] of Object.entries(addressPools)) this.#put(name, spec);
    server.watchers.add((change) => change.plural === RESERVATIONS && this.#check(change));
  }

  /** The first pool. */
  edit(how: PoolEdit): void {
    const [name] = this.#versions.keys();
    this.#scheduler.log('admin', `edits pool ${name}: ${how}`);
    if (name) this.#put(name, EDITS[how](this.#server.find({ plural: 'addresspools', name }).spec));
  }

  /** After the store has gone back. */
  followStore(): void {
    for (const [name, versions] of this.#versions)
      versions.push({
        sinceMs: this.#scheduler.nowMs,
        object: this.#server.find({ plural: 'addresspools', name }),
      });
  }

  watched(lagMs = WATCH_LAG_MS): WatchedPools {
    return {
      pool: (name) => {
        const seen = this.#versions
          .get(name)!
          .findLast(({ sinceMs }) => sinceMs <= this.#scheduler.nowMs - lagMs);
        return seen ? readPool(seen.object) : 'absent';
      },
      remember() {},
      labels: () => undefined,
    };
  }

  #put(name: string, spec: Json): void {
    const versions = this.#versions.get(name) ?? [];
    const object = this.#server.put(
      { plural: 'addresspools', name },
      { metadata: { uid: name, generation: versions.length + 1 }, spec },
    );
    this.#versions.set(name, [...versions, { sinceMs: this.#scheduler.nowMs, object }]);
  }

  #check({ before, after }: Change): void {
    const pool = poolOf(after);
    if (!pool) return;
    if (annotation(after, 'restored-by')) return void (this.#restored = true);
    if (!before || idOf(before).startsWith('hold:rest:')) this.#checkOffer(pool, after);
    if (isFinal(after) && !(isFinal(before) && poolOf(before) === pool)) this.#checkQuota(pool, after);
  }

  /** A new record's address was on offer at some time that its ADD may have heard of. */
  #checkOffer(pool: string, record: Json): void {
    const [address, versions] = [annotation(record, 'address'), this.#versions.get(pool)!];
    const beganMs = this.#ledger.portOf(idOf(record), record.spec.ifname)!.calls[0].beganMs;
    const heard = versions.filter(
      (_, index) => (versions[index + 1]?.sinceMs ?? Infinity) >= beganMs - WATCH_LAG_MS,
    );
    if (!heard.some(({ object }) => offers(object.spec, address)))
      this.#scheduler.fail('offer', `pool ${pool} gave ${address}, which it did not offer`);
  }

  #checkQuota(pool: string, record: Json): void {
    const quota = Math.max(
      ...this.#versions.get(pool)!.map(({ object }) => object.spec.quota?.perNamespace ?? Infinity),
    );
    const count = this.#server
      .all(RESERVATIONS)
      .filter(
        (each) => isFinal(each) && poolOf(each) === pool && namespaceOf(each) === namespaceOf(record),
      ).length;
    if (count > quota && !this.#restored)
      this.#scheduler.fail(
        'quota',
        `namespace ${namespaceOf(record)} has ${count} addresses of pool ${pool}, whose quota is ${quota}`,
      );
  }
}
