import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { ADDRESS_HISTORIES } from '../../lib/records/address-history.ts';
import { ADDRESS_POOLS } from '../../lib/records/address-pool.ts';
import { NODE_SLICE_POOLS } from '../../lib/records/kinds.ts';
import { asStored } from '../../lib/store/backup.ts';
import { listPools, listRemnants } from '../../lib/store/listing.ts';
import type { Session } from '../session.ts';
import { planAddressPool } from './address-pools.ts';
import { planAddresses, planPools } from './addresses.ts';
import { listIfServed } from './backup.ts';
import type { Backup } from './format.ts';
import { planHistory } from './history.ts';
import { lookAt } from './scene.ts';
import { planSlices } from './slices.ts';
import { obsolete, type Step, stepFor } from './step.ts';

/** Reads the cluster afresh and decides on everything in the backup. `written` is for `planAddresses`. */
export type Planner = (written: ReadonlySet<string>) => Promise<Step[]>;

export function plannerFor(session: Session, backup: Backup, allHolds: boolean): Planner {
  const { api, namespace, terminal } = session;
  const stored = asStored(backup);
  const pools = listPools(stored);
  const remnants = listRemnants(stored, pools).map(({ metadata, owner }) => ({
    ...stepFor('reservation', metadata.name, obsolete('it had no pool entry')),
    owner: owner.ref,
  }));
  const listFor = <T extends KubeObject>(saved: readonly T[], resource: Resource<T>, scope?: string) =>
    saved.length > 0 ? listIfServed(api, resource, scope) : Promise.resolve([]);

  return async (written) => {
    terminal.progress('Comparing the backup with the cluster');
    const [slices, addressPools, history] = await Promise.all([
      listFor(backup.slices, NODE_SLICE_POOLS, namespace),
      listFor(backup.addressPools, ADDRESS_POOLS),
      listFor(backup.history, ADDRESS_HISTORIES, namespace),
    ]);
    const scene = await lookAt(session, pools, allHolds);
    const addresses = planAddresses(scene, written);
    return [
      ...planPools(backup.pools, addresses, scene),
      ...addresses,
      ...remnants,
      ...backup.slices.flatMap((saved) => planSlices(saved, slices, scene)),
      ...backup.addressPools.map((saved) => {
        const now = addressPools.find(({ metadata }) => metadata.name === saved.metadata.name);
        return stepFor('address-pool', saved.metadata.name, planAddressPool(saved, now));
      }),
      ...(backup.history.length > 0
        ? [stepFor('history', namespace, planHistory(backup.history, history))]
        : []),
    ];
  };
}
