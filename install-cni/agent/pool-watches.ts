import type { SelectedKind, WatchedPools } from '../../lib/ipam/catalog.ts';
import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { type ReadPool, type Revision, revisionOf } from '../../lib/pools/pool.ts';
import type { Labels } from '../../lib/pools/selector.ts';
import { ADDRESS_POOLS } from '../../lib/records/address-pool.ts';
import { NAMESPACES, NODES } from '../../lib/records/pod.ts';
import { Mirror, type MirrorParts } from './mirror.ts';

/**
 * AddressPools, and the labels that they select. Only a pool's metadata is watched, since its status grows with other
 * nodes' pods. The next ADD reads a pool whose revision has changed.
 */
export class PoolWatches implements WatchedPools {
  readonly #heads: Mirror<Revision>;
  readonly #labels: Record<SelectedKind, Mirror<Labels>>;
  /** By the watch that vouches for them. After a break, a generation may have come again with other content. */
  readonly #read = new WeakMap<object, Map<string, ReadPool>>();

  constructor(parts: MirrorParts) {
    const ifRefused = ({ plural }: Resource<KubeObject>) =>
      `cannot watch ${plural}; each ADD that needs one reads it`;
    const labelsOf = (resource: Resource<KubeObject>, fieldSelector?: string) =>
      new Mirror<Labels>(parts, {
        resource,
        fieldSelector,
        keep: ({ metadata }) => metadata.labels ?? {},
        ifRefused: ifRefused(resource),
      });
    this.#heads = new Mirror(parts, {
      resource: ADDRESS_POOLS,
      watchSeconds: 25,
      keep: ({ metadata }) => revisionOf(metadata),
      ifRefused: ifRefused(ADDRESS_POOLS),
    });
    this.#labels = { node: labelsOf(NODES, `metadata.name=${parts.node}`), namespace: labelsOf(NAMESPACES) };
  }

  pool(name: string): ReadPool | 'absent' | undefined {
    const heads = this.#heads.items();
    if (!heads) return undefined;
    const [head, pool] = [heads.get(`/${name}`), this.#read.get(heads)?.get(name)];
    if (!head) return 'absent';
    const isSame = pool && pool.uid === head.uid && pool.external === head.external;
    return isSame && (pool.generation ?? 0) >= (head.generation ?? 0) ? pool : undefined;
  }

  remember(pool: ReadPool): void {
    const heads = this.#heads.items();
    if (!heads) return;
    const known = [...(this.#read.get(heads) ?? [])].filter(([name]) => heads.has(`/${name}`));
    this.#read.set(heads, new Map(known).set(pool.name, pool));
  }

  labels(kind: SelectedKind, name: string): Labels | undefined {
    return this.#labels[kind].items()?.get(`/${name}`);
  }
}
