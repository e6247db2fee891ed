// The removal of an IPPool that nobody uses.
import { IP_POOLS, type IPPool } from '../records/kinds.ts';
import { RELEASE_MARK } from '../records/release-mark.ts';
import type { Metadata } from '../kube/resource.ts';
import { allocationsIn, type Pool } from './listing.ts';
import { POOL_ANNOTATIONS } from './pool.ts';
import type { Store } from './store.ts';

/** Whether it records nothing but cooldowns that are over. What cannot be read may stand for a live address. */
export const isIdle = (pool: Pool, nowMs: number): boolean =>
  pool.problems.length === 0 &&
  allocationsIn(pool).every(({ owner }) => owner.kind === 'nobody' && owner.untilMs <= nowMs);

const marksOf = ({ uid, annotations = {}, finalizers }: Metadata): string =>
  JSON.stringify([uid, finalizers, annotations[RELEASE_MARK], annotations[POOL_ANNOTATIONS.unreserved]]);

const isEmpty = ({ spec }: IPPool): boolean => Object.keys(spec?.allocations ?? {}).length === 0;

/**
 * Deletes an idle pool. False if it has got an entry or a mark since it was `seen`. A write in flight names a version
 * of this object, so either the delete fails, or the write does and its ADD creates the pool again.
 */
export async function retirePool(store: Store, pool: Pool, seen: Metadata): Promise<boolean> {
  for (const { address, owner } of allocationsIn(pool))
    await store.release({
      pool: pool.ref,
      target: { kind: 'allocation', address, owner },
      policy: 'outright',
    });
  for (;;) {
    const object = await store.api.get(IP_POOLS, store.namespace, pool.name);
    if (!object) return true;
    if (!isEmpty(object) || marksOf(object.metadata) !== marksOf(seen)) return false;
    if ((await store.api.delete(IP_POOLS, object.metadata)) !== 'conflict') return true;
  }
}
