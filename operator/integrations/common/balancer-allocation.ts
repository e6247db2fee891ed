// A load balancer gets a new address as a pod does: through the store, under its pool's selectors and quota.
import { randomUUID } from 'node:crypto';
import type { Address, Family } from '../../../lib/address/address.ts';
import { planRequests } from '../../../lib/allocation/requests.ts';
import { CniError } from '../../../lib/cni/error.ts';
import { Catalog } from '../../../lib/ipam/catalog.ts';
import { networkNaming } from '../../../lib/pools/networks.ts';
import { offerOf } from '../../../lib/pools/offer.ts';
import type { Labels } from '../../../lib/pools/selector.ts';
import type { Balancer } from '../../../lib/store/owner.ts';
import type { Requester } from '../../../lib/store/requester.ts';
import type { Store } from '../../../lib/store/store.ts';
import type { Wish } from './balancer-wish.ts';
import { Refusal } from './refusal.ts';

const nothing = (): undefined => undefined;

/** It has no node and no journal, and its caller has looked for what it has already. */
const requesterFor = (owner: Balancer): Requester => ({
  owner,
  sandbox: owner,
  details: {},
  hints: [],
  claimed: [],
  unseen: false,
  pauseMs: 0,
  operation: {
    call: randomUUID(),
    kept: true,
    before: { grants: [], intact: [], attempts: [] },
    isCancelled: () => false,
    isAlone: () => true,
    ...{ check: nothing, beginMove: nothing, attempt: nothing, pass: nothing, fail: nothing },
  },
  neighbours: { ownerAt: nothing, needsVerifying: false, verify: () => Promise.resolve() },
  relationTo: () => 'other',
  mayTakeOver: () => Promise.resolve(false),
  // What a failed call leaves is found by the next look at the Service.
  warn: nothing,
});

/** Records an address for each of the `missing` families, or none. One of `earlier` is taken again if it is free. */
export async function allocateFor(
  store: Store,
  { owner, pool, requested }: Wish,
  labels: Labels,
  missing: readonly Family[],
  earlier: readonly Address[],
): Promise<void> {
  const network = networkNaming(pool);
  const catalog = new Catalog(store.api, network);
  const { namespace, name } = owner.service;
  const pools = await catalog.pools();
  const applicant = {
    namespace: await catalog.labelled('namespace', namespace),
    pod: { name, labels, noun: 'Service' },
    quotaFor: namespace,
  };
  async function attempt(candidates: readonly Address[]): Promise<void> {
    const wanted = missing.flatMap((family) => candidates.find((each) => each.family === family) ?? []);
    const { sources, passedOver } = offerOf(network, pools, applicant, wanted);
    const usable = sources.filter(({ range }) => missing.includes(range.subnet.family));
    const lacking = missing.find((family) => !usable.some(({ range }) => range.subnet.family === family));
    if (lacking)
      throw new Refusal(
        'NoAddress',
        `AddressPool ${pool} has no IPv${lacking} range: add one, or change spec.ipFamilies`,
      );
    const requests = planRequests(usable, 'first-available', wanted).map((each) => ({ ...each, passedOver }));
    await store.allocate(requesterFor(owner), requests, () => Promise.resolve());
  }
  // Each try gives up one more of the earlier addresses.
  const again = missing.flatMap((family) => earlier.find((each) => each.family === family) ?? []);
  const choices = [
    again,
    ...(again.length > 1 ? again.map((each) => [each]) : []),
    ...(again.length > 0 ? [[]] : []),
  ];
  for (const choice of choices) {
    try {
      await attempt([...requested, ...choice]);
      return;
    } catch (error) {
      if (!(error instanceof CniError)) throw error;
      if (choice.length === 0) throw new Refusal('NoAddress', error.message);
    }
  }
}
