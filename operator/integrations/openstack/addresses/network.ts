// One network's ports, as one pass of one pool has read and changed them.
import { inParallel } from '../../../../lib/concurrency.ts';
import type { Neutron, Pair, Port } from '../cloud/neutron.ts';
import type { Refused } from '../cloud/service.ts';
import type { Problem } from '../problem.ts';
import type { PoolTags } from '../tags.ts';
import { addressesOf, pairKey } from './ports.ts';

const WRITES_AT_ONCE = 4;
const POLICY =
  "On another project's network, the cloud's policy has to allow fixed addresses and address pairs";

export class NetworkState {
  readonly neutron: Neutron;
  readonly tags: PoolTags;
  readonly #ports: Map<string, Port>;
  readonly #marks: Set<string>;
  /** The first write whose outcome is unknown. */
  failure: Error | undefined;

  /** `remembered` are the marks of the last pass, which outlive a port that someone has deleted. */
  constructor(neutron: Neutron, tags: PoolTags, ports: readonly Port[], remembered: Iterable<string> = []) {
    this.neutron = neutron;
    this.tags = tags;
    this.#ports = new Map(ports.map((port) => [port.id, port]));
    this.#marks = new Set([...remembered, ...ports.flatMap((port) => tags.marksOn(port))]);
  }

  get ports(): Port[] {
    return [...this.#ports.values()];
  }

  /** By address. */
  ownPorts(): Map<string, Port> {
    const own = this.ports.filter((port) => this.owns(port));
    return new Map(own.flatMap((port) => addressesOf(port).map((address) => [address, port])));
  }

  byId(id: string): Port | undefined {
    return this.#ports.get(id);
  }

  latest(port: Port): Port {
    return this.#ports.get(port.id) ?? port;
  }

  put(port: Port): Port {
    this.#ports.set(port.id, port);
    for (const mark of this.tags.marksOn(port)) this.#marks.add(mark);
    return port;
  }

  drop({ id }: Port): void {
    this.#ports.delete(id);
  }

  /** A port that someone has attached to a machine is theirs, whatever its tags say. */
  owns(port: Port): boolean {
    return !port.device_id && (this.tags.areOn(port) || port.description === this.tags.unfinished);
  }

  markOf(port: Port, pair: Pair): string {
    return this.tags.markOf(port.id, pairKey(pair));
  }

  ownsPair(port: Port, pair: Pair): boolean {
    return this.#marks.has(this.markOf(port, pair));
  }

  /** Those of the pairs that are ours and in place. */
  liveMarks(): Set<string> {
    const all = this.ports.flatMap((port) =>
      port.allowed_address_pairs.map((pair) => this.markOf(port, pair)),
    );
    return this.#marks.intersection(new Set(all));
  }

  /** After a failure the remaining items are left, since each might wait a minute. The pass goes on to its next part. */
  async each<Item>(items: readonly Item[], write: (item: Item) => Promise<unknown>): Promise<void> {
    let hasFailed = false;
    await inParallel(items, WRITES_AT_ONCE, async (item) => {
      if (hasFailed) return;
      await write(item).catch((error: unknown) => {
        hasFailed = true;
        this.failure ??= error as Error;
      });
    });
  }
}

export const problemOf = (action: string, { status, message }: Refused): Problem =>
  status === 403
    ? { reason: 'Forbidden', message: `Neutron forbids this project to ${action}. ${POLICY}` }
    : { reason: 'OpenStackRefused', message: `Cannot ${action}: ${message}` };
