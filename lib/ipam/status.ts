import type { Address } from '../address/address.ts';
import { exhaustion } from '../allocation/exhaustion.ts';
import { planRequests } from '../allocation/requests.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import { type Offer, offerOf } from '../pools/offer.ts';
import { Catalog } from './catalog.ts';
import type { Context } from './context.ts';
import { sourcesFor } from './node-ranges.ts';

/** STATUS: throws when an ADD on this node could not be served now. */
export async function status(context: Context, network: Network): Promise<void> {
  const { sources, passedOver } = await offerOnNode(context, network);
  const spokenFor: Address[] = [];
  for (const request of planRequests(sources, network.rangeSelection)) {
    let vacancy: Address | undefined;
    for (const source of request.sources.filter(({ terms }) => !terms?.closed))
      vacancy ??= await context.store.findVacancy(source, spokenFor);
    // Then it answers only for the API server.
    if (!network.failsStatusWhenFull) return;
    if (!vacancy) throw new CniError(Code.unavailable, exhaustion({ ...request, passedOver }));
    spokenFor.push(vacancy);
  }
}

/** There is no pod to ask about, so only the node's selectors count, and no quota. */
async function offerOnNode({ store, node }: Context, network: Network): Promise<Offer> {
  if (network.pools.length === 0) return { sources: await sourcesFor(store, network, node), passedOver: [] };
  const catalog = new Catalog(store.api, network);
  return offerOf(network, await catalog.pools(), { node: await catalog.labelled('node', node) });
}
