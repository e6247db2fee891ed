// The cases share a control plane, and each takes it back in time, so they run in turn.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type ControlPlane, eventually, startControlPlane } from '../harness/index.ts';
import { twoNodes } from './recovering-node.ts';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane.stop());

// Without a restart the API server's cache stays ahead of etcd, so that case is last.
test.each([{ keepApiServer: false }, { keepApiServer: true }])(
  'after a restore of etcd, a node records again what it gave since the snapshot: %j',
  async (how) => {
    await using net = await twoNodes(plane.cluster);
    const names = ['early', 'leaver', 'heir', 'late', 'next'];
    const [early, leaver, heir, late, next] = await Promise.all(names.map((name) => net.ns.createPod(name)));
    await net.add(early);
    await net.add(leaver, 1);
    const snapshot = await plane.snapshot();
    await net.del(leaver, 1);
    expect(await net.add(heir)).toEqual(['10.20.0.2/24']);
    expect(await net.add(late)).toEqual(['10.20.0.3/24']);
    // The restore takes this pod with it.
    expect(await net.add(await net.ns.createPod('unborn'))).toEqual(['10.20.0.4/24']);

    await plane.restore(snapshot, how);
    const owners = (byOffset) =>
      Object.fromEntries(
        Object.entries(byOffset).flatMap(([key, pod]) => [
          [key, pod],
          [`10.20.0.${key}`, pod],
        ]),
      );
    await eventually(async () =>
      expect(await net.owners()).toEqual(owners({ 1: 'early', 2: 'leaver', 3: 'late' })),
    );
    await eventually(() =>
      expect(net.logged('someone else has the address')).toMatchObject([{ address: '10.20.0.2' }]),
    );
    expect(await net.add(next, 1)).toEqual(['10.20.0.4/24']);

    await net.del(leaver, 1);
    await eventually(async () =>
      expect(await net.owners()).toEqual(owners({ 1: 'early', 2: 'heir', 3: 'late', 4: 'next' })),
    );
  },
  240_000,
);
