// What callers were told, and the audit of the stored records against it.
import type { Json } from '../harness/client.ts';
import { type Network, recordsOf, REUSE_DELAY_MS } from './networks.ts';

export const OURS = 'ours';
export const FINDING_KINDS = ['duplicate', 'unrecorded', 'leaked', 'changed', 'reused early'] as const;

/** A sandbox's interface; or a StatefulSet's member or a claim, which outlive sandboxes and have no `containerId`. */
export type Holder = { podref: string; ifName?: string; containerId?: string };

/** One address, from the answer that gave it until its holder's release begins. */
export type Tenure = Holder &
  ReturnType<typeof recordsOf> & { address: string; plugin: string; askedMs: number; endedMs?: number };

export type Finding = {
  kind: (typeof FINDING_KINDS)[number];
  text: string;
  atMs: number;
  tenures: Tenure[];
  /** Set where it is plain who is at fault. */
  culprit?: string;
  /** The leaked entry, as `<pool> <key>`. */
  entry?: string;
};

export type Records = { pools: Json[]; reservations: Json[] };
type Grant = { network: Network; addresses: string[]; node: string; plugin: string; askedMs: number };

const describe = ({ podref, ifName, plugin }: Tenure) => `${podref} ${ifName ?? ''} (${plugin})`;
const entriesOf = (pools: Json[]) =>
  pools.flatMap(({ metadata, spec }) =>
    Object.entries<Json>(spec.allocations).map(([key, entry]) => ({ ...entry, pool: metadata.name, key })),
  );

export class Ledger {
  readonly findings: Finding[] = [];
  granted = 0;
  readonly #live = new Map<Holder, Tenure[]>();
  /** The tenures of each address that may still matter: the live ones and the last. */
  readonly #byAddress = new Map<string, Tenure[]>();
  /** The plugin that reported each attachment's DEL done. */
  readonly #deleted = new Map<string, string>();

  /** An ADD has succeeded. */
  grant(holder: Holder, { network, addresses, node, plugin, askedMs }: Grant) {
    const had = this.#live.get(holder);
    if (had) {
      const [before, after] = [had.map(({ address }) => address).join(), addresses.join()];
      if (before !== after) this.#report('changed', `${holder.podref} had ${before} and got ${after}`, had);
      return;
    }
    const tenures = addresses.map((address) => ({
      ...holder,
      ...recordsOf(network, address, node),
      address,
      plugin,
      askedMs,
    }));
    for (const tenure of tenures) this.#admit(network, tenure);
    this.#live.set(holder, tenures);
    this.granted += tenures.length;
  }

  #admit({ ipam }: Network, tenure: Tenure) {
    const place = `${ipam.network_name} ${tenure.address}`;
    const earlier = this.#byAddress.get(place) ?? [];
    for (const other of earlier) {
      const text = `${place} went to ${describe(other)} and to ${describe(tenure)}`;
      if (other.endedMs === undefined) this.#report('duplicate', text, [other, tenure]);
      else if (
        ipam.reuse_delay &&
        other.podref !== tenure.podref &&
        Date.now() - other.endedMs < REUSE_DELAY_MS
      ) {
        this.#report('reused early', text, [other, tenure]);
      }
    }
    this.#byAddress.set(place, [...earlier.filter(({ endedMs }) => endedMs === undefined), tenure]);
  }

  /** Call this before whatever allows the holder's addresses to be freed. */
  end(holder: Holder) {
    for (const tenure of this.#live.get(holder) ?? []) tenure.endedMs = Date.now();
    this.#live.delete(holder);
  }

  /** A DEL has succeeded. */
  deleted({ containerId, ifName }: Holder, plugin: string) {
    this.#deleted.set(`${containerId} ${ifName}`, plugin);
  }

  /** Judges only what held from before `read` began until after it ended. */
  async audit(read: () => Promise<Records>) {
    const [tenures, deleted] = [[...this.#live.values()].flat(), new Map(this.#deleted)];
    const { pools, reservations } = await read();
    const entries = new Map(entriesOf(pools).map((entry) => [`${entry.pool} ${entry.key}`, entry]));
    const reservedFor = new Map(reservations.map(({ metadata, spec }) => [metadata.name, spec.podref]));

    for (const tenure of tenures.filter(({ endedMs }) => endedMs === undefined)) {
      const entry = entries.get(`${tenure.pool} ${tenure.key}`);
      const lacks = (what: string) =>
        this.#report('unrecorded', `${tenure.address} of ${describe(tenure)} has no ${what}`, [tenure]);
      if (entry?.podref !== tenure.podref || entry.id !== (tenure.containerId ?? entry.id)) lacks('entry');
      else if (
        tenure.reservations.length > 0 &&
        !tenure.reservations.some((name) => reservedFor.get(name) === tenure.podref)
      )
        lacks('reservation');
    }
    // The operator would hide these once the pod is gone.
    for (const { id, ifname, podref, pool, key } of entries.values()) {
      const plugin = deleted.get(`${id} ${ifname}`);
      const text = `entry ${key} of ${pool} outlived the DEL of ${podref}, container ${id.slice(0, 8)}`;
      if (plugin) this.#report('leaked', text, [], plugin, `${pool} ${key}`);
    }
  }

  /** Once every holder has gone and the operator has had its time. */
  close(records: Records) {
    for (const text of leftovers(records)) this.#report('leaked', text, [], OURS);
  }

  #report(kind: Finding['kind'], text: string, tenures: Tenure[], culprit?: string, entry?: string) {
    if (this.findings.some((each) => each.text === text)) return;
    this.findings.push({ kind, text, atMs: Date.now(), tenures, culprit, entry });
  }
}

/** Every record. Resting ones count too: a rest is far shorter than the time that the operator is given. */
export function leftovers({ pools, reservations }: Records) {
  return [
    ...entriesOf(pools).map(({ key, pool, podref }) => `entry ${key} of ${pool} is left, for ${podref}`),
    ...reservations.map(({ metadata, spec }) => `reservation ${metadata.name} is left, for ${spec.podref}`),
  ];
}
