import { sizeOf } from '../../address/spans.ts';
import type { AddressRequest, AllocatedAddress } from '../../allocation/requests.ts';
import { CniError, Code } from '../../cni/error.ts';
import { allSettled } from '../../concurrency.ts';
import { candidateSpans } from '../../config/ranges.ts';
import { isApiError } from '../../kube/api-error.ts';
import { messageOf } from '../../unknown.ts';
import type { RollbackSet } from '../common/rollback-set.ts';
import { satisfyAll, type Searcher } from '../common/satisfy.ts';
import type { Entry } from '../format/ippool.ts';
import { isCooling } from '../format/reservation.ts';
import { POOL_SIZE_REMEDY } from '../pool.ts';
import type { Requester } from '../requester.ts';
import type { IPPoolClient } from './client.ts';
import type { OverlapScanner } from './overlap-scanner.ts';
import { release } from './release.ts';
import { RangeSearch } from './search.ts';

/** One ADD in progress. */
export interface AddContext {
  readonly client: IPPoolClient;
  readonly scanner: OverlapScanner;
  readonly requester: Requester;
  readonly made: RollbackSet;
}

export async function allocate<T>(
  context: AddContext,
  requests: readonly AddressRequest[],
  commit: (addresses: AllocatedAddress[]) => Promise<T>,
): Promise<T> {
  const searcher: Searcher = {
    looksHopeless: (request) => looksHopeless(context, request),
    search: (request) => new RangeSearch(context, request),
  };
  try {
    return await commit(await satisfyAll(searcher, requests));
  } catch (error) {
    if (!context.made.wrote) context.requester.operation.fail('refused');
    // Without an API server there is no rolling back. The DEL that follows a failed ADD clears up.
    else if (!isApiError(error, 'unavailable')) await rollBack(context);
    if (isApiError(error, 'too-large'))
      throw new CniError(Code.tryLater, `${error.message}: ${POOL_SIZE_REMEDY}`);
    throw error;
  }
}

async function looksHopeless({ client, requester }: AddContext, { sources, exact }: AddressRequest) {
  for (const { pool, range } of sources) {
    const entries = (await client.peekPool(pool))?.entries ?? new Map<bigint, Entry>();
    const occupant = exact && entries.get(exact.value);
    const isTaken = occupant !== undefined && occupant.podref !== requester.owner.ref;
    if (!(exact ? isTaken : entries.size >= sizeOf(candidateSpans(range)))) return false;
  }
  return true;
}

async function rollBack({ client, requester, made }: AddContext): Promise<void> {
  const { operation, owner } = requester;
  const check = (): void => {
    if (!operation.isAlone()) throw new Error('another call for this attachment may rely on it');
  };
  const undo = made.removable(operation).map(({ pool, address }) =>
    release(client, {
      pool,
      target: { kind: 'allocation', address, owner },
      policy: 'outright',
      operation: { check },
      // The journal knows only this node's calls. Any other that has answered with the address has rewritten these.
      isOurs: ({ reservations }) =>
        reservations.every((each) => each.writer === operation.call || isCooling(each)),
    }),
  );
  try {
    await allSettled(undo);
    operation.fail('undone');
  } catch (error) {
    requester.warn(`what this call made is left for its DEL: ${messageOf(error)}`);
  }
}
