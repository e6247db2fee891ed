import { formatAddress } from '../../../lib/address/address.ts';
import { contains } from '../../../lib/address/cidr.ts';
import type { Exclusion } from '../../../lib/config/bounds.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { some } from '../../../lib/words.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { PoolMirror, PoolWork } from '../common/pool-mirror.ts';
import { Refusal } from '../common/refusal.ts';
import {
  addressesAt,
  addressesDescribed,
  addressesIn,
  applyChanges,
  type Changes,
  holderOf,
  rangesIn,
} from './addresses.ts';
import { MOST_FILTER_VALUES, type NetBox, netBoxFrom } from './client.ts';
import { checkPrefixes, findTags, findTenant, findVrf } from './lookup.ts';
import { isForeign, isMadeBy, looksSame, planChanges, signatureOf, type Template } from './plan.ts';
import { prefixesOf } from './prefixes.ts';

type Work = PoolWork<'netbox'>;

/** What a pool's last sync went by. It only narrows what the next one reads. */
interface Synced {
  readonly netbox: NetBox;
  readonly generation?: number;
  readonly template: Template;
  readonly ranges: readonly Exclusion[];
  readonly wanted: ReadonlyMap<string, Allocation>;
}

const byAddress = (allocations: readonly Allocation[]) =>
  new Map(allocations.map((each) => [formatAddress(each.address), each]));

const sparedIn = ({ unconfirmed }: Work) => new Set(byAddress(unconfirmed).keys());

/** Where a pool's addresses can be. Those from a range that it has lost are still on the wire. */
function reachOf({ pool, settings, allocations }: Work) {
  const prefixes = prefixesOf(pool, settings.prefixes);
  const outside = allocations.filter(({ address }) => !prefixes.some((each) => contains(each, address)));
  return [...prefixes, ...outside.map((each) => each.pool.subnet)];
}

/** Each change and deletion follows a read of the object in the same sync, which shows that it is still ours. */
export class NetBoxMirror implements PoolMirror<'netbox'> {
  readonly name = 'netbox';
  /** No pod waits for NetBox, so fewer requests matter more than quick ones. */
  readonly longestGatherMs = 5000;
  readonly #cluster: string;
  readonly #connect: () => Promise<NetBox>;
  readonly #written;
  readonly #synced = new Map<string, Synced>();

  constructor(context: OperatorContext, cluster: string) {
    this.#cluster = cluster;
    this.#connect = netBoxFrom(context, this.name);
    const help = 'IP addresses that were created, updated or removed in NetBox.';
    this.#written = context.metrics.counter('whereabouts_netbox_addresses_written_total', help, 'operation');
  }

  async sync(work: Work): Promise<void> {
    const netbox = await this.#connect();
    const { name, generation } = work.pool;
    const last = this.#synced.get(name);
    const isSame = last?.netbox === netbox && last.generation === generation;
    const synced = await (isSame && !work.isFull
      ? this.#syncChanged(work, last)
      : this.#syncAll(work, netbox, !isSame));
    this.#synced.set(name, synced);
  }

  async remove(pool: string): Promise<void> {
    const netbox = await this.#connect();
    this.#synced.delete(pool);
    const remove = (await this.#findEverywhere(netbox, pool)).map(({ id }) => id);
    await this.#apply(netbox, { create: [], update: [], remove });
  }

  /** `mayHaveMoved`: the pool may have addresses in a prefix or VRF that it no longer names. */
  async #syncAll(work: Work, netbox: NetBox, mayHaveMoved: boolean): Promise<Synced> {
    const { pool, settings } = work;
    const author = { cluster: this.#cluster, pool: pool.name, network: pool.networkName };
    const vrf = await findVrf(netbox, settings.vrf);
    await checkPrefixes(netbox, prefixesOf(pool, settings.prefixes), vrf, settings.vrf);
    const ranges = await rangesIn(netbox, vrf);
    const found = await addressesIn(netbox, vrf, reachOf(work));
    const foreign = found.filter((each) => isForeign(each, author));
    // Before the tenant and the tags: a mistake in those must not let pods take others' addresses.
    await work.learn([...ranges, ...foreign.map((each) => holderOf(netbox, each))]);

    const tenant = await findTenant(netbox, settings.tenant);
    const template = { ...author, vrf, tenant, tags: await findTags(netbox, settings.tags) };
    const [wanted, spared] = [byAddress(work.allocations), sparedIn(work)];
    const changes = planChanges({ template, wanted, spared, found, ranges });
    const seen = new Set(found.map(({ id }) => id));
    const strays = (mayHaveMoved ? await this.#findEverywhere(netbox, pool.name) : [])
      .filter(({ id, address }) => !seen.has(id) && !spared.has(formatAddress(address)))
      .map(({ id }) => id);
    await this.#apply(netbox, { ...changes, remove: [...changes.remove, ...strays] });
    return { netbox, generation: pool.generation, template, ranges, wanted };
  }

  async #syncChanged(work: Work, last: Synced): Promise<Synced> {
    const { netbox, template, ranges } = last;
    const now = byAddress(work.allocations);
    const hosts = [...now.keys(), ...last.wanted.keys()];
    const changed = new Set(hosts.filter((host) => !looksSame(now.get(host), last.wanted.get(host))));
    // For a burst, whole pages take fewer requests than filters do.
    const isBurst = changed.size > MOST_FILTER_VALUES * Math.max(1, now.size / 1000);
    const reach = [
      ...reachOf(work),
      ...[...changed].flatMap((host) => last.wanted.get(host)?.pool.subnet ?? []),
    ];
    const near = await (isBurst
      ? addressesIn(netbox, template.vrf, reach)
      : addressesAt(netbox, template.vrf, [...changed]));
    const found = near.filter(({ address }) => changed.has(formatAddress(address)));
    const wanted = new Map(now.entries().filter(([host]) => changed.has(host)));
    await this.#apply(netbox, planChanges({ template, wanted, spared: sparedIn(work), found, ranges }));
    return { ...last, wanted: now };
  }

  async #findEverywhere(netbox: NetBox, pool: string) {
    const author = { cluster: this.#cluster, pool };
    return (await addressesDescribed(netbox, signatureOf(author))).filter((each) => isMadeBy(each, author));
  }

  async #apply(netbox: NetBox, changes: Changes): Promise<void> {
    const reasons = await applyChanges(netbox, changes, (operation, count) =>
      this.#written.inc({ operation }, count),
    );
    if (reasons.length > 0) throw new Refusal('Rejected', `NetBox has refused a write: ${some(reasons, 2)}`);
  }
}
