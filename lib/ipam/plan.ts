// What an ADD needs, and where that may come from.
import type { Address } from '../address/address.ts';
import { additionalSource } from '../allocation/additional.ts';
import { ordinalAddresses, withOrdinals } from '../allocation/ordinals.ts';
import { type AddressRequest, planRequests, type Source } from '../allocation/requests.ts';
import type { Attachment } from '../cni/call.ts';
import type { Network } from '../config/network.ts';
import { networkOfAll, refuseUnrecorded } from '../pools/networks.ts';
import { type Offer, offerOf } from '../pools/offer.ts';
import { isUsable } from '../pools/pool.ts';
import { namespaceOf } from '../store/owner-ref.ts';
import type { Catalog } from './catalog.ts';
import type { Context } from './context.ts';
import { SLICE_WAIT_MS, sourcesFor } from './node-ranges.ts';
import { claimedAddresses } from './requester/claims.ts';
import { identify, type Identity } from './requester/identity.ts';

export interface Plan {
  /** With the ranges of its AddressPools, if it has any. */
  readonly network: Network;
  readonly identity: Identity;
  readonly sources: readonly Source[];
  /** In the order of the result. */
  readonly requests: readonly AddressRequest[];
  /** Requested addresses that no range hands out. They are recorded, but are not in the result. */
  readonly additional: readonly AddressRequest[];
  readonly claimed: readonly Address[];
}

export async function planAdd(
  context: Context,
  catalog: Catalog,
  configured: Network,
  attachment: Attachment,
  requested: readonly Address[],
): Promise<Plan> {
  const { store, node, watchedPods } = context;
  const isNamed = configured.pools.length > 0;
  const network = isNamed ? await withPools(context, catalog, configured) : configured;
  const [identity, ownSources] = await Promise.all([
    identify(store.api, network, attachment, watchedPods),
    isNamed ? [] : sourcesFor(store, network, node, SLICE_WAIT_MS),
  ]);
  const additional = requested.flatMap((exact): AddressRequest[] => {
    const source = isNamed ? undefined : additionalSource(network, exact);
    return source ? [{ sources: [source], exact }] : [];
  });
  const inRange = requested.filter((address) => !additional.some(({ exact }) => exact === address));
  const ordinals = ordinalAddresses(identity.pod, network).filter(
    ({ family }) => !requested.some((each) => each.family === family),
  );
  const asked = [...inRange, ...ordinals];
  const claimed = identity.claim ? claimedAddresses(identity.claim, asked) : [];
  const wanted = claimed.length > 0 ? claimed : asked;
  const { sources, passedOver } = isNamed
    ? await offerTo(context, catalog, configured, { ...identity, isSticky: network.sticky }, wanted)
    : { sources: withOrdinals(ownSources, network, ordinals), passedOver: undefined };
  const requests = planRequests(sources, network.rangeSelection, wanted)
    .filter(({ exact }) => exact ?? claimed.length === 0)
    .map((request) => ({ ...request, passedOver }));
  return { network, identity, sources, requests, additional, claimed };
}

async function withPools({ warn }: Context, catalog: Catalog, network: Network): Promise<Network> {
  const pools = await catalog.pools();
  for (const [index, name] of network.pools.entries()) {
    const pool = pools[index];
    if (isUsable(pool)) refuseUnrecorded(network, pool);
    else warn(`AddressPool ${name} is passed over: ${pool?.problem ?? 'it does not exist'}`);
  }
  return networkOfAll(network, pools.filter(isUsable));
}

async function offerTo(
  context: Context,
  catalog: Catalog,
  network: Network,
  { attachment, owner, pod, sticky, isSticky }: Identity & { isSticky: boolean },
  wanted: readonly Address[],
): Promise<Offer> {
  const nothing = { name: owner.ref, labels: undefined };
  const [pools, node, namespace] = await Promise.all([
    catalog.pools(),
    catalog.labelled('node', context.node),
    attachment.pod ? catalog.labelled('namespace', attachment.pod.namespace) : nothing,
  ]);
  const applicant = {
    node,
    namespace,
    pod: { name: attachment.pod?.name ?? owner.ref, labels: pod && (pod.metadata.labels ?? {}) },
    quotaFor: namespaceOf(owner.ref),
    sticky: isSticky ? sticky : undefined,
  };
  return offerOf(network, pools, applicant, wanted);
}
