import type { KubeObject, Resource } from '../../../lib/kube/resource.ts';
import {
  isReady,
  type L2VPN,
  L2VPN_CLAIMS,
  type L2VPNClaim,
  L2VPNS,
  readinessOf,
} from '../../../lib/records/l2vpn.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { defineController } from '../../runtime/controller.ts';
import { type Cache, type CachesOf, cacheSpec } from '../../runtime/watch-cache.ts';
import { clusterIdOf } from '../common/cluster-id.ts';
import { netBoxFrom } from '../netbox/client.ts';
import { reconcileClaim } from './claims.ts';
import { reconcileL2vpn } from './l2vpns.ts';
import type { Next, Parts } from './parts.ts';
import { allVersions } from './records.ts';

const slim = <T extends KubeObject>(object: T): T => ({
  ...object,
  metadata: { ...object.metadata, annotations: undefined, managedFields: undefined },
});

const CACHES = { l2vpns: cacheSpec(L2VPNS, slim), l2vpnClaims: cacheSpec(L2VPN_CLAIMS, slim) };

/** Gives each L2VPNClaim a VXLAN identifier, and keeps each L2VPN in NetBox. */
export const l2vpn = defineController({ name: 'l2vpn', caches: [], moreCaches: CACHES, start });

async function start(context: OperatorContext, { l2vpns, l2vpnClaims: claims }: CachesOf<typeof CACHES>) {
  const { api, flags, metrics } = context;
  const parts: Parts = {
    api,
    l2vpns,
    claims,
    events: context.events('l2vpn-controller'),
    cluster: await clusterIdOf(context),
    connect: netBoxFrom(context, 'l2vpn'),
  };

  function queueFor<T extends L2VPN | L2VPNClaim>(
    resource: Resource<T>,
    cache: Cache<T>,
    reconcile: (parts: Parts, object: T) => Promise<Next>,
    concurrency: number,
  ) {
    const { kind, plural } = resource;
    const help = `${kind}s, by the reason of their Ready condition.`;
    metrics.collected(`whereabouts_${plural}`, help, 'reason', () =>
      cache.values().map((each) => [readinessOf(each)?.reason ?? 'Pending', 1]),
    );
    const work = async (key: string): Promise<void> => {
      const [namespace, name = ''] = key.split('/');
      // Not the cached one: an object that has just been finalized would get its record back.
      const object = await api.get(resource, namespace, name);
      if (object && (await reconcile(parts, object)) === 'again') queue.add(key);
    };
    const queue = context.queue(kind.toLowerCase(), work, concurrency);
    // Not at a change of status, which would undo the pauses between tries.
    cache.onChange(({ key, old, now }) => {
      if (now && !isReady(now) && old?.metadata.generation !== now.metadata.generation) queue.add(key);
    });
    return queue;
  }

  const l2vpnQueue = queueFor(L2VPNS, l2vpns, reconcileL2vpn, 4);
  // One at a time, since claims with one range would all try the same identifier. Safety does not rest on this.
  const claimQueue = queueFor(L2VPN_CLAIMS, claims, reconcileClaim, 1);
  l2vpns.onChange(({ key }) => claims.get(key) && claimQueue.add(key));

  const readAt = metrics.gauge(
    'whereabouts_l2vpn_last_read_timestamp_seconds',
    "When NetBox's L2VPNs were last listed.",
  );
  /** Looks again at all that is stalled, and with one list finds the records that someone has changed. */
  const sweeps = context.queue('l2vpn-sweep', async (sweep) => {
    sweeps.add(sweep, flags.reconcileIntervalMs);
    for (const [key, claim] of claims.entries()) if (!isReady(claim) || !l2vpns.get(key)) claimQueue.add(key);
    for (const [key, each] of l2vpns.entries()) if (!isReady(each)) l2vpnQueue.add(key);
    const ready = [...l2vpns.entries().filter(([, each]) => isReady(each))];
    if (ready.length === 0) return;
    const records = Map.groupBy(await allVersions(await parts.connect()), ({ identifier }) => identifier);
    readAt.setToCurrentTime();
    for (const [key, { spec, status }] of ready) {
      const [record, rival] = records.get(spec.identifier) ?? [];
      if (rival || record?.id !== status?.id || record?.last_updated !== status?.lastUpdated)
        l2vpnQueue.add(key);
    }
  });
  sweeps.add('all');
}
