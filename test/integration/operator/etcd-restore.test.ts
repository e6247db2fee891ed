// The cases share a control plane, and each takes it back in time, so they run in turn.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type ControlPlane, eventually, startControlPlane, startOperator } from '../../harness/index.ts';
import { afterSweep, ALL_CRDS, EMPTY, expectHeld, sweptNetwork } from '../swept-network.ts';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane({ crds: ALL_CRDS });
});
afterAll(() => plane.stop());

/** The term outlasts the restore, since a new term would list again anyway. */
const FLAGS = {
  'webhook-port': 0,
  'reconcile-interval': '1s',
  'leader-elect-lease-duration': '1h',
  'leader-elect-renew-deadline': '30m',
  'leader-elect-retry-period': '300ms',
};

test.each([
  { keepApiServer: false, overtaken: false, elects: false },
  { keepApiServer: false, overtaken: true, elects: true },
  { keepApiServer: true, overtaken: true, elects: false },
  // Last, since it leaves the API server's cache ahead of etcd.
  { keepApiServer: true, overtaken: false, elects: true },
])(
  'the operator notices a restore, and goes on freeing addresses: %j',
  async ({ keepApiServer, overtaken, elects }) => {
    const net = await sweptNetwork(plane.cluster);
    const { ns } = net;
    const remove = (pod) =>
      ns.request('DELETE', `/api/v1/namespaces/${ns.name}/pods/${pod}?gracePeriodSeconds=0`);
    const write = async () =>
      Number(
        (await ns.create('configmaps', { metadata: { generateName: 'filler-' } })).metadata.resourceVersion,
      );
    const writeUntil = async (revision) => {
      while ((await write()) < revision);
    };
    await net.run('early');
    await net.run('late');
    await using operator = await startOperator(ns, { ...FLAGS, 'leader-elect': elects });
    const noticed = () => operator.logs.filter(({ msg }) => msg.includes('versions went back'));
    const snapshot = await plane.snapshot();
    await writeUntil((await write()) + (overtaken ? 30 : 400));
    await net.run('lost');
    await afterSweep(operator);
    expect(noticed()).toEqual([]);

    operator.daemon.signal('SIGSTOP');
    const revision = await write();
    await plane.restore(snapshot, { keepApiServer });
    await eventually(write);
    await remove('early');
    if (overtaken) await writeUntil(revision + 10);
    operator.daemon.signal('SIGCONT');

    await expectHeld(net, [['2'], ['10.20.0.2']]);
    await eventually(() => noticed().length > 0);
    await remove('late');
    await expectHeld(net, EMPTY);
    expect(await operator.leads()).toBe(true);
    if (keepApiServer && !overtaken) expect(operator.daemon.output).toContain('restart every API server');
  },
  240_000,
);
