import type { Layout } from '../../lib/config/network.ts';
import { ApiError } from '../../lib/kube/api-error.ts';
import { Api } from '../../lib/kube/api.ts';
import { listPools } from '../../lib/store/listing.ts';
import { addressesToMigrate } from '../../lib/store/migration-plan.ts';
import { listObjects } from '../../lib/store/objects.ts';
import { openStore } from '../../lib/store/open.ts';
import { NAMESPACE } from './cluster.ts';
import { Process, type Wire } from './wire.ts';

/** One run of `whereaboutsctl migrate`. It meets the same faults as a call, and may be killed. */
export async function migrate(
  wire: Wire,
  name: string,
  to: Layout,
  count: (event: string) => void,
): Promise<void> {
  const process = new Process(wire, 'admin', name);
  const api = new Api(process.transport, process.clock);
  const work = async () => {
    const objects = await listObjects(api, NAMESPACE);
    for (const pool of listPools(objects)) {
      const addresses = addressesToMigrate(pool, objects, to);
      const { moved } = await openStore(api, NAMESPACE).migrate({ pool: pool.ref, to, addresses });
      if (moved > 0) count(`migrated to ${to}`);
    }
  };
  wire.scheduler.log(name, `begins, to ${to}`);
  const ended = work().catch(
    (error) => error instanceof ApiError || wire.scheduler.fail('crash', error.stack),
  );
  await Promise.race([ended, process.died]);
}
