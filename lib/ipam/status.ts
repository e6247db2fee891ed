import type { Address } from '../address/address.ts';
import { exhaustion } from '../allocation/exhaustion.ts';
import { planRequests } from '../allocation/requests.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import type { Context } from './context.ts';
import { sourcesFor } from './node-ranges.ts';

/** STATUS: throws when an ADD on this node could not be served now. */
export async function status({ store, node }: Context, network: Network): Promise<void> {
  const spokenFor: Address[] = [];
  for (const request of planRequests(await sourcesFor(store, network, node), network.rangeSelection)) {
    let vacancy: Address | undefined;
    for (const source of request.sources) vacancy ??= await store.findVacancy(source, spokenFor);
    // Then it answers only for the API server.
    if (!network.failsStatusWhenFull) return;
    if (!vacancy) throw new CniError(Code.unavailable, exhaustion(request));
    spokenFor.push(vacancy);
  }
}
