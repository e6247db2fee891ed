// Runs only with PEERS (see docs/design/reliability.md). PEER_CRDS names CRD files to use in place of ours.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CRDS, installNode, readPeers, startControlPlane, uniqueName } from '../harness/index.ts';
import { ownNetwork, ROUTES } from './own-network.ts';

const range = '10.20.0.0/24';
const DUAL = { range, ipRanges: [{ range: 'fd00:20::/64' }] };
const nth = (n) => [`10.20.0.${n}/24`, `fd00:20::${n}/64`];

let controlPlane, ns, node;
beforeAll(async () => {
  controlPlane = await startControlPlane({ crds: [process.env.PEER_CRDS ?? CRDS] });
  ns = await controlPlane.cluster.createNamespace();
  node = await installNode(ns);
});
afterAll(() => controlPlane.stop());

describe.each(readPeers())('beside $name', (peer) => {
  describe.each(ROUTES)('%s', (_, binary) => {
    function network(ipam) {
      const keys = { configuration_path: node.flatFile };
      const net = ownNetwork(ns, [node[binary], peer.path], ipam, { keys });
      const plugin = (index) => ({
        add: (pod, more) => net.add(pod, { ...more, node: index }),
        del: async (pod, more) =>
          expect((await net.call('DEL', pod, { ...more, node: index })).exitCode).toBe(0),
      });
      return { ...net, ours: plugin(0), theirs: plugin(1) };
    }

    test("each passes over the other's addresses, and can free them", async () => {
      const { ours, theirs, counts } = network(DUAL);
      expect([await ours.add('a'), await theirs.add('b'), await ours.add('c')]).toEqual([1, 2, 3].map(nth));
      await theirs.del('a');
      await ours.del('b');
      await ours.del('c');
      expect(await counts()).toEqual([0, 0]);
    });

    test("each honours the other's reservations from an overlapping range", async () => {
      const { ours, theirs } = network(DUAL);
      const ipam = { range: '10.20.0.0/25', ipRanges: [{ range: 'fd00:20::/112' }] };
      expect(await ours.add('a')).toEqual(nth(1));
      expect(await theirs.add('b', { ipam })).toEqual(['10.20.0.2/25', 'fd00:20::2/112']);
      expect(await ours.add('c')).toEqual(nth(3));
    });

    test("each takes over the other's sandbox, whose late DEL then changes nothing", async () => {
      const { ours, theirs, entries, counts } = network({ range });
      const sandbox = (n) => ({ containerId: uniqueName(`c${n}`) });
      const [first, second, third] = [1, 2, 3].map(sandbox);
      await ours.add('db', first);
      expect(await theirs.add('db', second)).toEqual(['10.20.0.1/24']);
      await ours.del('db', first);
      expect([await entries(), await counts()]).toMatchObject([[{ id: second.containerId }], [1, 1]]);
      expect(await ours.add('db', third)).toEqual(['10.20.0.1/24']);
      await theirs.del('db', second);
      expect([await entries(), await counts()]).toMatchObject([[{ id: third.containerId }], [1, 1]]);
      await ours.del('db', third);
      expect(await counts()).toEqual([0, 0]);
    });

    test('sticky and resting addresses survive its writes, and it passes over them', async () => {
      const { ours, theirs, entries } = network({ range, sticky: true, reuse_delay: '1h' });
      const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'set' }];
      const member = await ns.createPod(`${uniqueName('db')}-0`, { metadata: { ownerReferences } });
      for (const pod of [member, 'web']) {
        await ours.add(pod);
        await ours.del(pod);
      }
      const holds = await entries();
      expect(holds.map(({ id }) => id.split(':')[1])).toEqual(['sticky', 'rest']);
      expect(await theirs.add('web')).toEqual(['10.20.0.3/24']);
      await theirs.del('web');
      expect(await entries()).toEqual(holds);
    });

    test('ADDs of both at once get different addresses', async () => {
      const { ours, theirs, counts } = network({ range });
      const pods = Array.from({ length: 12 }, (_, index) => [`p${index}`, index % 3 ? ours : theirs]);
      const given = await Promise.all(pods.map(([pod, plugin]) => plugin.add(pod)));
      expect(given.flat().sort()).toEqual(pods.map((_, index) => `10.20.0.${index + 1}/24`).sort());
      expect(await counts()).toEqual([12, 12]);
    });
  });
});
