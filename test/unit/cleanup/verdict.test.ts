import { describe, expect, test } from 'vitest';
import { GRACE_MS } from '../../../lib/cleanup/grace.ts';
import { STATIC_UID, world } from './world.ts';

const terminating = { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } };
const disrupted = (reason) => ({
  status: { conditions: [{ type: 'DisruptionTarget', status: 'True', reason }] },
});
const lost = { status: { phase: 'Unknown', reason: 'NodeLost' } };
const held = (policy?) => world(policy).pool({ 1: {} });

describe("a pod's entry", () => {
  test.each([
    ['is Pending', { status: { phase: 'Pending' } }, {}, []],
    ['has succeeded', { ips: ['10.0.0.1'], status: { phase: 'Succeeded' } }, {}, ['pod-finished']],
    ['has failed', { status: { phase: 'Failed' } }, {}, ['pod-finished']],
    ['is terminating', terminating, { cleanupDisruptedPods: true }, []],
    ['is terminating, with the flag', terminating, { cleanupTerminatingPods: true }, ['pod-terminating']],
    ['was evicted', disrupted('DeletionByTaintManager'), {}, []],
    [
      'was evicted, with the flag',
      disrupted('DeletionByTaintManager'),
      { cleanupDisruptedPods: true },
      ['pod-disrupted'],
    ],
    ['was drained, with the flag', disrupted('EvictionByEvictionAPI'), { cleanupDisruptedPods: true }, []],
    ['is lost', lost, {}, []],
    ['is lost, with the flag', lost, { cleanupDisruptedPods: true }, ['pod-disrupted']],
    ['lists only another interface', { ips: ['10.0.0.9'], ifName: 'net2' }, {}, []],
    ['lists the address under another interface', { ips: ['10.0.0.1/24'], ifName: 'net2' }, {}, []],
    [
      'has it as its primary address',
      { ips: ['10.0.0.9'], status: { podIPs: [{ ip: '10.0.0.1' }] } },
      {},
      [],
    ],
    ['lists another address', { ips: ['10.0.0.9'] }, {}, ['status-differs, waiting']],
    ['lists another address, unverified', { ips: ['10.0.0.9'] }, { verifyNetworkStatus: false }, []],
  ])('when the pod %s', (_, pod, policy, found) => {
    expect(held(policy).pod('p', pod).found()).toEqual(found);
  });

  test("goes for another UID only while the reservation is the entry's sandbox's", () => {
    const withUid = (id) => held().pod('p').reservation('10.0.0.1', { id, podUid: 'old-uid' }).found();
    expect(withUid('c1')).toEqual(['pod-replaced']);
    expect(withUid('c0')).toEqual([]);
  });

  test('without an interface is not judged by the network status', () => {
    expect(
      world()
        .pool({ 1: { ifname: undefined } })
        .pod('p', { ips: ['10.0.0.9'] })
        .found(),
    ).toEqual([]);
  });

  test.each(['', 'p', '/p', 'n/', 'n/future:p'])('with podref %j is reported, not freed', (podref) => {
    expect(world().pool({ 1: { podref } }).found()).toEqual(['malformed']);
  });
});

describe('the five-minute wait', () => {
  const differing = () => held().pod('p', { ips: ['10.0.0.9'] });

  test('runs from the first audit that saw the evidence', () => {
    const cluster = differing();
    const found = [1000, GRACE_MS + 999, GRACE_MS + 1000].flatMap((nowMs) => cluster.found(nowMs));
    expect(found).toEqual(['status-differs, waiting', 'status-differs, waiting', 'status-differs']);
  });

  test.each([
    ['a new sandbox', (cluster) => cluster.pool({ 1: { id: 'c2' } })],
    ['another status', (cluster) => cluster.pod('p', { ips: ['10.0.0.8'] })],
    ['a change between two audits', (cluster) => cluster.grace.restartWaits('n/p')],
    [
      'a spell of agreement',
      (cluster) => {
        cluster.pod('p', { ips: ['10.0.0.1'] }).found(1);
        cluster.pod('p', { ips: ['10.0.0.9'] });
      },
    ],
  ])('starts again after %s', (_, change) => {
    const cluster = differing();
    cluster.found(0);
    change(cluster);
    expect(cluster.found(GRACE_MS)).toEqual(['status-differs, waiting']);
  });

  test("applies to a static pod's absence, known by its UID or by a mirror that was seen", () => {
    const [byUid, byMirror] = [held().reservation('10.0.0.1', { podUid: STATIC_UID }), held()];
    byMirror.grace.sawMirror('n/p', 0);
    for (const cluster of [byUid, byMirror])
      expect([...cluster.found(0), ...cluster.found(GRACE_MS)]).toEqual(['pod-gone, waiting', 'pod-gone']);
    expect(held().found()).toEqual(['pod-gone']);
  });

  test("applies to a mirror of another version of the static pod, and not to the pod's own", () => {
    const mirroring = (uid) =>
      held()
        .reservation('10.0.0.1', { podUid: STATIC_UID })
        .pod('p', { annotations: { 'kubernetes.io/config.mirror': uid } });
    expect(mirroring(STATIC_UID).found()).toEqual([]);
    expect(mirroring('f'.repeat(32)).found()).toEqual(['pod-replaced, waiting']);
  });
});

describe('a hold', () => {
  const sticky = () => world().pool({ 1: { id: 'hold:sticky:c1', podref: 'n/my-db-2' } });
  const claimed = (kind = 'claim') =>
    world().pool({ 1: { id: `hold:${kind}:net:c1`, podref: 'n/ipamclaim:vm', ifname: undefined } });
  const retained = { metadata: { annotations: { 'whereabouts.cni.cncf.io/reclaim-policy': 'Retain' } } };

  test.each([
    [{ replicas: 3 }, []],
    [{ replicas: 2 }, ['scaled-down']],
    [{ replicas: 1, ordinals: { start: 2 } }, []],
    [{ replicas: 9, ordinals: { start: 3 } }, ['scaled-down']],
  ])('for ordinal 2 of a set with %j', (spec, found) => {
    expect(sticky().set('my-db', spec).found()).toEqual(found);
  });

  test('ends with its set, unless the pod still reports the address', () => {
    expect(sticky().found()).toEqual(['set-gone']);
    expect(
      sticky()
        .pod('my-db-2', { ips: ['10.0.0.1'] })
        .found(),
    ).toEqual([]);
  });

  test('stays when sets or claims cannot be read', () => {
    for (const cluster of [sticky(), claimed()]) {
      Object.assign(cluster.snapshot, { statefulSets: undefined, claims: undefined });
      expect(cluster.found()).toEqual([]);
    }
  });

  test('of a claim ends when the claim is gone and no pod names it', () => {
    expect(claimed().claim('vm').found()).toEqual([]);
    expect(
      claimed()
        .pod('p', { claim: 'vm', status: { phase: 'Pending' } })
        .found(),
    ).toEqual([]);
    expect(claimed().pod('p', { claim: 'other' }).found()).toEqual(['claim-gone']);
    expect(
      claimed()
        .claim('vm', { spec: { network: 'other' } })
        .found(),
    ).toEqual(['claim-gone']);
    expect(claimed('retain').found()).toEqual([]);
  });

  test('of a claim that lists other addresses ends after the wait', () => {
    expect(
      claimed()
        .claim('vm', { status: { ips: ['10.0.0.2/24'] } })
        .found(),
    ).toEqual(['claim-differs, waiting']);
  });

  test("follows its claim's policy", () => {
    expect(claimed().claim('vm', retained).found()).toEqual(['stale-policy']);
    expect(claimed('retain').claim('vm').found()).toEqual(['stale-policy']);
    expect(claimed('retain').claim('vm', retained).found()).toEqual([]);
  });

  test('at rest ends on time, and one of an unknown kind never', () => {
    const cluster = world().pool({
      1: { id: 'hold:rest:0:500', podref: 'n/resting:p' },
      2: { id: 'hold:future:1' },
    });
    expect([cluster.found(499), cluster.found(500)]).toEqual([[], ['rested']]);
  });
});
