// Prints the AddressPools that stand for a network's ranges, and the definition that uses them. It changes nothing.
import { formatAddress } from '../../lib/address/address.ts';
import { formatCidr, usableSpan } from '../../lib/address/cidr.ts';
import { intersect, type Span, subtract, union } from '../../lib/address/spans.ts';
import type { Route } from '../../lib/cni/result.ts';
import { ALIASES } from '../../lib/config/keys.ts';
import type { Network, Range } from '../../lib/config/network.ts';
import { IPAM_TYPE } from '../../lib/config/parse.ts';
import { FIXED_BY_POOLS, KEYS_OF_RANGES } from '../../lib/config/pools.ts';
import { candidateSpans } from '../../lib/config/ranges.ts';
import { isUsable, readPool } from '../../lib/pools/pool.ts';
import {
  ADDRESS_POOLS,
  type AddressPool,
  type AddressPoolRange,
  type LabelSelector,
} from '../../lib/records/address-pool.ts';
import { DEFINITIONS, networksOf } from '../../lib/records/definition.ts';
import { keyOf, legalName, type Named } from '../../lib/records/names.ts';
import { isObject } from '../../lib/unknown.ts';
import { Exit, Refusal } from '../exit.ts';
import { asYaml } from '../output/data.ts';
import type { Session } from '../session.ts';

const REPLACED_KEYS = [...KEYS_OF_RANGES, ...Object.keys(FIXED_BY_POOLS), ...Object.keys(ALIASES)].map(
  (key) => key.toLowerCase(),
);

export async function convert(
  { api, terminal }: Session,
  name: Named,
  flags: { readonly name?: string },
): Promise<Exit> {
  const object = await api.get(DEFINITIONS, name.namespace, name.name);
  if (!object) throw new Refusal(`there is no NetworkAttachmentDefinition ${keyOf(name)}`);
  const refuse = (reason: string) => new Refusal(`cannot convert ${keyOf(name)}: ${reason}`);
  const [defined, second] = networksOf(object);
  if (!defined || second) throw refuse(`it has ${second ? 'more than one' : 'no'} Whereabouts ipam block`);
  if ('error' in defined) throw refuse(defined.error.message);
  const obstacle = obstacleIn(defined.network);
  if (obstacle) throw refuse(obstacle);

  const addressPools = poolsFor(defined.network, flags.name ?? legalName(`${name.namespace}-${name.name}`));
  for (const pool of addressPools.map(readPool)) if (!isUsable(pool)) throw refuse(pool.problem);
  let ipam: object | undefined;
  const config: unknown = JSON.parse(String(object.spec?.config).trim(), (key, value: unknown) => {
    if (key.toLowerCase() !== 'ipam' || !isObject(value) || !Object.values(value).includes(IPAM_TYPE))
      return value;
    const kept = Object.entries(value).filter(([each]) => !REPLACED_KEYS.includes(each.toLowerCase()));
    return (ipam = { ...Object.fromEntries(kept), pools: addressPools.map(({ metadata }) => metadata.name) });
  });
  const { labels, annotations = {} } = object.metadata;
  const own = Object.entries(annotations).filter(
    ([key]) => key !== 'kubectl.kubernetes.io/last-applied-configuration',
  );
  const definition = {
    apiVersion: DEFINITIONS.apiVersion,
    kind: DEFINITIONS.kind,
    metadata: {
      namespace: name.namespace,
      name: name.name,
      labels,
      annotations: own.length > 0 ? Object.fromEntries(own) : undefined,
    },
    spec: { config: `${JSON.stringify(config, undefined, 2)}\n` },
  };
  for (const { metadata } of addressPools)
    if (await api.getMetadata(ADDRESS_POOLS, undefined, metadata.name))
      terminal.note(
        `AddressPool ${metadata.name} exists already, and applying this would change it. Choose another with --name.`,
      );
  terminal.show({
    data: { addressPools, ipam, definition },
    draw(page) {
      for (const line of [...addressPools, definition].map(asYaml).join('---\n').trimEnd().split('\n'))
        page.line(line);
    },
  });
  return Exit.healthy;
}

function obstacleIn({ pools, ranges, slice, reservations, rangeSelection }: Network): string | undefined {
  if (pools.length > 0) return 'it has AddressPools already';
  if (ranges.length === 0) return "it has no range, or that is in the nodes' flat file";
  if (slice) return 'an AddressPool has no node slices, and needs none: remove node_slice_size first';
  if (!reservations)
    return 'an AddressPool always has reservations: remove "enable_overlapping_ranges": false first';
  const together = (a: Range, b: Range): boolean =>
    a !== b &&
    a.subnet.family === b.subnet.family &&
    (b.nodeSelector.length === 0 || selectorKey(a) === selectorKey(b));
  if (rangeSelection === 'all' && ranges.some((a) => ranges.some((b) => together(a, b))))
    return 'it gives a pod several addresses of one family, and AddressPools give one';
  return undefined;
}

const selectorKey = ({ nodeSelector }: Range): string => JSON.stringify(nodeSelector);

/** A selector is a pool's, so each needs one. */
function poolsFor({ ranges, networkName }: Network, name: string): AddressPool[] {
  const groups = [...Map.groupBy(ranges, selectorKey).values()];
  return groups.map((same, index) => ({
    apiVersion: ADDRESS_POOLS.apiVersion,
    kind: ADDRESS_POOLS.kind,
    metadata: { name: groups.length > 1 ? `${name}-${index + 1}` : name },
    spec: {
      networkName: networkName || undefined,
      ranges: same.flatMap(rangeOf),
      nodeSelector: selectorOf(same[0]?.nodeSelector ?? []),
    },
  }));
}

function rangeOf(range: Range): AddressPoolRange[] {
  const { subnet, gateway, routes } = range;
  const text = (value: bigint): string => formatAddress({ family: subnet.family, value });
  const spanText = ({ first, last }: Span): string =>
    first === last ? text(first) : `${text(first)}-${text(last)}`;
  const usable = usableSpan(subnet);
  const offered = intersect(union(candidateSpans(range)), usable);
  const [first, last] = [offered[0]?.first, offered.at(-1)?.last];
  if (first === undefined || last === undefined) return [];
  const holes = subtract({ first, last }, offered).filter(
    (hole) => hole.first !== hole.last || hole.first !== gateway?.value,
  );
  return [
    {
      cidr: formatCidr(subnet),
      start: first === usable.first ? undefined : text(first),
      end: last === usable.last ? undefined : text(last),
      exclude: holes.length > 0 ? holes.map(spanText) : undefined,
      gateway: gateway && formatAddress(gateway),
      routes: routes.length > 0 ? routes.map(routeOf) : undefined,
    },
  ];
}

const routeOf = ({ dst, gw, ...others }: Route) => ({
  dst: formatCidr(dst),
  gw: gw && formatAddress(gw),
  ...others,
});

const selectorOf = (requirements: Range['nodeSelector']): LabelSelector | undefined =>
  requirements.length === 0
    ? undefined
    : {
        matchExpressions: requirements.map(({ key, operator, values }) => ({
          key,
          operator,
          values: values.length > 0 ? [...values] : undefined,
        })),
      };
