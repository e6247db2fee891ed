import { type Address, type Family, formatAddress } from '../address/address.ts';
import type { Cidr } from '../address/cidr.ts';
import { sizeOf } from '../address/spans.ts';
import { additionalSource } from '../allocation/additional.ts';
import { type Demand, planDemands, type Source } from '../allocation/demand.ts';
import { exhaustion } from '../allocation/exhaustion.ts';
import type { Attachment } from '../cni/call.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import { candidateSpans, canHandOut } from '../config/ranges.ts';
import { isApiError } from '../kube/api-error.ts';
import type { Entry } from '../records/pool.ts';
import { messageOf } from '../unknown.ts';
import { type Addition, type Context, Made } from './addition.ts';
import { claimedAddresses, recordInClaim } from './claims.ts';
import { LocalHolders } from './local-holders.ts';
import { Placement, POOL_SIZE_REMEDY, type Reach } from './placement.ts';
import { release } from './release.ts';
import { allSettled, POOLS_AT_ONCE, settleEach } from './settle.ts';
import { confirmSlice, SLICE_WAIT_MS, sourcesFor } from './sources.ts';
import { identifyTenant } from './tenant.ts';

/** An address whose records are all stored, with the prefix length that its result carries. */
export interface Lease {
  readonly address: Cidr;
  readonly source: Source;
}

/**
 * Gives an attachment its addresses, in the order of the network's ranges.
 * A requested address that no range hands out is recorded too, but is not in the result.
 * `admit` sees their families before anything is stored, and may throw.
 */
export async function add(
  context: Context,
  network: Network,
  attachment: Attachment,
  requested: readonly Address[],
  admit?: (families: Family[]) => void,
): Promise<Lease[]> {
  const { store, notes, node, kubeconfig } = context;
  const { containerId, ifName } = attachment;
  // Before the first wait, so that a DEL can cancel this call wherever it is held up.
  const subject = { containerId, ifName, network: network.name, node, kubeconfig };
  const ticket = notes.beginAdd(subject);
  const [tenant, sources] = await Promise.all([
    identifyTenant(store.api, network, attachment),
    sourcesFor(store, network, node, SLICE_WAIT_MS),
  ]);
  const additional = requested.flatMap((exact): Demand[] => {
    const source = additionalSource(network, exact);
    return source ? [{ sources: [source], exact }] : [];
  });
  const inRange = requested.filter((address) => !additional.some(({ exact }) => exact === address));
  const claimed = tenant.claim ? claimedAddresses(tenant.claim, inRange) : [];
  const demands =
    claimed.length > 0
      ? planDemands(sources, network.rangeSelection, claimed).filter(({ exact }) => exact)
      : planDemands(sources, network.rangeSelection, inRange);
  admit?.(demands.map(({ sources: [source] }) => source.range.subnet.family));
  const pools = new Map(
    [...sources, ...additional.flatMap((each) => each.sources)].map(({ pool }) => [pool.name, pool]),
  );
  ticket.plan([...pools.values()], { sticky: tenant.sticky, reuseDelayMs: network.reuseDelayMs });

  const local = new LocalHolders(context, tenant.holder);
  const addition = { ...context, network, tenant, ticket, local, made: new Made() };
  try {
    const recorded = await satisfyAll(addition, [...additional, ...demands]);
    const leases = recorded.slice(additional.length);
    await Promise.all(leases.map(({ source }) => confirmSlice(store, network, source.pool)));
    if (tenant.claim && attachment.pod) {
      await recordInClaim(
        store.api,
        tenant.claim,
        attachment.pod.name,
        leases.map(({ address }) => address),
      );
    }
    const places = recorded.map(({ address, source }) => ({ pool: source.pool, address }));
    // Another call may have given out an address since it was chosen, and its records been lost since.
    const findTaken = () => places.find(({ pool, address }) => local.holderOf(pool, address));
    let taken = findTaken();
    for (; local.needsVerifying; taken = findTaken()) await local.verify();
    if (taken)
      throw new CniError(
        Code.tryLater,
        `another sandbox of this node has ${formatAddress(taken.address)}, but no record of it`,
      );
    ticket.check();
    const pod = attachment.pod && { ...attachment.pod, uid: attachment.pod.uid ?? tenant.pod?.metadata.uid };
    notes.grant(ticket, subject, places, { holder: tenant.holder, pod });
    return leases;
  } catch (error) {
    if (!addition.made.wrote) ticket.refused();
    // Without an API server there is no rolling back. The DEL that follows a failed ADD clears up.
    else if (!isApiError(error, 'unavailable')) await rollBack(addition);
    if (isApiError(error, 'too-large'))
      throw new CniError(Code.tryLater, `${error.message}: ${POOL_SIZE_REMEDY}`);
    throw error;
  }
}

/**
 * The families go side by side. Within one, demands go in turn, because their ranges may overlap. One that looks
 * hopeless goes before all others, so that its refusal has nothing to undo.
 */
async function satisfyAll(addition: Addition, demands: readonly Demand[]): Promise<Lease[]> {
  const leases = new Map<Demand, Lease>();
  const familyOf = ({ sources }: Demand): Family => sources[0].range.subnet.family;
  const families = Map.groupBy(demands, familyOf);
  const inTurn = async (some: readonly Demand[]): Promise<void> => {
    for (const demand of some) {
      const others = families.get(familyOf(demand))?.filter((each) => each !== demand) ?? [];
      const spokenFor = new Set(
        others.flatMap((each) => (leases.get(each)?.address ?? each.exact)?.value ?? []),
      );
      const later = others.filter((each) => !leases.has(each));
      leases.set(demand, await satisfy(addition, demand, spokenFor, later));
    }
  };
  if (demands.length > 1) await inTurn(await hopelessAmong(addition, demands));
  await allSettled([...families.values()].map((all) => inTurn(all.filter((each) => !leases.has(each)))));
  return demands.flatMap((demand) => leases.get(demand) ?? []);
}

async function hopelessAmong({ store, tenant }: Addition, demands: readonly Demand[]): Promise<Demand[]> {
  const hopeless = new Set<Demand>();
  await settleEach(demands, POOLS_AT_ONCE, async (demand) => {
    for (const { pool, range } of demand.sources) {
      const entries = (await store.peekPool(pool))?.entries ?? new Map<bigint, Entry>();
      const occupant = demand.exact && entries.get(demand.exact.value);
      const isTaken = occupant !== undefined && occupant.podref !== tenant.holder.podref;
      if (!(demand.exact ? isTaken : entries.size >= sizeOf(candidateSpans(range)))) return;
    }
    hopeless.add(demand);
  });
  return demands.filter((each) => hopeless.has(each));
}

async function satisfy(
  addition: Addition,
  demand: Demand,
  spokenFor: ReadonlySet<bigint>,
  later: readonly Demand[],
): Promise<Lease> {
  const { sources, exact } = demand;
  const attempts = sources.map((source, index) => {
    const fitsLater = (address: Address): boolean =>
      [...sources.slice(index + 1), ...later.flatMap((each) => each.sources)].some(
        ({ pool, range }) => pool.name === source.pool.name && canHandOut(range, address),
      );
    return { source, placement: new Placement(addition, { source, exact, spokenFor, fitsLater }) };
  });
  const reaches: Reach[] = sources.length > 1 ? ['held', 'free', 'resting'] : ['resting'];
  for (const reach of reaches) {
    for (const { source, placement } of attempts) {
      const address = await placement.run(reach);
      if (address) return { address: { ...address, prefix: source.range.subnet.prefix }, source };
    }
  }
  throw new CniError(Code.tryLater, exhaustion(demand));
}

async function rollBack({ store, tenant, ticket, made, warn }: Addition): Promise<void> {
  const guard = (): void => {
    if (!ticket.isAlone()) throw new Error('another call for this attachment may rely on it');
  };
  const undo = made.byPool().map(({ pool, addresses }) => {
    const granted = ticket.before.grants
      .filter((grant) => grant.pool === pool.name)
      .map(({ address }) => address.value);
    const expected = addresses.filter(({ value }) => !granted.includes(value));
    return release(store, {
      pool,
      expected,
      matches: ({ id, ifname = tenant.holder.ifname, address }) =>
        id === tenant.holder.id &&
        ifname === tenant.holder.ifname &&
        expected.some(({ value }) => value === address.value),
      // The notes know only this node's calls. Any other that has answered with the address has rewritten these.
      approve: ({ reservations }) =>
        reservations.every(
          ({ writer, restingUntilMs }) => writer === ticket.call || restingUntilMs !== undefined,
        ),
      afterlife: 'outright',
      guard,
    });
  });
  try {
    await allSettled(undo);
    ticket.undone();
  } catch (error) {
    warn(`what this call made is left for its DEL: ${messageOf(error)}`);
  }
}
