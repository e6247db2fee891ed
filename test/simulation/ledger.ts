import { type Address, formatAddress } from '../../lib/address/address.ts';
import type { AllocatedAddress } from '../../lib/allocation/requests.ts';
import { canHandOut } from '../../lib/config/ranges.ts';
import { poolName } from '../../lib/records/names.ts';
import { reservationNames } from '../../lib/store/format/reservation-names.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { ApiServer } from './api-server.ts';
import { type Cluster, isRetained, isStateful, NAMESPACE } from './cluster.ts';
import type { Excuse } from './excuses.ts';
import { Lapses, type RecordKind } from './lapses.ts';
import { type CallRecord, describePort, podrefOf, type Port, sameSlot } from './sandbox.ts';
import type { Scheduler } from './scheduler.ts';
import { holdingsIn, isMarked, placeOf } from './stored.ts';

interface Grant {
  readonly port: Port;
  readonly add: CallRecord;
  readonly leases: readonly AllocatedAddress[];
  /** Sticky or claimed, as opposed to in use by the sandbox. */
  readonly kept: boolean;
  /** The records that are missing now, each with its excuse. */
  readonly lapsed: Map<AllocatedAddress, Map<RecordKind, Excuse>>;
  /** Its records have not been looked at since a loss that may have hit them. */
  shaken: boolean;
  /** After a loss someone else has got one of its addresses too, whose node will not give it out again. */
  disputed?: boolean;
  /** When it last lacked a record, and why. */
  lastLapse?: { readonly at: number; readonly excuse: Excuse };
}

interface Ownership {
  readonly grant: Grant;
  readonly lease: AllocatedAddress;
}

const parseOwnerRef = ({ claim, pod, attachment }: Port) => claim ?? `${pod.name} ${attachment.ifName}`;
const sameOwner = (a: Port, b: Port) => (a.claim || b.claim ? a.claim === b.claim : sameSlot(a, b));
const spaceOf = ({ address, source: { pool } }: AllocatedAddress) =>
  `${formatAddress(address)} in ${pool.reservations ? `"${pool.networkName}"` : pool.name}`;
const names = ({ podref, ifname }: { podref: string; ifname?: string }, port: Port) =>
  podref === podrefOf(port) && (port.claim !== undefined || ifname === port.attachment.ifName);
const noLapses = (leases: readonly AllocatedAddress[]): Grant['lapsed'] =>
  new Map(leases.map((lease) => [lease, new Map()]));
const mayRely = ({ pod, replaced }: Port) => pod.runs && !replaced;
const excuseOf = ({ lapsed }: Grant) => [...lapsed.values()].flatMap((each) => [...each.values()])[0];
const listOf = ({ leases }: Pick<Grant, 'leases'>) =>
  leases
    .map(({ address }) => formatAddress(address))
    .sort()
    .join(', ');

/** What callers were told and may rely on. It knows the calls and the stored objects, and nothing of the protocol. */
export class Ledger {
  readonly ports: Port[] = [];
  readonly lapses: Lapses;
  /** When records were last deleted or rolled back. */
  lostAt = 0;
  /** By pool, address and container ID: what was given out on a network with `reuse_delay`. */
  readonly mustRest = new Map<string, Port>();
  readonly #forkRole: boolean;
  readonly #scheduler: Scheduler;
  readonly #server: ApiServer;
  readonly #cluster: Cluster;
  readonly #inUse = new Map<Port, Grant>();
  /** Sticky and claimed addresses, which outlast their sandboxes. */
  readonly #kept = new Map<string, Grant>();
  /** When each claim was last deleted, or each pod name scaled away. */
  readonly #letGoAt = new Map<string, number>();
  /** The claim that each sandbox found, which may since have been deleted and made again. */
  readonly #claimUids = new Map<Port, string | undefined>();
  /** The version at which a reservation was left without its entry by a loss. A delete decided then may still land. */
  readonly #aloneAt = new Map<AllocatedAddress, string>();
  /** Addresses that a loss met in the middle of a migration, whose mark hides a lost entry until it is cleared. */
  readonly #markedAtLoss = new Set<AllocatedAddress>();
  #rolledBackAt = 0;
  #events = 0;

  constructor(scheduler: Scheduler, server: ApiServer, cluster: Cluster, forkRole = false) {
    this.lapses = new Lapses(this.ports, forkRole);
    this.#forkRole = forkRole;
    this.#scheduler = scheduler;
    this.#server = server;
    this.#cluster = cluster;
  }

  /** The next place in the order of all events. */
  tick(): number {
    return ++this.#events;
  }

  begin(port: Port, verb: CallRecord['verb']): CallRecord {
    const record = {
      verb,
      began: this.tick(),
      beganMs: this.#scheduler.nowMs,
      ended: Infinity,
      succeeded: false,
    };
    port.calls.push(record);
    if (port.claim && !this.#claimUids.has(port))
      this.#claimUids.set(port, this.#cluster.claim(port.claim)?.metadata.uid);
    if (verb === 'DEL') this.#inUse.delete(port);
    return record;
  }

  end(record: CallRecord): void {
    record.ended = this.tick();
  }

  /** `additional` is a requested address that no range hands out, and that the answer therefore leaves out. */
  granted(
    port: Port,
    add: CallRecord,
    answer: readonly AllocatedAddress[],
    additional: readonly AllocatedAddress[],
  ): void {
    const leases = [...answer, ...additional];
    const grantOf = (kept: boolean): Grant => ({
      port,
      add,
      leases,
      kept,
      shaken: add.began < this.lostAt,
      lapsed: noLapses(leases),
    });
    const grant = grantOf(false);
    this.#checkShape(port, answer, additional.length > 0);
    if (port.calls.some(({ verb, began }) => verb === 'DEL' && began > add.began) || !mayRely(port)) return;

    const owner = parseOwnerRef(port);
    const lasts = port.claim
      ? this.#cluster.claim(port.claim)
      : port.network.sticky && isStateful(port.pod.name);
    const earlier = this.#inUse.get(port) ?? (lasts && this.#kept.get(owner));
    if (earlier && listOf(earlier) !== listOf(grant))
      this.#scheduler.fail(
        'changed',
        `${describePort(port)} had ${listOf(earlier)} and got ${listOf(grant)}`,
        excuseOf(earlier) ??
          (earlier.lastLapse && earlier.lastLapse.at >= add.began ? earlier.lastLapse.excuse : undefined) ??
          (earlier.disputed ? 'duplicate-after-loss' : undefined),
      );
    if (earlier?.disputed && listOf(earlier) === listOf(grant)) grant.disputed = true;
    if (!this.#inUse.has(port)) this.#checkNeighbours(grant);
    this.#inUse.set(port, grant);
    if (!grant.shaken && port.network.reuseDelayMs > 0)
      for (const lease of leases) {
        const id = port.claim ? this.#entryOf(lease)?.id : port.attachment.containerId;
        this.mustRest.set(`${lease.source.pool.name} ${formatAddress(lease.address)} ${id}`, port);
      }
    if (lasts && this.#isWanted(port, add))
      this.#kept.set(owner, { ...grantOf(true), disputed: grant.disputed });
  }

  /** A claim is deleted, or a pod name is scaled away. */
  letGo(name: string): void {
    this.#letGoAt.set(name, this.tick());
    for (const owner of this.#kept.keys())
      if (owner.split(' ')[0] === name && !isRetained(name)) this.#kept.delete(owner);
  }

  /** The networks have become sticky, so a StatefulSet's pods keep what they have now. */
  keepWhatIsInUse(): void {
    for (const [port, grant] of this.#inUse) {
      if (mayRely(port) && isStateful(port.pod.name) && this.#isWanted(port, grant.add) && !excuseOf(grant))
        this.#kept.set(parseOwnerRef(port), { ...grant, kept: true, lapsed: noLapses(grant.leases) });
    }
  }

  /** The owner has lost its address by a person's decision. */
  giveUp(port: Port): void {
    this.#kept.delete(parseOwnerRef(port));
    for (const [key, holder] of this.mustRest) if (holder === port) this.mustRest.delete(key);
  }

  /** Comes just before records are deleted or rolled back. */
  noteLoss(): void {
    this.lostAt = this.tick();
    this.mustRest.clear();
    for (const grant of [...this.#inUse.values(), ...this.#kept.values()]) grant.shaken = true;
  }

  /** Sets and claims go back too, so only what was kept at the time of the backup is still kept. */
  noteRollBack(backedUpAt: number): void {
    this.#rolledBackAt = this.tick();
    for (const [owner, { add }] of this.#kept) if (add.ended > backedUpAt) this.#kept.delete(owner);
  }

  portOf(containerId: string, ifName: string | undefined): Port | undefined {
    return this.ports.find(
      ({ attachment }) => attachment.containerId === containerId && attachment.ifName === ifName,
    );
  }

  /** The sandbox's first address, if it has all its records. */
  recordedLease(port: Port): AllocatedAddress | undefined {
    const grant = mayRely(port) ? this.#inUse.get(port) : undefined;
    return grant && !excuseOf(grant) ? grant.leases[0] : undefined;
  }

  /**
   * The addresses that a loss has left without an entry or a reservation. `rival`: someone else has one of those.
   * `underItsName`: another sandbox of the pod name has both, or has the address in an overlapping pool.
   */
  lostRecords() {
    return [...this.#inUse.values(), ...this.#kept.values()].flatMap(({ port, kept, lapsed }) =>
      [...lapsed].flatMap(([lease, records]) => {
        const missing = (['entry', 'reservation'] as const).find(
          (each) => records.get(each) === 'records-lost',
        );
        const holders = [this.#entryOf(lease), ...this.#reservationsOf(lease)].flatMap((each) => each ?? []);
        // The operator cannot tell through which of a network's overlapping ranges a pod got its address.
        const elsewhere = port.network.ranges.flatMap(
          ({ subnet }) =>
            holdingsIn(this.#server).get(`${poolName('', subnet)} ${formatAddress(lease.address)}`) ?? [],
        );
        const rival = [...holders, ...elsewhere].some(
          (each) => !each.podref.includes('resting:') && !names(each, port),
        );
        const inAnotherPool = this.#reservationsOf(lease).some(
          (each) => names(each, port) && !each.place.startsWith(`${lease.source.pool.name} `),
        );
        const underItsName =
          inAnotherPool ||
          holders.filter((each) => names(each, port)).length === (lease.source.pool.reservations ? 2 : 1);
        return missing ? [{ port, kept, address: lease.address, missing, rival, underItsName }] : [];
      }),
    );
  }

  letEverythingGo(): void {
    for (const { pod } of this.ports) pod.runs = false;
    for (const owner of this.#kept.keys()) this.letGo(owner.split(' ')[0]);
  }

  /** What the sandbox's interface has, whatever the records say. */
  addressesOf(port: Port): Address[] | undefined {
    return mayRely(port) ? this.#inUse.get(port)?.leases.map(({ address }) => address) : undefined;
  }

  /** No address has two owners, and each has all its records. */
  check(): void {
    for (const port of this.#inUse.keys()) if (!mayRely(port)) this.#inUse.delete(port);
    // Only its records know that a deleted claim had `Retain`.
    for (const [owner, grant] of this.#kept)
      if (grant.port.claim && excuseOf(grant) === 'records-lost' && !this.#cluster.claim(owner))
        this.#kept.delete(owner);
    const owners = new Map<string, Ownership[]>();
    for (const grant of [...this.#inUse.values(), ...this.#kept.values()]) {
      for (const lease of grant.leases) {
        this.#checkRecords(grant, lease);
        const key = spaceOf(lease);
        const others = owners.get(key) ?? [];
        for (const other of others) this.#checkPair(key, other, { grant, lease });
        owners.set(key, [...others, { grant, lease }]);
      }
      grant.shaken = false;
    }
  }

  /** Whatever became of the records, a node's journal says what its own sandboxes have. */
  #checkNeighbours({ port, leases }: Grant): void {
    if (!port.pod.node.plan.journal) return;
    for (const its of this.#inUse.values()) {
      const { port: other, leases: theirs } = its;
      if (other.pod.node !== port.pod.node || !mayRely(other) || other.forgotten || sameOwner(port, other))
        continue;
      const shared = leases.map(spaceOf).find((each) => theirs.map(spaceOf).includes(each));
      if (shared)
        this.#scheduler.fail(
          'own-address',
          `${describePort(port)} gets ${shared}, which ${describePort(other)} has on the same node`,
          excuseOf(its) === 'old-add-takes-over' ? 'duplicate-while-unrecorded' : undefined,
        );
    }
  }

  /** Two owners are excused only while one lacks, with an excuse, the very record that keeps them apart. */
  #checkPair(key: string, ...pair: [Ownership, Ownership]): void {
    const [a, b] = pair.map(({ grant }) => grant.port);
    if (sameOwner(a, b)) return;
    const [poolA, poolB] = pair.map(({ lease }) => lease.source.pool);
    const barrier = poolA.name === poolB.name ? 'entry' : 'reservation';
    const causes = pair.flatMap(({ grant, lease }) => grant.lapsed.get(lease)!.get(barrier) ?? []);
    const excuse = causes.includes('records-lost')
      ? 'duplicate-after-loss'
      : causes[0] && 'duplicate-while-unrecorded';
    if (excuse === 'duplicate-after-loss') for (const { grant } of pair) grant.disputed = true;
    this.#scheduler.fail('duplicate', `${describePort(a)} and ${describePort(b)} both have ${key}`, excuse);
  }

  #checkRecords(grant: Grant, lease: AllocatedAddress): void {
    const { port } = grant;
    const lapsed = grant.lapsed.get(lease)!;
    const missing = this.#missingRecords(grant, lease);
    for (const record of missing) {
      // An address that lacks one record may lose the others to whoever finds it free.
      const excuse =
        lapsed.get(record) ??
        (grant.shaken ||
        this.#markedAtLoss.has(lease) ||
        (record === 'reservation' && this.#aloneAt.has(lease))
          ? 'records-lost'
          : undefined) ??
        this.lapses.excuseFor({ ...grant, record }) ??
        [...lapsed.values()][0];
      if (excuse) lapsed.set(record, excuse);
      if (excuse) grant.lastLapse = { at: this.#events, excuse };
      const message = `${describePort(port)} has ${formatAddress(lease.address)} without its ${record}`;
      this.#scheduler.fail('unrecorded', message, excuse);
    }
    // A restore, or an ADD of the same sandbox or claim, that makes a lost record again may yet take it back.
    const isRemaking =
      port.isBeingRestored ||
      this.ports
        .filter((each) => each === port || (port.claim && each.claim === port.claim))
        .some(({ calls }) => calls.some(({ verb, ended }) => verb === 'ADD' && ended === Infinity));
    for (const [record, excuse] of lapsed)
      if (!missing.includes(record) && !(isRemaking && excuse === 'records-lost')) lapsed.delete(record);
    const { version, marked, containerid } = this.#reservationsOf(lease)[0] ?? {};
    if (marked && grant.shaken) this.#markedAtLoss.add(lease);
    else if (!marked) this.#markedAtLoss.delete(lease);
    // The fork's role can renew an earlier sandbox's reservation, which a rollback has brought back, only by deleting it.
    const isOutdated = this.#forkRole && grant.shaken && containerid !== port.attachment.containerId;
    if (version && (isOutdated || lapsed.get('entry') === 'records-lost')) this.#aloneAt.set(lease, version);
    else if (version && version !== this.#aloneAt.get(lease)) this.#aloneAt.delete(lease);
  }

  /** In the address layout, the sole record stands for the entry too. */
  #entryOf({ address, source }: AllocatedAddress) {
    return holdingsIn(this.#server).get(`${source.pool.name} ${formatAddress(address)}`);
  }

  #reservationsOf({ address, source: { pool } }: AllocatedAddress) {
    const names = pool.reservations ? reservationNames(pool.networkName, address) : [];
    return names
      .flatMap((name) => this.#server.find({ plural: RESERVATIONS, namespace: NAMESPACE, name }) ?? [])
      .map((each) => ({
        ...each.spec,
        version: each.metadata.resourceVersion,
        marked: isMarked(each),
        plain: each.metadata.annotations['whereabouts.cni.cncf.io/sticky'] === 'false',
        place: placeOf(each),
      }));
  }

  #missingRecords({ port, kept }: Grant, lease: AllocatedAddress): RecordKind[] {
    const missing: RecordKind[] = [];
    const entry = this.#entryOf(lease);
    // After a loss, the late ADD of a deleted pod may store a plain record where a sticky one was.
    const isPlain = kept && !port.claim && this.#reservationsOf(lease).some(({ plain }) => plain);
    const isIts = (each) => names(each, port) && each.place.startsWith(`${lease.source.pool.name} `);
    // The operator does not know the container ID of what it restores.
    const anyId = kept || port.claim || entry?.id.startsWith('restored-');
    if (
      !entry ||
      entry.provisional ||
      isPlain ||
      !names(entry, port) ||
      (!anyId && entry.id !== port.attachment.containerId)
    )
      missing.push('entry');
    if (
      lease.source.pool.reservations &&
      (entry?.provisional || isPlain || !this.#reservationsOf(lease).some(isIts))
    )
      missing.push('reservation');
    const claim = port.claim && this.#cluster.claim(port.claim);
    if (
      claim &&
      this.#claimUids.get(port) === claim.metadata.uid &&
      !this.#cluster.lists(port.claim!, lease.address)
    )
      missing.push('line in the claim');
    return missing;
  }

  #checkShape(port: Port, leases: readonly AllocatedAddress[], hasAdditional: boolean): void {
    const { pools, rangeSelection } = port.network;
    const ranges = pools.length > 0 ? this.#cluster.rangesOfPools() : port.network.ranges;
    const wrong = (what: string) =>
      this.#scheduler.fail('answer', `${describePort(port)} got ${listOf({ leases })}: ${what}`);
    const texts = leases.map(({ address }) => formatAddress(address));
    const families = new Set(ranges.map(({ subnet }) => subnet.family));
    if (new Set(texts).size !== (rangeSelection === 'all' ? ranges.length : families.size))
      wrong('the wrong number');
    // What a pool offers changes, so that is judged when a record is made.
    if (
      pools.length === 0 &&
      !leases.every(({ address }) => ranges.some((range) => canHandOut(range, address)))
    )
      wrong('outside the ranges');
    if (port.requested && !hasAdditional && !texts.includes(port.requested))
      wrong(`it requested ${port.requested}`);
  }

  #isWanted({ claim, pod }: Port, add: CallRecord): boolean {
    const letGoAt = this.#letGoAt.get(claim ?? pod.name) ?? 0;
    if (add.began < this.#rolledBackAt) return false;
    return claim ? letGoAt < add.began : letGoAt < pod.created;
  }
}
