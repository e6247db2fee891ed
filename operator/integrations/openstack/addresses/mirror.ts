import { formatAddress } from '../../../../lib/address/address.ts';
import { KeyedMutex } from '../../../../lib/concurrency.ts';
import type { Allocation } from '../../../../lib/store/allocation.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import type { Cache } from '../../../runtime/watch-cache.ts';
import type { PoolMirror, PoolWork } from '../../common/pool-mirror.ts';
import { Refusal } from '../../common/refusal.ts';
import type { Connect } from '../cloud/connect.ts';
import type { Neutron, Port } from '../cloud/neutron.ts';
import type { Problem } from '../problem.ts';
import { partOf, poolsOn, PoolTags } from '../tags.ts';
import { assignmentsOf } from './assignments.ts';
import { clear, converge, type Verdict } from './converge.ts';
import { asHolders, othersOn } from './holders.ts';
import { NetworkState } from './network.ts';
import { type Machine, nodePortsIn } from './nodes.ts';
import { TAKEN } from './own-ports.ts';
import { WAITING } from './pair-plan.ts';
import type { PlacedPod } from './pods.ts';
import { addressesOf } from './ports.ts';
import { findSite, type Site } from './site.ts';

/** How long an address is avoided after Neutron has refused it, for a port that this project cannot see. */
const UNSEEN_MS = 60 * 60_000;
const MOST_QUOTED = 3;

export interface MirrorParts {
  readonly connect: Connect;
  readonly clusterId: string;
  readonly pods: Cache<PlacedPod>;
  readonly machines: Cache<Machine>;
  /** Octavia makes the port of such an address. */
  readonly isVip: (allocation: Allocation) => boolean;
  /** Undefined when the pool has gone. */
  readonly onVerdicts: (pool: string, verdicts: readonly Verdict[] | undefined) => void;
}

/** What the last pass found. */
interface Memory {
  /** Unset while the pool's spec names nothing that can be used. */
  site?: Site;
  /** The network outside of which the pool has nothing. */
  onlyOn?: string;
  marks: ReadonlySet<string>;
  /** When Neutron refused each. */
  readonly unseen: Map<string, number>;
  counts: { readonly ports: number; readonly blocked: number };
}

/** Keeps each pool's addresses as ports, and as address pairs on their nodes. */
export class NeutronMirror implements PoolMirror<'openstack'> {
  readonly name = 'openstack';
  readonly #context: OperatorContext;
  readonly #parts: MirrorParts;
  readonly #memories = new Map<string, Memory>();
  /** Keeps the sweep from a pool that has just been made again. */
  readonly #mutex = new KeyedMutex();

  constructor(context: OperatorContext, parts: MirrorParts) {
    this.#context = context;
    this.#parts = parts;
    const gauge = (name: string, help: string, read: (memory: Memory) => number) =>
      context.metrics.collected(`whereabouts_openstack_${name}`, help, 'pool', () =>
        this.#memories.entries().map(([pool, memory]) => [pool, read(memory)]),
      );
    gauge('ports', "The pool's own ports.", ({ counts }) => counts.ports);
    gauge('address_pairs', "The pool's address pairs on the ports of nodes.", ({ marks }) => marks.size);
    gauge(
      'blocked_addresses',
      'Addresses of pods whose traffic is not allowed.',
      ({ counts }) => counts.blocked,
    );
  }

  /** Undefined until the addresses that others have there are known. */
  siteOf(pool: string): Site | undefined {
    return this.#memories.get(pool)?.site;
  }

  sync(work: PoolWork<'openstack'>): Promise<void> {
    return this.#mutex.run(partOf(work.pool.name), () => this.#sync(work));
  }

  async remove(pool: string): Promise<void> {
    const { neutron } = await this.#parts.connect();
    await this.#mutex.run(partOf(pool), () => this.#clear(neutron, pool));
    this.#memories.delete(pool);
    this.#parts.onVerdicts(pool, undefined);
  }

  /** Removes what pools have left that went without their finalizer, or before a create of theirs had landed. */
  async sweep(currentPools: () => Promise<readonly string[]>): Promise<void> {
    const { connect, clusterId } = this.#parts;
    const { neutron } = await connect();
    const traces = new Set((await neutron.ports({})).flatMap((port) => poolsOn(port, clusterId)));
    const current = async () => new Set((await currentPools()).map(partOf));
    for (const pool of traces.difference(await current()))
      await this.#mutex.run(pool, async () => {
        if (!(await current()).has(pool)) await this.#clear(neutron, pool);
      });
  }

  async #sync(work: PoolWork<'openstack'>): Promise<void> {
    const { pool, settings } = work;
    const { connect, clusterId, pods, machines, isVip, onVerdicts } = this.#parts;
    // Without them, every pair would look spare.
    if (pods.state !== 'listed' || machines.state !== 'listed')
      throw new Error('pods or nodes cannot be listed');
    const { neutron } = await connect();
    const memory = this.#memoryOf(pool.name);
    const site = await this.#site(neutron, work, memory);
    const ports = await neutron.ports({ network_id: site.networkId });
    const state = new NetworkState(neutron, new PoolTags(clusterId, pool.name), ports, memory.marks);

    const held = work.allocations.filter((each) => each.state !== 'cooling');
    const others = othersOn(state, site, nodePortsIn(ports, machines));
    const vips = new Set(held.filter(isVip).map(textOf));
    for (const address of ports.filter(isOctavias).flatMap(addressesOf))
      if (vips.has(address)) others.delete(address);
    const learn = () => work.learn(asHolders(new Map([...this.#unseen(memory, state), ...others])));
    await learn();
    memory.site = site;

    const assignments = assignmentsOf(
      held.filter((each) => !isVip(each)),
      pods,
    );
    const inputs = { pool, settings, site, assignments, machines };
    const unconfirmed = work.unconfirmed.map(textOf);
    const { verdicts, byAddress, problems } = await converge(state, {
      ...inputs,
      unconfirmed,
      taken: new Set(others.keys()),
    });
    memory.marks = state.liveMarks();
    memory.counts = {
      ports: state.ownPorts().size,
      blocked: verdicts.filter(({ problem }) => problem).length,
    };
    onVerdicts(pool.name, verdicts);
    const refused = [...byAddress].filter(([, { reason }]) => reason === TAKEN);
    for (const [address] of refused) memory.unseen.set(address, this.#context.api.clock.now());
    if (memory.unseen.size > 0) await learn();

    if (state.failure) throw state.failure;
    if (memory.onlyOn !== site.networkId) await this.#clear(neutron, pool.name, site.networkId);
    memory.onlyOn = site.networkId;
    // A clash has a condition of its own.
    refuseFor(problems.filter(({ reason }) => reason !== WAITING && reason !== TAKEN));
  }

  #memoryOf(pool: string): Memory {
    const memory = this.#memories.get(pool) ?? {
      marks: new Set(),
      unseen: new Map(),
      counts: { ports: 0, blocked: 0 },
    };
    this.#memories.set(pool, memory);
    return memory;
  }

  async #site(
    neutron: Neutron,
    { pool, settings, isFull }: PoolWork<'openstack'>,
    memory: Memory,
  ): Promise<Site> {
    if (memory.site && !isFull) return memory.site;
    return findSite(neutron, settings, pool).catch((error: unknown) => {
      if (error instanceof Refusal) memory.site = undefined;
      throw error;
    });
  }

  #unseen({ unseen }: Memory, state: NetworkState): [string, string][] {
    const [own, nowMs] = [state.ownPorts(), this.#context.api.clock.now()];
    for (const [address, atMs] of unseen)
      if (own.has(address) || nowMs - atMs > UNSEEN_MS) unseen.delete(address);
    return [...unseen.keys()].map((address) => [address, 'a port that this project cannot see']);
  }

  /** On every network but `spared`. */
  async #clear(neutron: Neutron, pool: string, spared?: string): Promise<void> {
    const ports = (await neutron.ports({})).filter((port) => port.network_id !== spared);
    const state = new NetworkState(
      neutron,
      new PoolTags(this.#parts.clusterId, pool),
      ports,
      this.#memories.get(pool)?.marks,
    );
    const problems = await clear(state);
    if (state.failure) throw state.failure;
    refuseFor(problems);
  }
}

const textOf = ({ address }: Allocation): string => formatAddress(address);

/** By the names that its two usual providers give a VIP's port. */
const isOctavias = ({ name }: Port): boolean => /^(octavia-lb|ovn-lb-vip)-/.test(name);

function refuseFor(problems: readonly Problem[]): void {
  const sorted = problems.toSorted((a, b) => a.message.localeCompare(b.message));
  const messages = [...new Set(sorted.map(({ message }) => message))];
  const more = messages.length > MOST_QUOTED ? [`${messages.length - MOST_QUOTED} more problems`] : [];
  if (sorted[0]) throw new Refusal(sorted[0].reason, [...messages.slice(0, MOST_QUOTED), ...more].join('. '));
}
