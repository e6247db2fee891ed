// The sweep itself against the real API server, with a clock that the test can put forward.
import { describe, expect, test } from 'vitest';
import { GRACE_MS, GraceTracker } from '../../lib/cleanup/grace.ts';
import { DEFAULT_POLICY } from '../../lib/cleanup/verdict.ts';
import { Api } from '../../lib/kube/api.ts';
import { systemClock } from '../../lib/kube/transport.ts';
import { sharedCluster } from '../harness/index.ts';
import { sweep } from '../simulation/sweep.ts';
import { ALL_CRDS, EMPTY, RESERVATIONS, sweptNetwork } from './swept-network.ts';

await sharedCluster().apply(ALL_CRDS[1]);

async function network(ipam = {}) {
  const net = await sweptNetwork(sharedCluster(), ipam);
  const rules = { policy: DEFAULT_POLICY, grace: new GraceTracker() };
  const state = { aheadMs: 0, before: undefined };
  const transport = async ({ method, path, headers, body }) => {
    await state.before?.(method, path);
    // Other files' pods use these addresses too.
    const own = path.replace(
      /^(\/api\/v1|\/apis\/k8s\.cni\.cncf\.io\/\w+)\/(?!namespaces)/,
      `$1/namespaces/${net.ns.name}/`,
    );
    const reply = await net.ns.request(method, own, body && JSON.parse(body), headers);
    return { status: reply.status, body: JSON.stringify(reply.body) };
  };
  const api = new Api(transport, { ...systemClock, now: () => Date.now() + state.aheadMs });
  return {
    ...net,
    wait: () => (state.aheadMs += GRACE_MS),
    /** Runs `action` once, just before the sweep's first request that matches. */
    before(pattern: RegExp, action) {
      state.before = async (method, path) => {
        if (!pattern.test(`${method} ${path}`)) return;
        state.before = undefined;
        await action();
      };
    },
    sweep: async () =>
      (await sweep(api, net.ns.name, rules)).map(
        ({ finding, result, error }) => error ?? `${finding.kind} ${result}`,
      ),
  };
}

describe('a sweep', { concurrent: true }, () => {
  test('does not count a sole record as freed that another repair has deleted first', async () => {
    const net = await network({ layout: 'address' });
    const { ips } = await net.run('web');
    await net.ns.delete('pods', 'web', { gracePeriodSeconds: 0 });
    net.before(/^DELETE /, () => net.ns.delete(RESERVATIONS, ips[0]));
    expect(await net.sweep()).toEqual(['orphan left']);
    expect(await net.held()).toEqual(EMPTY);
  });

  test("does not bring back a container's entry from a reservation that its DEL has removed since", async () => {
    const net = await network();
    await net.run('web');
    await net.ns.patch('ippools', '10.20.0.0-24', { spec: { allocations: { 1: null } } });
    net.before(/^GET .*reservations\/10\.20\.0\.1$/, () => net.ns.delete(RESERVATIONS, '10.20.0.1'));
    expect(await net.sweep()).toEqual(['missing-entry left']);
    expect(await net.held()).toEqual(EMPTY);
  });

  test("frees only the old one of a pod's two entries, and only after the wait", async () => {
    const net = await network();
    await net.run('db-0');
    await net.seed({ 9: 'db-0' });
    await net.reserve('10.20.0.9', 'db-0');
    expect(await net.sweep()).toEqual(['orphan left']);
    net.wait();
    expect(await net.sweep()).toEqual(['orphan repaired']);
    expect(await net.held()).toEqual([['1'], ['10.20.0.1']]);
  });

  test('keeps an address whose status catches up at the end of the wait', async () => {
    const net = await network();
    const { ips } = await net.run('p');
    await net.report('p', ['10.20.0.77']);
    await net.sweep();
    net.wait();
    net.before(/^GET .*\/pods\/p$/, () => net.report('p', ips));
    expect(await net.sweep()).toEqual(['orphan left']);
    expect(await net.held()).toEqual([['1'], ['10.20.0.1']]);
  });

  test("frees a static pod's address after five minutes without a mirror", async () => {
    const net = await network();
    await net.attach({ namespace: net.ns.name, name: 'dns', uid: 'a1b2c3d4e5f60718293a4b5c6d7e8f90' });
    expect(await net.sweep()).toEqual(['orphan left']);
    net.wait();
    expect(await net.sweep()).toEqual(['orphan repaired']);
    expect(await net.held()).toEqual(EMPTY);
  });

  test.each([
    ['reads the pools', /^GET .*\/overlappingrangeipreservations\/10/],
    ['deletes it', /^DELETE/],
  ])('leaves a lone reservation that an ADD takes up just before it %s', async (_, moment) => {
    const net = await network();
    const pod = await net.ns.createPod('p');
    await net.attach(pod);
    await net.ns.patch('ippools', '10.20.0.0-24', { spec: { allocations: { 1: null } } });
    net.before(moment, () => net.attach(pod));
    expect(await net.sweep()).toEqual(['lone-reservation left']);
    expect(await net.held()).toEqual([['1'], ['10.20.0.1']]);
  });

  test('withdraws a restored reservation when a DEL came between', async () => {
    const net = await network();
    await net.define();
    const pod = await net.run('p');
    await net.ns.delete(RESERVATIONS, '10.20.0.1');
    net.before(/^POST/, () => net.detach(pod));
    expect(await net.sweep()).toEqual(['missing-reservation left']);
    expect(await net.held()).toEqual(EMPTY);
  });

  test('rebuilds lost pools from what running pods report', async () => {
    const net = await network({ network_name: 'blue', ipRanges: [{ range: 'fd00:20::/64' }] });
    await net.define();
    for (const name of ['a', 'b']) await net.run(name);
    const before = await net.stored();
    for (const name of Object.keys(before.pools)) await net.ns.delete('ippools', name);
    for (const name of ['blue-10.20.0.1', 'blue-fd00-20--1']) await net.ns.delete(RESERVATIONS, name);
    expect(await net.sweep()).toEqual(Array(4).fill('missing-entry repaired'));
    expect(await net.stored()).toEqual(before);
    expect(await net.sweep()).toEqual([]);
    expect((await net.run('c')).ips).toEqual(['10.20.0.3', 'fd00:20::3']);
  });
});
