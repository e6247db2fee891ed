import { type Address, formatAddress, sameAddress } from '../../lib/address/address.ts';
import { formatCidr } from '../../lib/address/cidr.ts';
import { canHandOut } from '../../lib/config/ranges.ts';
import type { Lease } from '../../lib/ipam/add.ts';
import { reservationNames } from '../../lib/records/names.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { ApiServer } from './api-server.ts';
import { type Cluster, entriesOf, isRetained, isStateful, NAMESPACE, POD_NAMESPACE } from './cluster.ts';
import type { Excuse } from './excuses.ts';
import { Lapses, type RecordKind } from './lapses.ts';
import { type CallRecord, describePort, type Port, sameSlot } from './sandbox.ts';
import type { Scheduler } from './scheduler.ts';

interface Grant {
  readonly port: Port;
  readonly add: CallRecord;
  readonly leases: readonly Lease[];
  /** Sticky or claimed, as opposed to in use by the sandbox. */
  readonly kept: boolean;
  /** The records that are missing now, each with its excuse. */
  readonly lapsed: Map<Lease, Map<RecordKind, Excuse>>;
}

interface Ownership {
  readonly grant: Grant;
  readonly lease: Lease;
}

const mayRely = ({ pod, replaced }: Port) => pod.runs && !replaced;
const excuseOf = ({ lapsed }: Grant) => [...lapsed.values()].flatMap((each) => [...each.values()])[0];
const listOf = ({ leases }: Grant) =>
  leases
    .map(({ address }) => formatAddress(address))
    .sort()
    .join(', ');
const podrefOf = ({ claim, pod }: Port) => `${POD_NAMESPACE}/${claim ? `ipamclaim:${claim}` : pod.name}`;

/** What callers were told and may rely on. It knows the calls and the stored objects, and nothing of the protocol. */
export class Ledger {
  readonly ports: Port[] = [];
  readonly lapses: Lapses;
  /** By pool, address and container ID: what was given out on a network with `reuse_delay`. */
  readonly mustRest = new Map<string, Port>();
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
  #events = 0;

  constructor(scheduler: Scheduler, server: ApiServer, cluster: Cluster, forkRole = false) {
    this.lapses = new Lapses(this.ports, forkRole);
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

  granted(port: Port, add: CallRecord, leases: readonly Lease[]): void {
    const grantOf = (kept: boolean): Grant => ({
      port,
      add,
      leases,
      kept,
      lapsed: new Map(leases.map((lease) => [lease, new Map()])),
    });
    const grant = grantOf(false);
    this.#checkShape(grant);
    if (port.calls.some(({ verb, began }) => verb === 'DEL' && began > add.began) || !mayRely(port)) return;

    const owner = port.claim ?? `${port.pod.name} ${port.attachment.ifName}`;
    const lasts = port.claim
      ? this.#cluster.claim(port.claim)
      : port.network.sticky && isStateful(port.pod.name);
    const earlier = this.#inUse.get(port) ?? (lasts && this.#kept.get(owner));
    if (earlier && listOf(earlier) !== listOf(grant))
      this.#scheduler.fail(
        'changed',
        `${describePort(port)} had ${listOf(earlier)} and got ${listOf(grant)}`,
        excuseOf(earlier),
      );
    this.#inUse.set(port, grant);
    if (port.network.reuseDelayMs > 0)
      for (const lease of leases) {
        const id = port.claim ? this.#entryOf(lease)?.id : port.attachment.containerId;
        this.mustRest.set(`${lease.source.pool.name} ${formatAddress(lease.address)} ${id}`, port);
      }
    if (lasts && this.#isWanted(port, add)) this.#kept.set(owner, grantOf(true));
  }

  /** A claim is deleted, or a pod name is scaled away. */
  letGo(name: string): void {
    this.#letGoAt.set(name, this.tick());
    for (const owner of this.#kept.keys())
      if (owner.split(' ')[0] === name && !isRetained(name)) this.#kept.delete(owner);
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
    const owners = new Map<string, Ownership[]>();
    for (const grant of [...this.#inUse.values(), ...this.#kept.values()]) {
      for (const lease of grant.leases) {
        this.#checkRecords(grant, lease);
        const { pool } = lease.source;
        const key = `${formatAddress(lease.address)} in ${pool.reservations ? `"${pool.networkName}"` : pool.name}`;
        const others = owners.get(key) ?? [];
        for (const other of others) this.#checkPair(key, other, { grant, lease });
        owners.set(key, [...others, { grant, lease }]);
      }
    }
  }

  /** Two owners are excused only while one lacks, with an excuse, the very record that keeps them apart. */
  #checkPair(key: string, ...pair: [Ownership, Ownership]): void {
    const [a, b] = pair.map(({ grant }) => grant.port);
    if (a.claim || b.claim ? a.claim === b.claim : sameSlot(a, b)) return;
    const [poolA, poolB] = pair.map(({ lease }) => lease.source.pool.name);
    const barrier = poolA === poolB ? 'entry' : 'reservation';
    const open = pair.some(({ grant, lease }) => grant.lapsed.get(lease)!.has(barrier));
    const message = `${describePort(a)} and ${describePort(b)} both have ${key}`;
    this.#scheduler.fail('duplicate', message, open ? 'duplicate-while-unrecorded' : undefined);
  }

  #checkRecords(grant: Grant, lease: Lease): void {
    const { port } = grant;
    const lapsed = grant.lapsed.get(lease)!;
    const missing = this.#missingRecords(grant, lease);
    for (const record of missing) {
      // An address that lacks one record may lose the others to whoever finds it free.
      const excuse =
        lapsed.get(record) ?? this.lapses.excuseFor({ ...grant, record }) ?? [...lapsed.values()][0];
      if (excuse) lapsed.set(record, excuse);
      const message = `${describePort(port)} has ${formatAddress(lease.address)} without its ${record}`;
      this.#scheduler.fail('unrecorded', message, excuse);
    }
    for (const record of lapsed.keys()) if (!missing.includes(record)) lapsed.delete(record);
  }

  #entryOf({ address, source }: Lease) {
    const pool = this.#server.find({ plural: 'ippools', namespace: NAMESPACE, name: source.pool.name });
    return entriesOf(pool).find((each) => sameAddress(each.address, address));
  }

  #missingRecords({ port, kept }: Grant, lease: Lease): RecordKind[] {
    const {
      address,
      source: { pool },
    } = lease;
    const find = (plural: string, name: string) => this.#server.find({ plural, namespace: NAMESPACE, name });
    const missing: RecordKind[] = [];
    const entry = this.#entryOf(lease);
    const bySandbox = !kept && !port.claim;
    if (entry?.podref !== podrefOf(port) || (bySandbox && entry.id !== port.attachment.containerId))
      missing.push('entry');
    const reservations = reservationNames(pool.networkName, address).map((name) => find(RESERVATIONS, name));
    if (pool.reservations && !reservations.some((each) => each?.spec.podref === podrefOf(port)))
      missing.push('reservation');
    const claim = port.claim && this.#cluster.claim(port.claim);
    if (
      claim &&
      this.#claimUids.get(port) === claim.metadata.uid &&
      !claim.status?.ips.includes(formatCidr(address))
    )
      missing.push('line in the claim');
    return missing;
  }

  #checkShape(grant: Grant): void {
    const { port, leases } = grant;
    const { ranges, rangeSelection } = port.network;
    const wrong = (what: string) =>
      this.#scheduler.fail('answer', `${describePort(port)} got ${listOf(grant)}: ${what}`);
    const texts = leases.map(({ address }) => formatAddress(address));
    const families = new Set(ranges.map(({ subnet }) => subnet.family));
    if (new Set(texts).size !== (rangeSelection === 'all' ? ranges.length : families.size))
      wrong('the wrong number');
    if (!leases.every(({ address }) => ranges.some((range) => canHandOut(range, address))))
      wrong('outside the ranges');
    if (port.requested && !texts.includes(port.requested)) wrong(`it requested ${port.requested}`);
  }

  #isWanted({ claim, pod }: Port, add: CallRecord): boolean {
    const letGoAt = this.#letGoAt.get(claim ?? pod.name) ?? 0;
    return claim ? letGoAt < add.began : letGoAt < pod.created;
  }
}
