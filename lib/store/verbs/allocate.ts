import { sameAddress } from '../../address/address.ts';
import type { AddressRequest } from '../../allocation/requests.ts';
import { CniError, Code } from '../../cni/error.ts';
import { allSettled } from '../../concurrency.ts';
import { ApiError, isApiError } from '../../kube/api-error.ts';
import { backoffMs } from '../../kube/budget.ts';
import { messageOf } from '../../unknown.ts';
import { Quotas } from '../address/quotas.ts';
import { makeFinal } from '../address/write.ts';
import type { Place } from '../allocation.ts';
import { type AddContext, SearchAgain, type StoreContext } from '../common/add-context.ts';
import { Leads } from '../common/leads.ts';
import { deleteReservation, listReservations } from '../common/reservations.ts';
import { RollbackSet } from '../common/rollback-set.ts';
import { Exhausted, satisfyAll, type Searcher } from '../common/satisfy.ts';
import { SELECTORS } from '../format/labels.ts';
import { isCooling } from '../format/reservation.ts';
import { readOwner } from '../format/stored-owner.ts';
import { looksFull } from '../ippool/vacancy.ts';
import { POOL_SIZE_REMEDY } from '../pool.ts';
import type { Requester } from '../requester.ts';
import type { RecordedAddress } from '../store.ts';
import { LastingOwner } from './lasting.ts';
import { release } from './release.ts';
import { Search } from './search.ts';

export async function allocate<T>(
  store: StoreContext,
  requester: Requester,
  requests: readonly AddressRequest[],
  commit: (addresses: RecordedAddress[]) => Promise<T>,
): Promise<T> {
  const quotas = new Quotas(store.client, requester.owner.ref, requests);
  const context = { ...store, requester, quotas, made: new RollbackSet(), leads: new Leads(requester) };
  const { operation } = requester;
  try {
    return await commit(await record(context, requests));
  } catch (error) {
    if (!context.made.wrote) operation.fail('refused');
    // Without an API server there is no rolling back. The DEL that follows a failed ADD clears up.
    else if (
      !isApiError(error, 'unavailable') &&
      (await rollBack(context, context.made.removable(requester)))
    )
      operation.fail('undone');
    if (isApiError(error, 'too-large'))
      throw new CniError(Code.tryLater, `${error.message}: ${POOL_SIZE_REMEDY}`);
    throw error;
  }
}

async function record(context: AddContext, requests: readonly AddressRequest[]): Promise<RecordedAddress[]> {
  const { client, requester, made, leads, quotas } = context;
  const { clock } = client.api;
  const lasting = leads.isLasting ? new LastingOwner(context, requests) : undefined;
  const searcher: Searcher = {
    looksHopeless: (request) => looksHopeless(context, request),
    explain: (source) => quotas.explain(source),
    search: (request) => new Search(context, request, lasting),
  };
  if (requests.some(({ sources }) => sources[0].pool.layout)) await refuseUnseenClaims(context);
  await lasting?.look({ cached: true });
  for (let round = 1; ; round++) {
    try {
      const given = await satisfyAll(searcher, requests);
      await lasting?.confirm();
      if (!(await quotas.admit(given, made))) throw new SearchAgain();
      await makeFinal(context, given);
      return given.map((each) => ({
        ...each,
        receipt: made.receiptFor({ ...each, pool: each.source.pool }),
      }));
    } catch (error) {
      const hasNews = error instanceof Exhausted && (await lasting?.look({ cached: false }));
      if (!(error instanceof SearchAgain) && !hasNews) throw error;
    }
    for (const place of made.places) {
      leads.follow(place, requester.owner);
      // The next round may pass it over, and a migration take it out of the IPPool where a DEL would see it.
      requester.operation.attempt({ pool: place.pool.name, address: place.address });
    }
    const chosen = made
      .removable(requester)
      .filter(({ address }) => !requests.some(({ exact }) => exact && sameAddress(exact, address)));
    const { failedRequests } = client.api;
    if (await rollBack(context, chosen)) for (const place of chosen) made.forget(place);
    // The next round would answer with a record of this call, whose delete may still be on its way.
    else if (client.api.failedRequests !== failedRequests)
      throw new ApiError(
        'unavailable',
        'cannot take back a record: the Kubernetes API server did not answer',
      );
    // Two ADDs for one claim may each have deleted the other's provisional record.
    if (round > 1) await clock.sleep(backoffMs(clock, round, 10, 500));
  }
}

async function looksHopeless({ client, memory, requester }: AddContext, { sources, exact }: AddressRequest) {
  for (const source of sources) {
    const isFull = source.pool.layout
      ? !exact && memory.known(source.pool)?.wasFull()
      : await looksFull(client, source, exact, requester.owner);
    if (!isFull) return false;
  }
  return true;
}

/** An IPPool's entries show whether the network has claims, and `relationTo` then throws. Sole records must be listed. */
async function refuseUnseenClaims({ client, requester }: AddContext): Promise<void> {
  const { mayClaimIn, details } = requester;
  if (mayClaimIn === undefined) return;
  const labelSelector = SELECTORS.claims(mayClaimIn, details.network ?? '');
  for (const each of await listReservations(client, { labelSelector, cached: true }))
    requester.relationTo(readOwner(each));
}

/** False when something is left for the DEL. */
async function rollBack(context: AddContext, places: readonly Place[]): Promise<boolean> {
  const { client, requester, made } = context;
  const { operation, owner } = requester;
  const check = (): void => {
    if (!operation.isAlone()) throw new Error('another call for this attachment may rely on it');
  };
  const provisional = made.takeProvisional();
  const undo = places.map(({ pool, address }) =>
    release(context, {
      pool,
      target: { kind: 'allocation', address, owner },
      policy: 'outright',
      operation: { check },
      // The journal knows only this node's calls. Any other that has answered with the address has rewritten these.
      isOurs: (reservations) =>
        reservations.every((each) => each.writer === operation.call || isCooling(each)),
    }),
  );
  try {
    await allSettled<unknown>([...provisional.map((each) => deleteReservation(client, each)), ...undo]);
    return true;
  } catch (error) {
    requester.warn(`what this call made is left for its DEL: ${messageOf(error)}`);
    return false;
  }
}
