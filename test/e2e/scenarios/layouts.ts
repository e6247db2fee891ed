import assert from 'node:assert/strict';
import { join } from 'node:path';
import { dist } from '../../harness/paths.ts';
import { EARLIER_IMAGE } from '../cluster/images.ts';
import { eventually, run } from '../commands.ts';
import { list, NAMESPACE, readyPods } from '../kubectl.ts';
import { audit, isSole } from '../networks.ts';
import { installChart, stopOperator } from '../release.ts';
import { ping, scale, type Stage, startPods } from '../workloads.ts';
import { operatorRolledOut, startPodsThrough } from './upgrades.ts';

const ctl = (...args: string[]) => run(dist('whereaboutsctl'), [...args, '--namespace', NAMESPACE]);

/** `earlier` is the folder of the release. */
export const installEarlier = ({ cluster }: Stage, earlier: string) =>
  installChart({ ...cluster, image: EARLIER_IMAGE }, {}, join(earlier, 'manifests/chart'));

async function assertAllAre(layout: string) {
  const reservations = await list('overlappingrangeipreservations');
  assert.ok(reservations.length > 0);
  assert.deepEqual([...new Set(reservations.map((each) => (isSole(each) ? 'address' : 'ippool')))], [layout]);
}

/** Starts with release 0.1 installed, and ends with this one. The first pods run through all of it. */
export async function upgradeMigrateAndGoBack(stage: Stage, earlier: string) {
  const { cluster, network } = stage;
  const change = async (install: () => Promise<unknown>) => {
    await startPodsThrough(stage, install);
    await operatorRolledOut();
  };
  const migrate = async (to: string, app: string) => {
    // An old pod that is still terminating is refused too.
    await Promise.all([
      eventually(() => ctl('migrate', '--to', to, '--yes')),
      scale(stage, 'Deployment', app, 6),
    ]);
    await audit(network);
    await assertAllAre(to);
  };
  const residents = await startPods(stage, 'resident');
  await assert.rejects(ctl('migrate', '--to', 'address', '--yes'), /do not know the address layout/);

  await change(() => installChart(cluster, { layout: 'address' }));
  await migrate('address', 'forward');
  await ctl('check');
  await ping(network, residents[0], (await readyPods('app=forward', 6))[0]);

  await change(() => installChart(cluster, { layout: 'ippool' }));
  await migrate('ippool', 'back');
  await stopOperator(cluster, { layout: 'ippool' });
  await change(() => installEarlier(stage, earlier));
  await scale(stage, 'Deployment', 'forward', 1);
  await audit(network);
  const still = await readyPods('app=resident', residents.length);
  assert.deepEqual(still.map(network.addresses), residents.map(network.addresses));
  await ping(network, still[0], still[1]);
  await change(() => installChart(cluster));
}
