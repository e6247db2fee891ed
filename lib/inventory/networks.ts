// Which defined networks a pool, a pod's interface or a claim belongs to.
import { contains, sameSubnet } from '../address/cidr.ts';
import type { Network, Range } from '../config/network.ts';
import type { Table } from '../kube/tables.ts';
import { networkOfPool } from '../pools/networks.ts';
import { isUsable } from '../pools/pool.ts';
import type { Named } from '../records/names.ts';
import type { PoolRef } from '../store/pool.ts';
import type { DefinitionFacts, PodFacts } from './facts.ts';
import { isPod, type Testimony } from './reported-addresses.ts';
import type { Records } from './snapshot.ts';

/** The definitions, with a network for each AddressPool in place of one that names them. It follows both tables. */
export function withAddressPools(
  definitions: Table<DefinitionFacts>,
  addressPools: Records['addressPools'],
): Table<DefinitionFacts> {
  const expand = (network: Network): Network[] => {
    const pools = network.pools.map((name) => addressPools?.get(name)).filter(isUsable);
    return pools.length > 0 ? pools.map((pool) => networkOfPool(network, pool)) : [network];
  };
  const resolve = (definition: DefinitionFacts): DefinitionFacts =>
    definition.networks.some(({ pools }) => pools.length > 0)
      ? { ...definition, networks: definition.networks.flatMap(expand) }
      : definition;
  return {
    get(key) {
      const definition = definitions.get(key);
      return definition && resolve(definition);
    },
    values: () => Iterator.from(definitions.values()).map(resolve),
  };
}

/** The network's ranges whose addresses this pool records. */
export const rangesIn = (network: Network, pool: PoolRef): Range[] =>
  network.networkName !== pool.networkName || (network.slice === undefined) !== (pool.node === undefined)
    ? []
    : network.ranges.filter(({ subnet }) =>
        network.slice ? contains(subnet, pool.subnet) : sameSubnet(subnet, pool.subnet),
      );

/** The defined networks that allocate from the pool. */
export const networksOfPool = ({ definitions }: Records, pool: PoolRef): Network[] =>
  [...(definitions?.values() ?? [])]
    .flatMap(({ networks }) => networks)
    .filter((network) => rangesIn(network, pool).length > 0);

/** The networks behind a name in a pod's network status. Undefined when no such definition is known. */
export const networksNamed = (
  { definitions }: Records,
  pod: PodFacts,
  name = '',
): readonly Network[] | undefined =>
  definitions?.get(name.includes('/') ? name : `${pod.namespace}/${name}`)?.networks;

/** The networks on which a witness may have the address. A claim gives a CNI name, or none: its own namespace's first. */
export function networksOfWitness(snapshot: Records, { witness, network }: Testimony): readonly Network[] {
  if (isPod(witness)) return networksNamed(snapshot, witness, network) ?? [];
  const distance = ({ namespace }: Named): number => Number(namespace !== witness.namespace);
  return [...(snapshot.definitions?.values() ?? [])]
    .sort((a, b) => distance(a) - distance(b))
    .flatMap(({ networks }) => networks)
    .filter(({ name, slice }) => !slice && (witness.network === '' || witness.network === name));
}
