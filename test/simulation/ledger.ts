import { type Address, formatAddress, sameAddress } from '../../lib/address/address.ts';
import { formatCidr } from '../../lib/address/cidr.ts';
import { canHandOut } from '../../lib/config/ranges.ts';
import type { Lease } from '../../lib/ipam/add.ts';
import { reservationNames } from '../../lib/records/names.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { ApiServer } from './api-server.ts';
import { type Cluster, entriesOf, isRetained, isStateful, NAMESPACE, POD_NAMESPACE } from './cluster.ts';
import { type CallRecord, describePort, type Port } from './sandbox.ts';
import type { Scheduler } from './scheduler.ts';

interface Grant {
  readonly port: Port;
  readonly leases: readonly Lease[];
}

const listOf = ({ leases }: Grant) =>
  leases
    .map(({ address }) => formatAddress(address))
    .sort()
    .join(', ');
const podrefOf = ({ claim, pod }: Port) => `${POD_NAMESPACE}/${claim ? `ipamclaim:${claim}` : pod.name}`;
const sameSlot = (a: Port, b: Port) =>
  a.pod.name === b.pod.name && a.attachment.ifName === b.attachment.ifName;

/** What callers were told and may rely on. It knows the calls and the stored objects, and nothing of the protocol. */
export class Ledger {
  /** The nodes on which a GC failed, and so may have left a delete in flight. */
  readonly failedGcs = new Set<string>();
  readonly ports: Port[] = [];
  /** Pool, address and container ID of what was given out on a network with `reuse_delay`. */
  readonly mustRest = new Set<string>();
  /** When the first GC began. */
  collectedAt = Infinity;
  readonly #scheduler: Scheduler;
  readonly #server: ApiServer;
  readonly #cluster: Cluster;
  readonly #forkRole: boolean;
  readonly #inUse = new Map<Port, Grant>();
  /** Sticky and claimed addresses, which outlast their sandboxes. */
  readonly #kept = new Map<string, Grant>();
  /** When each claim was last deleted, or each pod name scaled away. */
  readonly #letGoAt = new Map<string, number>();
  /** The claim that each sandbox found, which may since have been deleted and made again. */
  readonly #claimUids = new Map<Port, string | undefined>();
  #events = 0;

  constructor(scheduler: Scheduler, server: ApiServer, cluster: Cluster, forkRole = false) {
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
    if (verb === 'DEL' || this.#mayUndo(port, record)) this.#inUse.delete(port);
    for (const [owner, { port: holder }] of this.#kept)
      if (!holder.claim && this.#isExposed(holder)) this.#kept.delete(owner);
    return record;
  }

  end(record: CallRecord): void {
    record.ended = this.tick();
  }

  granted(port: Port, add: CallRecord, leases: readonly Lease[]): void {
    const grant = { port, leases };
    this.#checkShape(grant);
    // Notes put the calls of several processes in order. Without them, an ADD beside a DEL promises nothing.
    const undoes = (call: CallRecord) =>
      call.verb === 'DEL' && (port.pod.node.plan.notes ? call.began : call.ended) > add.began;
    if (port.calls.some(undoes) || this.#mayUndo(port, add) || !this.#mayRely(port)) return;

    const owner = port.claim ?? `${port.pod.name} ${port.attachment.ifName}`;
    const lasts = port.claim
      ? this.#cluster.claim(port.claim)
      : port.network.sticky && isStateful(port.pod.name);
    const earlier = this.#inUse.get(port) ?? (lasts && this.#kept.get(owner));
    if (earlier && listOf(earlier) !== listOf(grant))
      this.#scheduler.fail(
        'changed',
        `${describePort(port)} had ${listOf(earlier)} and got ${listOf(grant)}`,
      );
    this.#inUse.set(port, grant);
    if (port.network.reuseDelayMs > 0 && port.network.reservations && !this.#forkRole && !port.claim)
      for (const { address, source } of leases)
        this.mustRest.add(`${source.pool.name} ${formatAddress(address)} ${port.attachment.containerId}`);
    if (lasts && this.#isWanted(port, add)) this.#kept.set(owner, grant);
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

  addressesOf(port: Port): Address[] | undefined {
    return this.#mayRely(port) ? this.#inUse.get(port)?.leases.map(({ address }) => address) : undefined;
  }

  /** No address has two owners, and each has all its records. */
  check(): void {
    for (const port of this.#inUse.keys()) if (!this.#mayRely(port)) this.#inUse.delete(port);
    const owners = new Map<string, Port>();
    for (const [grants, bySandbox] of [
      [this.#inUse, true],
      [this.#kept, false],
    ] as const) {
      for (const { port, leases } of grants.values()) {
        for (const lease of leases) {
          const { pool } = lease.source;
          const key = `${formatAddress(lease.address)} in ${pool.reservations ? `"${pool.networkName}"` : pool.name}`;
          const other = owners.get(key) ?? port;
          if (port.claim ? other.claim !== port.claim : !sameSlot(port, other))
            this.#scheduler.fail(
              'duplicate',
              `${describePort(other)} and ${describePort(port)} both have ${key}`,
            );
          owners.set(key, port);
          this.#checkRecords(port, lease, bySandbox && !port.claim);
        }
      }
    }
  }

  #checkRecords(port: Port, { address, source: { pool } }: Lease, bySandbox: boolean): void {
    const find = (plural: string, name: string) => this.#server.find({ plural, namespace: NAMESPACE, name });
    const lacks = (record: string) =>
      this.#scheduler.fail(
        'unrecorded',
        `${describePort(port)} has ${formatAddress(address)} without its ${record}`,
      );
    const claim = port.claim && this.#cluster.claim(port.claim);
    if (
      claim &&
      this.#claimUids.get(port) === claim.metadata.uid &&
      !claim.status?.ips.includes(formatCidr(address))
    )
      lacks('line in the claim');
    const entry = entriesOf(find('ippools', pool.name)).find((each) => sameAddress(each.address, address));
    if (entry?.podref !== podrefOf(port) || (bySandbox && entry.id !== port.attachment.containerId))
      lacks('entry');
    const reservations = reservationNames(pool.networkName, address).map((name) => find(RESERVATIONS, name));
    if (pool.reservations && !reservations.some((each) => each?.spec.podref === podrefOf(port)))
      lacks('reservation');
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

  /**
   * Whether one ADD may undo another of the same attachment: by its rollback, which only a note prevents, or by renewing
   * the reservation, which under the fork's role means deleting it. A note shows when that is not needed.
   */
  #mayUndo({ pod, calls }: Port, add: CallRecord): boolean {
    const overlaps = (other: CallRecord) => other !== add && other.verb === 'ADD' && other.ended > add.began;
    const { notes } = pod.node.plan;
    if (calls.some(overlaps)) return this.#forkRole || !notes;
    return this.#forkRole && (!notes || this.failedGcs.has(pod.node.name));
  }

  #mayRely(port: Port): boolean {
    return port.pod.runs && !port.replaced && !this.#isExposed(port);
  }

  /** Whether an older sandbox's ADD ran so late, and knew so little, that it had to take itself for the newer. */
  #isExposed(port: Port): boolean {
    const [first] = port.calls;
    return this.ports.some((old) => {
      if (!first || !sameSlot(old, port) || old === port) return false;
      // A caller without a UID may take a sticky address for a pod that is gone, and so as a plain one.
      if (old.age > port.age) return old.pod.plan.withoutUid && old.calls.length > 0;
      if (!old.calls.some(({ verb, ended }) => verb === 'ADD' && ended > first.began)) return false;
      const { node, plan } = old.pod;
      const toldByUid = old.pod !== port.pod && !plan.withoutUid;
      const toldByNotes =
        node === port.pod.node && node.plan.notes && old.calls[0].beganMs + 1 <= first.beganMs;
      return !toldByUid && !toldByNotes;
    });
  }
}
