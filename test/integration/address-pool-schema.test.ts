// What the API server refuses by itself, with no webhook.
import { expect, test } from 'vitest';
import { readPool } from '../../lib/pools/pool.ts';
import { startControlPlane, uniqueName } from '../harness/index.ts';

const { cluster } = await startControlPlane();
const cidr = '10.20.0.0/24';
const create = (spec) =>
  cluster.create('addresspools', {
    metadata: { name: uniqueName('pool') },
    spec: { ranges: [{ cidr }], ...spec },
  });

test('a pool with every field is stored, and can be read', async () => {
  const spec = {
    networkName: 'storage',
    ranges: [
      {
        cidr,
        start: '10.20.0.10',
        end: '10.20.0.200',
        exclude: ['10.20.0.16/28', '10.20.0.40', '10.20.0.50-10.20.0.60'],
        gateway: '10.20.0.1',
        routes: [{ dst: '10.21.0.0/22', gw: '10.20.0.2', mtu: 1400 }],
      },
      { cidr: 'fd00::/64', start: 'fd00::10', gateway: 'fe80::1' },
    ],
    nodeSelector: { matchLabels: { 'example.com/rack': 'a' } },
    namespaceSelector: { matchExpressions: [{ key: 'team', operator: 'In', values: ['red'] }] },
    podSelector: {},
    reserved: [{ address: '10.20.0.20', description: 'filer' }],
    quota: { perNamespace: 50, namespaces: { batch: 400 } },
    sticky: true,
    reuseDelay: '1h30m',
    draining: false,
  };
  const stored = await create(spec);
  expect(stored.spec).toEqual(spec);
  expect(readPool(stored)).toMatchObject({ networkName: 'storage', reuseDelayMs: 5_400_000 });
});

test.each([
  [{ ranges: [] }, /spec.ranges.*at least 1/],
  [{ ranges: [{ cidr: '10.20.0.0' }] }, /ranges\[0\].cidr.*"10.20.0.0"/],
  [{ ranges: [{ cidr: '10.20.0.0/33' }] }, /ranges\[0\].cidr.*"10.20.0.0\/33"/],
  [{ ranges: [{ cidr, end: '10.2000.0.9' }] }, /ranges\[0\].end.*"10.2000.0.9"/],
  [{ ranges: [{ cidr, start: 'fd00::1' }] }, /start must be of the family of cidr/],
  [{ ranges: [{ cidr, gateway: 'fd00::1' }] }, /gateway must be of the family of cidr/],
  [{ ranges: [{ cidr, exclude: ['filer'] }] }, /exclude\[0\].*"filer"/],
  [{ ranges: [{ cidr, routes: [{ dst: 'default' }] }] }, /routes\[0\].dst.*"default"/],
  [{ reserved: [{ address: '10.20.0' }] }, /reserved\[0\].address.*"10.20.0"/],
  [{ podSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } }, /In and NotIn need values/],
  [{ nodeSelector: { matchExpressions: [{ key: 'a', operator: 'Is' }] } }, /operator.*"Is"/],
  [{ quota: { namespaces: { batch: -1 } } }, /quota.namespaces.batch.*-1/],
  [{ reuseDelay: '5 minutes' }, /reuseDelay.*must be a duration/],
])('%j is refused', async (spec, message) => {
  await expect(create(spec)).rejects.toThrow(message);
});

test.each([
  ['a', 'b'],
  ['a', null],
  [undefined, 'b'],
])('networkName cannot go from %s to %s', async (before, networkName) => {
  const { metadata } = await create({ networkName: before });
  await expect(cluster.patch('addresspools', metadata.name, { spec: { networkName } })).rejects.toThrow(
    'networkName cannot be changed',
  );
});
