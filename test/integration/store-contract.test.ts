// What every layout promises through the `Store` interface, on a real API server.
import { describe, expect, test } from 'vitest';
import { formatAddress, parseAddress } from '../../lib/address/address.ts';
import { add } from '../../lib/ipam/add.ts';
import { del } from '../../lib/ipam/del.ts';
import { Journal } from '../../lib/ipam/journal/journal.ts';
import { sourcesFor } from '../../lib/ipam/node-ranges.ts';
import { Connections } from '../../lib/plugin/connections.ts';
import { allocationsIn, listPools, listRemnants } from '../../lib/store/listing.ts';
import { listObjects } from '../../lib/store/objects.ts';
import { claimOwner, sandboxOwner } from '../../lib/store/owner.ts';
import { freshNamespace, RESERVATIONS } from '../harness/index.ts';
import { memoryJournal } from '../simulation/memory-journal.ts';
import { parse } from '../unit/config/samples.ts';

const PLAIN = { sticky: false, reuseDelayMs: 0 };
const ALL = ['10.0.0.1', '10.0.0.2', '10.0.0.3'];

describe.concurrent.each(['ippool', 'address'])('the %s layout', (layout) => {
  async function open(keys = {}) {
    const ns = await freshNamespace();
    const network = parse({ range: '10.0.0.0/29', range_end: '10.0.0.3', layout, ...keys });
    async function node(name) {
      const { store } = await new Connections().open(ns.kubeconfig);
      const files = memoryJournal();
      const context = () => ({
        store,
        journal: new Journal(files, store.api.clock),
        node: name,
        kubeconfig: '/k',
        warn() {},
      });
      const attachment = (pod) => ({
        containerId: `c-${pod}`,
        ifName: 'net1',
        pod: { namespace: 'apps', name: pod },
      });
      return {
        store,
        add: async (pod, ...exact) =>
          (await add(context(), network, attachment(pod), exact.map(parseAddress)))[0].address,
        del: (pod) => del(context(), network, attachment(pod)),
      };
    }
    const [here, there] = [await node('here'), await node('there')];
    const [source] = await sourcesFor(here.store, network, 'here');
    async function listed() {
      const objects = await listObjects(here.store.api, ns.name);
      const pools = listPools(objects);
      expect(listRemnants(objects, pools)).toEqual([]);
      return pools
        .flatMap(allocationsIn)
        .map(({ address, state }) => `${formatAddress(address)} ${state}`)
        .sort();
    }
    return { ...here, ns, there, source, pool: source.pool, listed };
  }
  const owner = (pod) => sandboxOwner(`c-${pod}`, `apps/${pod}`, 'net1');

  test('gives every address once, to nodes that ask at once, and then refuses', async () => {
    const { add, there, store, source, listed } = await open();
    const calls = await Promise.allSettled(
      ['a', 'b', 'c', 'd', 'e'].map((pod, index) => (index % 2 ? there.add : add)(pod)),
    );
    const given = calls.flatMap((each) => (each.status === 'fulfilled' ? formatAddress(each.value) : []));
    expect(given.sort()).toEqual(ALL);
    expect(await listed()).toEqual(ALL.map((each) => `${each} attached`));
    expect(await store.findVacancy(source, [])).toBeUndefined();
  });

  test('finds an allocation by its address, its owner and its node', async () => {
    const { add, there, pool } = await open();
    const address = await add('a', '10.0.0.2');
    const expected = {
      layout,
      owner: owner('a'),
      state: 'attached',
      exclusive: true,
      details: { node: 'here' },
    };
    const { store } = there;
    expect(await store.findAt(pool, address)).toMatchObject(expected);
    expect(await store.findAt(pool, parseAddress('10.0.0.1'))).toBeUndefined();
    expect(
      await store.findOwned(pool, { ref: 'apps/a', is: ({ ref }) => ref === 'apps/a', addresses: [] }),
    ).toMatchObject([expected]);
    expect(await store.findOnNode('here')).toMatchObject([{ owner: owner('a'), poolName: pool.name }]);
    expect(await store.findOnNode('there')).toEqual([]);
  });

  test('offers a vacancy that is neither taken nor excepted', async () => {
    const { add, there, source } = await open();
    await add('a', '10.0.0.2');
    expect(formatAddress(await there.store.findVacancy(source, [parseAddress('10.0.0.1')]))).toBe('10.0.0.3');
  });

  test("releases only the owner that it is told, and only with the caller's last word", async () => {
    const { add, store, pool, listed } = await open();
    const address = await add('a', '10.0.0.1');
    const release = (pod, word) =>
      store.release({
        pool,
        target: { kind: 'allocation', address, owner: owner(pod) },
        policy: PLAIN,
        confirm: async () => word,
      });
    expect([await release('b', true), await release('a', false)]).toEqual([false, false]);
    expect(await listed()).toEqual(['10.0.0.1 attached']);
    expect([await release('a', true), await release('a', true)]).toEqual([true, false]);
    expect(await listed()).toEqual([]);
  });

  test('frees for a DEL on a node that has no journal of the ADD', async () => {
    const { add, there, listed } = await open();
    await add('a');
    await expect.poll(() => there.store.findOnNode('here', { cached: true })).toHaveLength(1);
    await there.del('a');
    expect(await listed()).toEqual([]);
  });

  test('gives a cooling address last', async () => {
    const { add, del, listed } = await open({ reuse_delay: '1h' });
    await add('a', '10.0.0.1');
    await del('a');
    expect(await listed()).toEqual(['10.0.0.1 cooling']);
    const given = [await add('b'), await add('c'), await add('d')].map(formatAddress);
    expect([given.slice(0, 2).sort(), given[2]]).toEqual([ALL.slice(1), '10.0.0.1']);
  });

  test('keeps an address that was made sticky', async () => {
    const { add, del, store, pool, listed } = await open();
    const allocation = await store.findAt(pool, await add('db-0', '10.0.0.1'));
    expect([await store.makeSticky(allocation), await store.makeSticky(allocation)]).toEqual([true, false]);
    await del('db-0');
    expect(await listed()).toEqual(['10.0.0.1 sticky']);
  });

  test('transfers an allocation once', async () => {
    const { store, pool, listed } = await open();
    const address = parseAddress('10.0.0.1');
    const claim = claimOwner(
      { namespace: 'apps', name: 'vm' },
      { containerId: 'c', network: 'test', retain: false },
    );
    await store.restore({ pool, address, owner: claim, details: {}, confirm: async () => undefined });
    const allocation = await store.findAt(pool, address);
    const transfer = () => store.transfer(allocation, { ...claim, retain: true });
    expect([await transfer(), await transfer()]).toEqual([true, false]);
    expect(await listed()).toEqual(['10.0.0.1 retained']);
  });

  test('restores what is lost, in its own layout, and leaves the last word on a clash to the caller', async () => {
    const { add, store, pool, ns } = await open();
    const address = await add('a', '10.0.0.1');
    const confirm = async ({ allocation }) =>
      allocation && allocation.owner.ref !== 'apps/a' ? { kind: 'clash' } : undefined;
    const restore = async () =>
      (await store.restore({ pool, address, owner: owner('a'), details: {}, confirm })).kind;
    expect(await restore()).toBe('recorded');
    await ns.delete(RESERVATIONS, '10.0.0.1');
    expect(await restore()).toBe('restored');
    expect(await store.findAt(pool, address)).toMatchObject({ layout, owner: owner('a'), exclusive: true });

    await store.release({
      pool,
      target: { kind: 'allocation', address, owner: owner('a') },
      policy: 'outright',
    });
    await add('b', '10.0.0.1');
    expect(await restore()).toBe('clash');
  });

  test('migrates to the other layout and back, with its owners and their states', async () => {
    const { add, del, store, pool, listed } = await open({ reuse_delay: '1h' });
    const addresses = [await add('a', ALL[0]), await add('b', ALL[1]), await add('db-0', ALL[2])];
    await store.makeSticky(await store.findAt(pool, addresses[2]));
    await Promise.all([del('b'), del('db-0')]);
    const read = () => Promise.all(addresses.map((each) => store.findAt(pool, each)));
    const owners = (await read()).map((each) => each.owner);
    for (const to of [layout === 'ippool' ? 'address' : 'ippool', layout]) {
      expect(await store.migrate({ pool, to, addresses })).toEqual({ moved: 3, left: [] });
      expect(await read()).toMatchObject(
        owners.map((each) => ({ owner: each, layout: to, exclusive: true })),
      );
      expect(await listed()).toEqual(['10.0.0.1 attached', '10.0.0.2 cooling', '10.0.0.3 sticky']);
    }
  });
});
