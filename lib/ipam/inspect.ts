import { formatAddress, sameAddress } from '../address/address.ts';
import { type Cidr, formatCidr } from '../address/cidr.ts';
import { firstFree, longestRested } from '../allocation/choose.ts';
import { type Demand, planDemands, type Source } from '../allocation/demand.ts';
import { exhaustion } from '../allocation/exhaustion.ts';
import type { Attachment } from '../cni/call.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import { describeOwner } from '../records/owner.ts';
import { type Entry, POOL_LIMIT_BYTES } from '../records/pool.ts';
import { belongsTo } from '../records/reservation.ts';
import type { Context } from './addition.ts';
import { readReservations } from './reservations.ts';
import { poolsFor, sourcesFor } from './sources.ts';
import { isVacant, type Reserved } from './survey.ts';
import { identifyTenant, relationOf } from './tenant.ts';

/** CHECK: each address that the attachment needs is recorded for it and, if `previous` is given, is in there. */
export async function check(
  context: Context,
  network: Network,
  attachment: Attachment,
  previous?: readonly Cidr[],
): Promise<void> {
  const { store, node } = context;
  const [tenant, sources] = await Promise.all([
    identifyTenant(store.api, network, attachment),
    sourcesFor(store, network, node),
  ]);
  const isHeld = (entry: Entry): boolean => {
    const relation = relationOf(tenant, entry);
    return relation === 'own' || (relation === 'related' && entry.id === attachment.containerId);
  };
  const demands = planDemands(sources, network.rangeSelection);
  // A claim has the addresses that it lists, which may be fewer than the network's ranges.
  let needed = Math.min(tenant.claim?.status?.ips?.length || Infinity, demands.length);
  const seen = new Set<string>();
  const problems: string[] = [];
  for (const demand of demands) {
    const pools = network.slice
      ? (await poolsFor(store, network, node)).filter((pool) => pool.node !== undefined)
      : demand.sources.map(({ pool }) => pool);
    const held = await Promise.all(
      pools.map(async (pool) => {
        const prefix = (network.slice ? demand.sources[0].range : pool).subnet.prefix;
        const entries = [...((await store.readPool(pool))?.entries.values() ?? [])].filter(isHeld);
        return entries.map((entry) => ({ pool, entry, cidr: { ...entry.address, prefix } }));
      }),
    ).then((all) => all.flat().filter(({ cidr }) => !seen.has(formatAddress(cidr))));
    const match = held.find(
      ({ cidr }) => previous?.some((each) => sameAddress(each, cidr) && each.prefix === cidr.prefix) ?? true,
    );
    if (!match) {
      const names = pools.map(({ name }) => name).join(' or ');
      problems.push(
        held[0]
          ? `its address ${formatCidr(held[0].cidr)} is not in prevResult`
          : `pool ${names} has no entry for it`,
      );
      continue;
    }
    const { pool, entry } = match;
    seen.add(formatAddress(entry.address));
    const reservations = pool.reservations
      ? await readReservations(store, pool.networkName, entry.address)
      : [];
    const rival = reservations.find((each) => !belongsTo(each, pool.name, entry));
    if (rival)
      problems.push(
        `its address ${formatAddress(entry.address)} is reserved for ${describeOwner(rival.podref, rival.ifname)}`,
      );
    else needed--;
  }
  if (needed <= 0) return;
  const subject = `interface ${attachment.ifName} of container ${attachment.containerId}`;
  throw new CniError(Code.invalidConfig, `${subject} is not as ADD left it: ${problems.join('; ')}`);
}

/** STATUS: throws when an ADD on this node could not be served now. */
export async function status(context: Context, network: Network): Promise<void> {
  const sources = await sourcesFor(context.store, network, context.node);
  if (!network.failsStatusWhenFull) {
    // It still answers for the API server.
    await Promise.all(sources.slice(0, 1).map(({ pool }) => context.store.readPool(pool)));
    return;
  }
  const spokenFor = new Set<string>();
  const hasRoom = async ({ sources: options }: Demand): Promise<boolean> => {
    for (const source of options) if (await claimVacancy(context, source, spokenFor)) return true;
    return false;
  };
  for (const demand of planDemands(sources, network.rangeSelection)) {
    if (!(await hasRoom(demand))) throw new CniError(Code.unavailable, exhaustion(demand));
  }
}

async function claimVacancy(
  { store, survey }: Context,
  source: Source,
  spokenFor: Set<string>,
): Promise<boolean> {
  const { pool: ref, range } = source;
  const pool = await store.readPool(ref);
  if (pool && (pool.metadata.deletionTimestamp || pool.bytes > POOL_LIMIT_BYTES)) return false;
  const nowMs = store.api.clock.now();
  const addressOf = (value: bigint) => ({ family: ref.subnet.family, value });
  const vacancy = (reserved: Reserved) => {
    const avoided = (value: bigint) =>
      !!pool?.blocked.has(value) || spokenFor.has(formatAddress(addressOf(value))) || reserved(value);
    const occupancy = {
      entries: pool?.entries ?? new Map<never, never>(),
      lowest: pool?.range.value,
      avoided,
      nowMs,
    };
    return firstFree(range, occupancy) ?? longestRested(range, occupancy);
  };
  let value = vacancy(() => false);
  if (value !== undefined && ref.reservations) {
    const found = await readReservations(store, ref.networkName, addressOf(value));
    if (!found.every((each) => isVacant(each, ref.name, nowMs)))
      value = vacancy(await survey.reservedIn(store, source, () => false));
  }
  if (value !== undefined) spokenFor.add(formatAddress(addressOf(value)));
  return value !== undefined;
}
