// No installer runs here, so all that comes back is the operator's work, or that of "check --fix".
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type ControlPlane, eventually, startControlPlane, startOperator } from '../../harness/index.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { ALL_CRDS, EMPTY, expectHeld, RESERVATIONS, sweptNetwork } from '../swept-network.ts';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane({ crds: ALL_CRDS });
});
afterAll(() => plane.stop());

/** An operator watches every namespace, so each case has addresses and a network name of its own, and leaves no pod. */
let cases = 0;
async function network(ipam = {}) {
  const prefix = `10.20.${++cases}`;
  const net = await sweptNetwork(plane.cluster, { range: `${prefix}.0/24`, ...ipam });
  await net.define();
  const deleteAll = async (...kinds: string[]) => {
    for (const kind of kinds)
      for (const { metadata } of await net.ns.list(kind)) await net.ns.delete(kind, metadata.name);
  };
  return {
    ...net,
    at: (offset: number) => `${prefix}.${offset}`,
    ctl: ctlFor(net.ns),
    lose: () => deleteAll('ippools', RESERVATIONS),
    /** Has made its first sweep. The next is an hour away, so only a change can make it act. */
    async operator() {
      const flags = { 'webhook-port': 0, 'leader-elect': false, 'reconcile-interval': '1h' };
      const operator = await startOperator(net.ns, flags);
      await eventually(() => operator.metric('whereabouts_cleanup_last_sweep_timestamp_seconds'));
      return operator;
    },
    /** A claim whose machine has run once, and is stopped. */
    async stoppedMachine() {
      await net.ns.create('ipamclaims', {
        metadata: { name: 'vm' },
        spec: { network: 'test', interface: '' },
      });
      const selection = JSON.stringify([{ name: 'test', 'ipam-claim-reference': 'vm' }]);
      const launcher = await net.run('launcher', {
        annotations: { 'k8s.v1.cni.cncf.io/networks': selection },
      });
      await net.detach(launcher);
      await net.ns.delete('pods', 'launcher');
    },
    [Symbol.asyncDispose]: () => deleteAll('pods', 'ipamclaims', 'NetworkAttachmentDefinition'),
  };
}

test.each([true, false])(
  'the operator restores what running pods report; reservations: %s',
  async (reserved) => {
    await using net = await network({ enable_overlapping_ranges: reserved });
    await net.run('web');
    await using _ = await net.operator();
    await net.lose();
    await expectHeld(net, [['1'], reserved ? [net.at(1)] : []]);
    await eventually(async () => (await net.events('RecordRestored')).length > 0);
    await net.ns.delete('pods', 'web');
    await expectHeld(net, EMPTY);
  },
);

test('the operator restores what a claim lists, but nothing that was released by force', async () => {
  await using net = await network();
  await net.stoppedMachine();
  await net.run('freed');
  await net.run('kept');
  await using _ = await net.operator();
  expect(await net.ctl.text('release', net.at(2), '--force')).toMatchObject({ exitCode: 0 });
  await net.lose();
  await expectHeld(net, [
    ['1', '3'],
    [net.at(1), net.at(3)],
  ]);

  expect(await net.ctl.text('release', net.at(1), '--force')).toMatchObject({ exitCode: 0 });
  await net.lose();
  await expectHeld(net, [['3'], [net.at(3)]]);
});

test('"check --fix" restores what a claim lists', async () => {
  await using net = await network();
  await net.stoppedMachine();
  await net.lose();
  expect((await net.ctl.json('check')).problems).toMatchObject([
    { kind: 'missing-entry', address: net.at(1) },
  ]);
  expect(await net.ctl.text('check', '--fix', '--yes')).toMatchObject({ exitCode: 0 });
  expect((await net.run('next')).ips).toEqual([net.at(2)]);
});

test('"check" reports a claim whose address a pod has got', async () => {
  await using net = await network();
  await net.stoppedMachine();
  await net.lose();
  expect((await net.run('next')).ips).toEqual([net.at(1)]);
  expect((await net.ctl.json('check')).problems).toMatchObject([
    { kind: 'duplicate', message: expect.stringContaining(`IPAMClaim ${net.ns.name}/vm`) },
  ]);
});

test('"check" reports a claim whose address a pod has got through an overlapping pool', async () => {
  await using net = await network();
  await net.stoppedMachine();
  await net.ns.delete(RESERVATIONS, net.at(1));
  const config = net.configWith({ range: `${net.at(0)}/25` });
  expect((await net.run('next', {}, { config })).ips).toEqual([net.at(1)]);
  expect((await net.ctl.json('check')).problems).toMatchObject([
    { kind: 'duplicate', message: expect.stringContaining(`IPAMClaim ${net.ns.name}/vm`) },
  ]);
});

test('the operator keeps the addresses of a StatefulSet whose network has become sticky', async () => {
  await using net = await network();
  const template = {
    metadata: { labels: { app: 'db' } },
    spec: { containers: [{ name: 'db', image: 'db' }] },
  };
  const spec = { replicas: 2, selector: { matchLabels: { app: 'db' } }, template };
  const { uid } = (await net.ns.create('statefulsets', { metadata: { name: 'db' }, spec })).metadata;
  const inSet = {
    metadata: { ownerReferences: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid }] },
  };
  const [first] = [await net.run('db-0', inSet), await net.run('db-1', inSet)];
  const sticky = net.configWith({ sticky: true });
  await net.ns.patch('NetworkAttachmentDefinition', 'test', { spec: { config: JSON.stringify(sticky) } });
  await using _ = await net.operator();
  const isSticky = ({ metadata }) => metadata.annotations['whereabouts.cni.cncf.io/sticky'] === 'true';
  await eventually(async () => (await net.ns.list(RESERVATIONS)).every(isSticky));

  // Multus hands a DEL the config of its ADD. The other pod gets no DEL at all.
  await net.detach(first);
  for (const name of ['db-0', 'db-1']) await net.ns.delete('pods', name);
  await eventually(async () => (await net.entries()).every(({ id }) => id.startsWith('hold:sticky')));
  expect((await net.run('db-1', inSet, { config: sticky })).ips).toEqual([net.at(2)]);
  expect((await net.run('db-0', inSet, { config: sticky })).ips).toEqual([net.at(1)]);
});

test("the operator leaves the addresses of containers that call with a made-up pod's name", async () => {
  await using net = await network({ owner: 'container' });
  expect(await net.add('invented', { containerId: 'one' })).toEqual([`${net.at(1)}/24`]);
  expect(await net.add('invented', { containerId: 'two' })).toEqual([`${net.at(2)}/24`]);
  await net.seed({ 9: 'dead' }, { name: `${net.at(0)}-24` });
  await using _ = await net.operator();
  await expectHeld(net, [
    ['1', '2'],
    [net.at(1), net.at(2)],
  ]);
  await net.call('DEL', 'invented', { containerId: 'one' });
  expect(await net.held()).toEqual([['2'], [net.at(2)]]);
});
