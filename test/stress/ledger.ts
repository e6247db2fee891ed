// What callers were told, and the audit of the stored records against it.
import type { Json } from '../harness/client.ts';
import { asEntry, asMigratedEntry, type Network, QUOTA, recordsOf, REUSE_DELAY_MS } from './networks.ts';
import { type Disaster, Windows } from './windows.ts';

export const OURS = 'ours';
export const FINDING_KINDS = [
  'duplicate',
  'unrecorded',
  'leaked',
  'changed',
  'reused early',
  'over quota',
] as const;

/** A sandbox's interface; or a StatefulSet's member or a claim, which outlive sandboxes and have no `containerId`. */
export type Holder = { podref: string; ifName?: string; containerId?: string };

/** One address, from the answer that gave it until its holder's release begins. */
export type Tenure = Holder &
  ReturnType<typeof recordsOf> & {
    address: string;
    plugin: string;
    askedMs: number;
    grantedMs: number;
    endedMs?: number;
    /** The sandboxes that use it now, with their nodes. */
    users: Map<Holder, string>;
    /** Set for a claim's address, unless a restore may have taken it out of the claim's status. */
    listed: boolean;
  };

export type Finding = {
  kind: (typeof FINDING_KINDS)[number];
  text: string;
  atMs: number;
  tenures: Tenure[];
  /** Set where it is plain who is at fault. */
  culprit?: string;
  /** The leaked entry, as `<pool> <key>`, and the names of its reservations. */
  leaked?: string[];
};

export type Records = { pools: Json[]; reservations: Json[] };
type Grant = {
  network: Network;
  addresses: string[];
  node: string;
  plugin: string;
  askedMs: number;
  sandbox?: Holder;
};
/** `startedMs` is when the sandbox's ADD began. */
type Deletion = { plugin: string; startedMs: number; askedMs: number; doneMs: number };

export const describe = ({ podref, ifName, plugin }: Tenure) => `${podref} ${ifName ?? ''} (${plugin})`;
const entriesOf = (pools: Json[]) =>
  pools.flatMap(({ metadata, spec }) =>
    Object.entries<Json>(spec.allocations).map(([key, entry]) => ({ ...entry, pool: metadata.name, key })),
  );

export class Ledger {
  readonly findings: Finding[] = [];
  readonly windows = new Windows();
  granted = 0;
  mostOfQuota = 0;
  /** Addresses that a disaster may have taken from a StatefulSet's member or a claim, while no sandbox had them. */
  holdsLost = 0;
  readonly #live = new Map<Holder, Tenure[]>();
  /** The tenures of each address that may still matter: the live ones and the last. */
  readonly #byAddress = new Map<string, Tenure[]>();
  /** Each attachment's last DEL that succeeded. */
  readonly #deleted = new Map<string, Deletion>();

  /** By UID, when an audit first saw each sole record. */
  readonly #soleSince = new Map<string, number>();

  get tenures() {
    return [...this.#live.values()].flat();
  }

  tenuresOf(holder: Holder) {
    return this.#live.get(holder) ?? [];
  }

  /** An ADD has succeeded. */
  grant(holder: Holder, { network, addresses, node, plugin, askedMs, sandbox = holder }: Grant) {
    const had = this.#live.get(holder);
    if (had) {
      for (const { users } of had) users.set(sandbox, node);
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
      grantedMs: Date.now(),
      users: new Map([[sandbox, node]]),
      listed: holder.podref.includes('/ipamclaim:'),
    }));
    for (const tenure of tenures) this.#admit(network, tenure, node);
    this.#live.set(holder, tenures);
    this.granted += tenures.length;
  }

  #admit({ ipam }: Network, tenure: Tenure, node: string) {
    if (this.windows.admit(tenure)?.snapshot) tenure.listed = false;
    const place = `${ipam.network_name} ${tenure.address}`;
    const earlier = this.#byAddress.get(place) ?? [];
    for (const other of earlier) {
      const text = `${place} went to ${describe(other)} and to ${describe(tenure)}`;
      if (other.endedMs === undefined) {
        // A node knows what it gave, whatever has become of the records.
        const sameNode = other.users.values().some((each) => each === node);
        if (sameNode || !this.windows.allowsDuplicate(other, tenure))
          this.#report('duplicate', sameNode ? `${text}, both on ${node}` : text, [other, tenure]);
      } else if (
        ipam.reuse_delay &&
        other.podref !== tenure.podref &&
        Date.now() - other.endedMs < REUSE_DELAY_MS &&
        !this.windows.mayLoseRest(other)
      ) {
        this.#report('reused early', text, [other, tenure]);
      }
    }
    this.#byAddress.set(place, [...earlier.filter(({ endedMs }) => endedMs === undefined), tenure]);
  }

  /** Call this before whatever allows the holder's addresses to be freed. */
  end(holder: Holder & { lasting?: Holder }) {
    for (const tenure of this.tenuresOf(holder)) {
      this.windows.end(tenure);
      tenure.endedMs = Date.now();
    }
    this.#live.delete(holder);
    if (!holder.lasting) return;
    for (const { users } of this.tenuresOf(holder.lasting)) users.delete(holder);
    this.#dropLostHolds();
  }

  /** Call this before the damage is done. */
  strike(disaster: Disaster) {
    if (disaster.snapshot) for (const tenure of this.tenures.filter(disaster.hits)) tenure.listed = false;
    this.windows.strike(disaster, this.tenures);
    this.#dropLostHolds();
  }

  /** Nothing is left to restore them from. */
  #dropLostHolds() {
    const isLost = (each: Tenure) => each.users.size === 0 && !each.listed && this.windows.isExposed(each);
    for (const [holder, tenures] of this.#live) {
      if (!tenures.some(isLost)) continue;
      this.holdsLost += tenures.length;
      this.end(holder);
    }
  }

  /** A DEL has succeeded. */
  deleted({ containerId, ifName }: Holder, plugin: string, { startedMs = 0, askedMs = Date.now() } = {}) {
    this.#deleted.set(`${containerId} ${ifName}`, { plugin, startedMs, askedMs, doneMs: Date.now() });
  }

  /** Takes the product's warnings of duplicates so far. */
  hear(warnings: string[]) {
    for (const { tenures } of this.windows.hear(warnings)) {
      const text = `${tenures[0].address} went to ${tenures.map(describe).join(' and to ')}, and nothing reported it`;
      this.#report('duplicate', text, tenures);
    }
  }

  /** Judges only what held from before `read` began until after it ended. */
  async audit(read: () => Promise<Records>) {
    const [tenures, deleted, beganMs] = [this.tenures, new Map(this.#deleted), Date.now()];
    const { pools, reservations } = await read();
    const all = [...entriesOf(pools), ...reservations.flatMap(asEntry)];
    const entries = new Map(all.map((entry) => [`${entry.pool} ${entry.key}`, entry]));
    const reservedFor = new Map(reservations.map(({ metadata, spec }) => [metadata.name, spec.podref]));

    for (const tenure of tenures.filter(({ endedMs }) => endedMs === undefined)) {
      const entry = entries.get(`${tenure.pool} ${tenure.key}`);
      // The operator cannot know the container of a pod whose entry it restores.
      const restored = entry?.id.startsWith('restored-') && this.windows.wasExposed(tenure);
      const hasEntry =
        entry?.podref === tenure.podref && (restored || entry.id === (tenure.containerId ?? entry.id));
      const isReserved =
        tenure.reservations.length === 0 ||
        tenure.reservations.some((name) => reservedFor.get(name) === tenure.podref);
      const lacks = !hasEntry || !isReserved;
      const owners = [entry?.podref, ...tenure.reservations.map((name) => reservedFor.get(name))];
      if (owners.some((each) => each && each !== tenure.podref)) this.windows.block(tenure, beganMs);
      if (this.windows.allowsLack(tenure, lacks, beganMs) || !lacks) continue;
      const text = `${tenure.address} of ${describe(tenure)} has no ${hasEntry ? 'reservation' : 'entry'}`;
      this.#report('unrecorded', text, [tenure]);
    }
    const given = reservations.filter(
      ({ metadata: { annotations = {} } }) =>
        annotations['whereabouts.cni.cncf.io/address-pool'] === 'limited' &&
        !annotations['whereabouts.cni.cncf.io/provisional-for'],
    );
    this.mostOfQuota = Math.max(this.mostOfQuota, given.length);
    if (given.length > QUOTA)
      this.#report('over quota', `pool limited has given ${given.length} addresses`, [], OURS);
    const uids = new Map(reservations.flatMap(asMigratedEntry));
    // The operator would hide these once the pod is gone.
    for (const { id, ifname, podref, pool, key, uid: sole } of all) {
      const deletion = deleted.get(`${id} ${ifname}`);
      const uid = sole ?? uids.get(`${pool} ${key} ${id}`);
      if (sole && !this.#soleSince.has(sole)) this.#soleSince.set(sole, Date.now());
      // A create cannot be fenced, so a reservation counts only if it was there before the DEL. That goes for a sole
      // record too, and for the entry that a migration makes of it.
      if (deletion && uid && (this.#soleSince.get(uid) ?? Infinity) >= deletion.askedMs) continue;
      const text = `entry ${key} of ${pool} outlived the DEL of ${podref}, container ${id.slice(0, 8)}`;
      if (deletion && !this.windows.mayUndo(deletion))
        this.#report('leaked', text, [], deletion.plugin, this.#recordsAt(pool, key));
    }
  }

  /** Once every holder has gone and the operator has had its time. */
  close(records: Records) {
    for (const text of leftovers(records)) this.#report('leaked', text, [], OURS);
  }

  #recordsAt(pool: string, key: string) {
    const last = [...this.#byAddress.values()].flat().find((each) => each.pool === pool && each.key === key);
    return [`${pool} ${key}`, ...(last?.reservations ?? [])];
  }

  #report(kind: Finding['kind'], text: string, tenures: Tenure[], culprit?: string, leaked?: string[]) {
    if (this.findings.some((each) => each.text === text)) return;
    this.findings.push({ kind, text, atMs: Date.now(), tenures, culprit, leaked });
  }
}

/** Every record. Resting ones count too: a rest is far shorter than the time that the operator is given. */
export function leftovers({ pools, reservations }: Records) {
  return [
    ...entriesOf(pools).map(({ key, pool, podref }) => `entry ${key} of ${pool} is left, for ${podref}`),
    ...reservations.map(({ metadata, spec }) => `reservation ${metadata.name} is left, for ${spec.podref}`),
  ];
}
