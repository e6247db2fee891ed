import { type Cidr, formatCidr, sameSubnet } from '../address/cidr.ts';
import type { Source } from '../allocation/requests.ts';
import { activeSlice, narrowToSlice, slicesOfNode } from '../allocation/slice.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network, Range } from '../config/network.ts';
import { matchesLabels } from '../config/selector.ts';
import { networkOfPool } from '../pools/networks.ts';
import { isUsable } from '../pools/pool.ts';
import { NODE_SLICE_POOLS } from '../records/kinds.ts';
import { slicePoolNames } from '../records/names.ts';
import { NODES } from '../records/pod.ts';
import { poolOf, type PoolRef } from '../store/pool.ts';
import type { Store } from '../store/store.ts';
import { Catalog } from './catalog.ts';
import type { Context } from './context.ts';

/** Time for the operator to notice a node that has just joined. */
export const SLICE_WAIT_MS = 5000;

/** The network's own ranges that this node allocates from. */
export async function sourcesFor(
  store: Store,
  network: Network,
  node: string,
  waitMs = 0,
): Promise<Source[]> {
  const [range] = network.ranges;
  if (network.slice && range) return [await sliceSource(store, network, range, node, waitMs)];
  const ranges = await rangesOfNode(store, network, node);
  return ranges.map((each) => ({ range: each, pool: poolOf(network, each.subnet) }));
}

/** Every range of the network's AddressPools, whoever they admit. */
export async function namedSourcesFor({ store, watchedPools }: Context, network: Network): Promise<Source[]> {
  const pools = (await new Catalog(store.api, network, watchedPools).pools()).filter(isUsable);
  return pools
    .map((pool) => networkOfPool(network, pool))
    .flatMap((own) => own.ranges.map((range) => ({ range, pool: poolOf(own, range.subnet) })));
}

/** Every pool in which this node may have an entry for the network, whatever its labels are now. */
export async function poolsFor(context: Context, network: Network): Promise<PoolRef[]> {
  const { store, node } = context;
  if (network.pools.length > 0) return (await namedSourcesFor(context, network)).map(({ pool }) => pool);
  const slices = network.slice ? await readSlices(store, network, node) : [];
  // With slices, the whole subnet's pool has the requested addresses that no range hands out.
  const whole = network.ranges.map(({ subnet }) => poolOf(network, subnet));
  return [...slices.map((slice) => poolOf(network, slice, node)), ...whole];
}

/**
 * Called after a slice's pool was written. The operator unlists a slice before it looks whether the pool is empty, so
 * either it sees our entry, or we see that the slice is no longer ours.
 */
export async function confirmSlice(store: Store, network: Network, { node, subnet }: PoolRef): Promise<void> {
  if (
    node === undefined ||
    (await readSlices(store, network, node)).some((slice) => sameSubnet(slice, subnet))
  )
    return;
  throw new CniError(
    Code.tryLater,
    `slice ${formatCidr(subnet)} was withdrawn from node "${node}" during this call`,
  );
}

async function rangesOfNode(
  store: Store,
  { ranges, name }: Network,
  node: string,
): Promise<readonly Range[]> {
  if (ranges.every(({ nodeSelector }) => nodeSelector.length === 0)) return ranges;
  const object = await store.api.getMetadata(NODES, undefined, node);
  if (!object) {
    throw new CniError(
      Code.tryLater,
      `node_selector needs the labels of node "${node}", which does not exist: check NODENAME`,
    );
  }
  const matching = ranges.filter(({ nodeSelector }) =>
    matchesLabels(nodeSelector, object.metadata.labels ?? {}),
  );
  if (matching.length > 0) return matching;
  const problem = `no range of network "${name}" has a node_selector that matches node "${node}"`;
  throw new CniError(Code.invalidConfig, `${problem}: label the node, or add a range for it`);
}

async function sliceSource(
  store: Store,
  network: Network,
  range: Range,
  node: string,
  waitMs: number,
): Promise<Source> {
  const { clock } = store.api;
  const untilMs = clock.now() + waitMs;
  for (;;) {
    const slice = activeSlice(
      await readSlices(store, network, node),
      range.subnet,
      network.slice?.prefix ?? 0,
    );
    if (slice) return { range: narrowToSlice(range, slice), pool: poolOf(network, slice, node) };
    if (clock.now() >= untilMs) break;
    await clock.sleep(250);
  }
  const [name] = slicePoolNames(network.networkName, network.name, range.subnet);
  const problem = `node "${node}" has no slice of ${formatCidr(range.subnet)} in NodeSlicePool ${store.namespace}/${name}`;
  throw new CniError(
    Code.tryLater,
    `${problem}: check that the operator runs, that a slice is free, and the node's name`,
  );
}

async function readSlices(store: Store, network: Network, node: string): Promise<Cidr[]> {
  const [range] = network.ranges;
  for (const name of range ? slicePoolNames(network.networkName, network.name, range.subnet) : []) {
    const pool = await store.api.get(NODE_SLICE_POOLS, store.namespace, name);
    if (pool) return slicesOfNode(pool, node);
  }
  return [];
}
