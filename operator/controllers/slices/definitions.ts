import { type Cidr, formatCidr, parseCidr, sameSubnet } from '../../../lib/address/cidr.ts';
import type { Range } from '../../../lib/config/network.ts';
import { readSliceSize } from '../../../lib/config/parse.ts';
import { type DefinitionFacts, definitionFacts } from '../../../lib/inventory/facts.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import type { NetworkAttachmentDefinition } from '../../../lib/records/definition.ts';
import type { NodeSlicePool } from '../../../lib/records/kinds.ts';
import { legalName, slicePoolNames } from '../../../lib/records/names.ts';
import { keyOf } from '../../runtime/watch-cache.ts';

export interface SlicedNetwork {
  readonly definition: Metadata;
  readonly cniName: string;
  readonly networkName: string;
  readonly range: Range;
  readonly prefix: number;
  readonly spec: NonNullable<NodeSlicePool['spec']>;
}

/** What the operator keeps of a NetworkAttachmentDefinition. */
export interface Definition extends DefinitionFacts {
  readonly metadata: Metadata;
  readonly sliced: readonly SlicedNetwork[];
}

export function readDefinition(object: NetworkAttachmentDefinition): Definition {
  const facts = definitionFacts(object);
  const { namespace, name, uid, creationTimestamp } = object.metadata;
  const metadata = { namespace, name, uid, creationTimestamp };
  const sliced = facts.networks.flatMap(({ name: cniName, networkName, ranges: [range], slice }) => {
    if (!slice || !range) return [];
    const wanted = { range: formatCidr(range.subnet), sliceSize: slice.text };
    return [{ definition: metadata, cniName, networkName, range, prefix: slice.prefix, spec: wanted }];
  });
  return { ...facts, metadata, sliced };
}

export const definitionKey = ({ definition }: SlicedNetwork): string =>
  keyOf(definition.namespace, definition.name);

/** The sliced networks by the NodeSlicePool that the plugin will read for them, oldest definition first. */
export function networksByPool(
  definitions: Iterable<Definition>,
  stored: (name: string) => NodeSlicePool | undefined,
): Map<string, SlicedNetwork[]> {
  const age = (network: SlicedNetwork): string =>
    `${network.definition.creationTimestamp ?? ''} ${definitionKey(network)}`;
  const networks = [...definitions]
    .flatMap(({ sliced }) => sliced)
    .sort((a, b) => (age(a) < age(b) ? -1 : 1));
  const named = new Set(networks.map(({ networkName }) => networkName && legalName(networkName)));
  return Map.groupBy(networks, ({ networkName, cniName, range }) => {
    const [own, upstreams] = slicePoolNames(networkName, cniName, range.subnet);
    // Another network may have this name. Ours then gets its own object, which the plugin looks for first.
    const inherits =
      upstreams && !stored(own) && !named.has(upstreams) && hasRange(stored(upstreams), range.subnet);
    return inherits ? upstreams : own;
  });
}

function hasRange(pool: NodeSlicePool | undefined, subnet: Cidr): boolean {
  const range = parseCidr(pool?.spec?.range ?? '');
  return range !== undefined && sameSubnet(range, subnet);
}

export function isCutAs(pool: NodeSlicePool | undefined, { range, prefix }: SlicedNetwork): boolean {
  const size = readSliceSize(pool?.spec?.sliceSize ?? '', range.subnet);
  return hasRange(pool, range.subnet) && 'prefix' in size && size.prefix === prefix;
}
