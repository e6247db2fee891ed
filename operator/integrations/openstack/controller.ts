import { isDeepStrictEqual } from 'node:util';
import { isUsable } from '../../../lib/pools/pool.ts';
import { ADDRESS_POOLS } from '../../../lib/records/address-pool.ts';
import { messageOf } from '../../../lib/unknown.ts';
import { defineController } from '../../runtime/controller.ts';
import { repeat } from '../../runtime/repeat.ts';
import { clusterIdOf } from '../common/cluster-id.ts';
import { ENDPOINT_CACHES, MORE_ENDPOINT_CACHES } from '../common/endpoints/index.ts';
import { PoolMirrorDriver } from '../common/pool-mirror.ts';
import { Refusal } from '../common/refusal.ts';
import { mayHaveGiven, ReadinessGate } from './addresses/gate.ts';
import { NeutronMirror } from './addresses/mirror.ts';
import { MACHINES } from './addresses/nodes.ts';
import { PLACED_PODS, type PlacedPod } from './addresses/pods.ts';
import { Balancers, isVip } from './balancers/controller.ts';
import { connector } from './cloud/connect.ts';

/** A sweep lists all the project's ports, so it comes once in this many of `--reconcile-interval`. */
const SWEEP_EVERY = 10;

export const openstack = defineController({
  name: 'openstack',
  caches: ENDPOINT_CACHES,
  moreCaches: { ...MORE_ENDPOINT_CACHES, placedPods: PLACED_PODS, machines: MACHINES },
  async start(context, caches) {
    const { api, flags, log, signal } = context;
    const { placedPods: pods, machines } = caches;
    const [connect, clusterId] = [connector(context), await clusterIdOf(context)];
    const pools = () =>
      [...caches.addressPools.values()].flatMap(({ pool, mirrors }) =>
        mirrors.openstack && isUsable(pool) ? pool : [],
      );

    const gate = new ReadinessGate(context, pods, pools);
    const mirror = new NeutronMirror(context, {
      connect,
      clusterId,
      pods,
      machines,
      isVip,
      onVerdicts: (pool, verdicts) => gate.take(pool, verdicts),
    });
    const driver = new PoolMirrorDriver(context, caches, mirror);
    machines.onChange(({ old, now }) => isDeepStrictEqual(old, now) || driver.lookAgain());
    pods.onChange(({ old, now }) => {
      if (isDeepStrictEqual(placeOf(old), placeOf(now))) return;
      const reports = [old, now].flatMap((pod) => pod?.reports ?? []);
      for (const pool of pools())
        if (reports.some((each) => mayHaveGiven(pool, each))) driver.lookAgain(pool.networkName);
    });

    const balancers = new Balancers(context, caches, {
      connect,
      clusterId,
      siteOf: (pool) => mirror.siteOf(pool),
    });

    const currentPools = async () =>
      (await api.list(ADDRESS_POOLS)).flatMap(({ metadata, spec }) => (spec?.openstack ? metadata.name : []));
    const sweeps = [() => mirror.sweep(currentPools), () => balancers.sweep()];
    void repeat(signal, async () => {
      for (const sweep of sweeps)
        await sweep().catch((error: unknown) => {
          // Each pool and Service that it concerns has been told.
          if (!(error instanceof Refusal))
            log.warn({ controller: 'openstack' }, `cannot look for leftovers: ${messageOf(error)}`);
        });
      return SWEEP_EVERY * flags.reconcileIntervalMs;
    });
  },
});

const placeOf = (pod: PlacedPod | undefined) => pod && [pod.node, pod.reports];
