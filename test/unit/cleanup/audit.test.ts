import { describe, expect, test } from 'vitest';
import { judgeRemnant } from '../../../lib/cleanup/remnants.ts';
import { DEFAULT_POLICY } from '../../../lib/cleanup/verdict.ts';
import { capacityOf, spacesIn } from '../../../lib/inventory/pool-usage.ts';
import { storeOwner } from '../../../lib/store/format/stored-owner.ts';
import { PoolDraft } from '../../../lib/store/ippool/draft.ts';
import { recordIn } from '../../../lib/store/listing.ts';
import { POOL_ANNOTATIONS } from '../../../lib/store/pool.ts';
import { POOL, STATIC_UID, world } from './world.ts';

const has = { ips: ['10.0.0.1'] };
const leaving = { ...has, metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } };
const sound = () => world().pool({ 1: {} }).reservation('10.0.0.1').pod('p', has);

describe("a Go plugin's pool", () => {
  const name = 'blue-net-node-1-10.0.0.0-24';
  const refOf = (cluster) => cluster.audit().index.pools[0].ref;

  test('is split into network and node by its reservations, or by its slice', () => {
    const pool = () => world().pool({ 1: {} }, name);
    const split = { networkName: 'blue-net', node: 'node-1' };
    expect(refOf(pool().reservation('blue-net-10.0.0.1'))).toMatchObject(split);
    expect(refOf(pool().slice('node-1', '10.0.0.0/24'))).toMatchObject(split);
    expect(refOf(pool().slice('node-1', '10.0.1.0/24')).networkName).toBe('blue-net-node-1');
  });

  test('is not annotated with that guess when a repair writes to it', () => {
    const cluster = world().pool({ 1: {} }, name);
    const [[{ content }], ref] = [cluster.snapshot.pools.values(), refOf(cluster)];
    const { annotations } = new PoolDraft(content).patchFor(ref).metadata;
    expect(Object.keys(annotations)).toEqual([POOL_ANNOTATIONS.fence]);
  });
});

describe('an entry without its reservation', () => {
  const bare = (pod = has) => world().pool({ 1: {} }).pod('p', pod);

  test("gets one when a definition, or else the pool's other entries, show that they are used", () => {
    expect(bare().define().found()).toEqual(['missing-reservation']);
    expect(bare().define({ enable_overlapping_ranges: false }).found()).toEqual([]);
    expect(bare().found()).toEqual([]);
    const other = { podref: 'n/q' };
    expect(bare().pool({ 1: {}, 2: other }).reservation('10.0.0.2', other).pod('q').found()).toEqual([
      'missing-reservation',
    ]);
  });

  test('gets none on the word of a pod that is starting or leaving', () => {
    for (const pod of [leaving, { ...has, status: { phase: 'Pending' } }])
      expect(bare(pod).define().found()).toEqual([]);
  });
});

describe('a reservation without an entry', () => {
  const lone = (content?) => world().reservation('10.0.0.1', content);
  const pending = { status: { phase: 'Pending' } };

  test.each([
    ['its pod is gone', () => lone(), 'lone-reservation'],
    ['its pod has no sandbox yet', () => lone().pod('p', pending), 'lone-reservation'],
    ['its pod reports another address', () => lone().pod('p', { ips: ['10.0.0.2'] }), 'lone-reservation'],
    [
      'its pod has a newer entry',
      () =>
        lone()
          .pod('p')
          .pool({ 2: { id: 'c2' } }),
      'lone-reservation',
    ],
    ['its pod runs and says nothing', () => lone().pod('p'), 'unproven-reservation'],
    ['its pod is leaving with the address', () => lone().pod('p', leaving), 'unproven-reservation'],
    ['another pod reports the address', () => lone().pod('q', has), 'unproven-reservation'],
    ['its static pod has no mirror', () => lone({ podUid: STATIC_UID }), 'lone-reservation, waiting'],
    [
      'its sticky pod is away',
      () => lone({ podref: 'n/db-0', sticky: true }).set('db', {}),
      'unproven-reservation',
    ],
    ["its sticky pod's set is gone", () => lone({ podref: 'n/db-0', sticky: true }), 'lone-reservation'],
    [
      'it is retained',
      () => lone({ id: 'hold:retain:net:c1', podref: 'n/ipamclaim:vm' }),
      'unproven-reservation',
    ],
    [
      'its claim does not list it',
      () => lone({ id: 'hold:claim:net:c1', podref: 'n/ipamclaim:vm' }).claim('vm'),
      'lone-reservation',
    ],
  ])('when %s', (_, make, found) => {
    expect(make().found()).toEqual([found]);
  });

  test('of a claim that does not list it is kept by a pod that reports it, also when a repair asks again', () => {
    const { snapshot, grace } = lone({ id: 'hold:claim:net:c1', podref: 'n/ipamclaim:vm' })
      .claim('vm')
      .pod('p', { ...has, claim: 'vm' });
    const [reservation] = snapshot.reservations.values();
    const ask = () => judgeRemnant(recordIn(reservation), [], snapshot, { policy: DEFAULT_POLICY, grace }, 0);
    expect(ask()).toBeUndefined();
    snapshot.pods.clear();
    expect(ask()).toEqual({});
  });

  test('is not kept by a pod that has the same address in another address space', () => {
    const cluster = lone()
      .pod('q', has)
      .pool({ 1: { podref: 'n/q' } }, `blue-${POOL}`);
    expect(cluster.found()).toEqual(['lone-reservation']);
  });
});

describe('an address that a running pod reports and no pool holds', () => {
  const only = (cluster) => {
    const { findings } = cluster.audit();
    expect(findings).toHaveLength(1);
    return { ...findings[0], holder: storeOwner(findings[0].owner) };
  };

  test('is restored from its reservation, or else from its network', () => {
    const reported = () => world().pod('p', has);
    const kind = 'missing-entry';
    expect(only(reported().pool({}).reservation('10.0.0.1'))).toMatchObject({ kind, holder: { id: 'c1' } });
    expect(only(reported().pool({}).define())).toMatchObject({ kind, holder: { id: 'restored-uid-p' } });
    const named = reported().reservation('blue-10.0.0.1', { pool: `blue-${POOL}`, networkName: 'blue' });
    expect(only(named)).toMatchObject({ kind, poolName: `blue-${POOL}` });
  });

  test("belongs to its node's slice, or to its claim", () => {
    const sliced = world().pod('p', has).define({ node_slice_size: '/28' }).slice('node-1', '10.0.0.0/28');
    expect(only(sliced).poolName).toBe('node-1-10.0.0.0-28');
    const claimed = world()
      .define()
      .pod('p', { ...has, claim: 'vm' })
      .pod('q', { ...has, claim: 'vm' });
    expect(only(claimed).holder).toEqual({ id: 'hold:claim:net:restored-uid-p', podref: 'n/ipamclaim:vm' });
  });

  test('is no finding when it is static, of an unknown network, or of a pod on its way out', () => {
    expect(
      world()
        .pod('p', has)
        .define({ addresses: [{ address: '10.0.0.1/24' }] })
        .found(),
    ).toEqual([]);
    expect(world().pod('p', has).found()).toEqual([]);
    expect(world().pod('p', leaving).define().found()).toEqual([]);
  });
});

describe('a duplicate', () => {
  const overlapping = (cluster) => cluster.pool({ 1: { podref: 'n/q' } }, '10.0.0.0-25', '10.0.0.0/25');

  test('is another pod with the address on the same network', () => {
    expect(sound().pod('q', has).found()).toEqual(['duplicate']);
    expect(
      sound()
        .define({}, 'twin')
        .pod('q', { ...has, network: 'twin' })
        .found(),
    ).toEqual(['duplicate']);
    expect(
      sound()
        .pod('q', { ...has, network: 'n/unrelated' })
        .found(),
    ).toEqual([]);
    expect(sound().pod('q', leaving).found()).toEqual([]);
  });

  test('is two live entries in overlapping pools, where reservations are used', () => {
    expect(overlapping(sound()).pod('q').audit().findings).toMatchObject([
      { kind: 'duplicate', poolNames: [POOL, '10.0.0.0-25'] },
    ]);
    expect(overlapping(sound()).found()).toEqual(['pod-gone']);
    expect(
      overlapping(sound())
        .pod('q', { status: { phase: 'Pending' } })
        .found(),
    ).toEqual([]);
    expect(
      overlapping(world().pool({ 1: {} }).pod('p', has))
        .pod('q', has)
        .found(),
    ).toEqual([]);
  });

  test('is not an entry that needs no reservation, though another pool has reserved its address', () => {
    const [range, q] = ['10.0.0.0/25', { ...has, network: 'n/apart' }];
    const apart = () => overlapping(sound()).define({ range, enable_overlapping_ranges: false }, 'apart');
    expect(apart().pod('q').found()).toEqual([]);
    const mixed = () => apart().define({ range }, 'reserving');
    expect(mixed().pod('q', q).found()).toEqual([]);
    expect(
      mixed()
        .pod('q', { ...q, network: 'n/reserving' })
        .found(),
    ).toEqual(['duplicate']);
    const unknown = sound().pool({ 1: { podref: 'n/q' }, 2: { podref: 'n/r' } }, '10.0.0.0-25', range);
    expect(unknown.pod('q').pod('r').found()).toEqual([]);
  });
});

test("a pool's capacity is the union of its networks' ranges, and a resting address is free", () => {
  const cluster = world().pool({ 1: {}, 2: { id: 'hold:rest:0:9' }, 200: {} });
  const capacity = () => capacityOf(spacesIn(cluster.snapshot)[0]);
  expect(capacity()).toEqual({ total: 254n, free: 252n });
  cluster
    .define({ range_end: '10.0.0.10' })
    .define({ range_start: '10.0.0.6', range_end: '10.0.0.15' }, 'second');
  cluster.define({ network_name: 'blue' }, 'elsewhere');
  expect(capacity()).toEqual({ total: 15n, free: 14n });
});

test("an overlapping pool's addresses are not free, unless it is of another namespace or has no reservations", () => {
  const cluster = world().pool({ 1: {} }).pool({ 2: {} }, '10.0.0.0-25', '10.0.0.0/25');
  const free = () => capacityOf(spacesIn(cluster.snapshot)[0]).free;
  const { pools } = cluster.snapshot;
  const rival = pools.get('n/10.0.0.0-25');
  expect(free()).toBe(252n);
  pools.set('n/10.0.0.0-25', { ...rival, namespace: 'other' });
  expect(free()).toBe(253n);
  pools.set('n/10.0.0.0-25', rival);
  cluster.define({ enable_overlapping_ranges: false });
  expect(free()).toBe(253n);
});
