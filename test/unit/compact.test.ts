import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { parseAddress } from '../../lib/address/address.ts';
import { Groups } from '../../lib/compact.ts';
import { podFacts } from '../../lib/inventory/facts.ts';

const podWith = (status) =>
  podFacts({
    metadata: { name: 'p', annotations: { 'k8s.v1.cni.cncf.io/network-status': JSON.stringify(status) } },
    status: { podIPs: [{ ip: '10.244.0.7' }, { ip: '::7' }] },
  });

test("a pod's packed addresses come back as they were, also in a copy", () => {
  const ips = ['0.0.0.0', '4000::1', 'ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff'];
  const copy = { ...podWith([{ name: 'n/"a", b', interface: 'net1', ips }, {}]) };
  expect(copy.interfaces).toEqual([
    { network: 'n/"a", b', ifName: 'net1', addresses: ips.map((ip) => parseAddress(ip)) },
    { addresses: [] },
  ]);
  expect(copy.primary).toEqual([
    { family: 4, value: 0x0af40007n },
    { family: 6, value: 7n },
  ]);
});

test('pods that differ only in an address are not equal', () => {
  const [one, same, other] = ['10.0.0.1', '10.0.0.1', '10.0.0.2'].map((ip) => podWith([{ ips: [ip] }]));
  expect([isDeepStrictEqual(one, same), isDeepStrictEqual(one, other)]).toEqual([true, false]);
});

test('groups are those of Map.groupBy', () => {
  const items = ['a1', 'b1', 'a2', 'c1', 'a3', 'c2'].map(([key, value]) => ({ key, value }));
  const groups = new Groups(items, ({ key }) => key);
  expect([...groups.entries()]).toEqual([...Map.groupBy(items, ({ key }) => key)]);
  expect([groups.get('b'), groups.get('d'), groups.has('d')]).toEqual([[items[1]], undefined, false]);
});
