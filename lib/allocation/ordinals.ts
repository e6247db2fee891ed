// With the annotation `ordinal-base`, replica N of a StatefulSet or index N of a Job asks for that address plus N.
import { type Address, formatAddress, parseAddress } from '../address/address.ts';
import { contains, usableSpan } from '../address/cidr.ts';
import { includes } from '../address/spans.ts';
import { invalid } from '../config/field.ts';
import type { Network } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import type { KubeObject } from '../kube/resource.ts';
import { ordinalOf, POD_ANNOTATIONS } from '../records/pod.ts';
import { additionalSource } from './additional.ts';
import type { Source } from './requests.ts';

/** The addresses in a pod's annotation, which may have prefix lengths. Undefined if one of them is none. */
export function ordinalBases({ metadata }: KubeObject): Address[] | undefined {
  const value = metadata.annotations?.[POD_ANNOTATIONS.ordinalBase]?.trim();
  const bases = value ? value.split(',').map((text) => parseAddress(text.split('/')[0] ?? '')) : [];
  return bases.every((each) => each !== undefined) ? bases : undefined;
}

export const atOrdinal = ({ family, value }: Address, ordinal: number): Address => ({
  family,
  value: value + BigInt(ordinal),
});

/** The pod's addresses in this network. A base in none of its subnets is for another of the pod's networks. */
export function ordinalAddresses(pod: KubeObject | undefined, network: Network): Address[] {
  if (!pod) return [];
  const value = pod.metadata.annotations?.[POD_ANNOTATIONS.ordinalBase];
  const refuse = (reason: string) =>
    invalid({ path: `annotation ${POD_ANNOTATIONS.ordinalBase}`, value }, reason);
  const bases = ordinalBases(pod);
  if (!bases)
    throw refuse('not a list of IP addresses (expected one such as 10.0.0.100 or 10.0.0.100,fd00::100)');
  const own = bases.filter((base) => network.ranges.some(({ subnet }) => contains(subnet, base)));
  if (new Set(own.map(({ family }) => family)).size < own.length)
    throw refuse(`it has two addresses of one family for network "${network.name}" (keep one)`);

  return own.map((base) => {
    const ordinal = ordinalOf(pod);
    if (ordinal === undefined)
      throw refuse('the pod has no ordinal (use it in a StatefulSet or an indexed Job)');
    const address = atOrdinal(base, ordinal);
    if (mayFollow(network, base, address)) return address;
    const problem = `ordinal ${ordinal} would get ${formatAddress(address)}, which network "${network.name}" does not offer`;
    throw refuse(`${problem} (choose a base with room for every replica)`);
  });
}

/** A block that begins among the dynamic addresses must stay there. One that is set apart may fill its subnet. */
function mayFollow(network: Network, base: Address, address: Address): boolean {
  const { ranges } = network;
  const isOffered = (each: Address) => ranges.some((range) => canHandOut(range, each));
  const isHost = ranges.some(
    ({ subnet }) => contains(subnet, base) && includes([usableSpan(subnet)], address.value),
  );
  if (isOffered(address)) return true;
  // An AddressPool decides for itself.
  if (network.pools.length > 0) return isHost;
  const isGateway = ranges.some(({ gateway }) => gateway?.value === address.value);
  return isHost && !isOffered(base) && !isGateway && additionalSource(network, address) !== undefined;
}

/** An address that is set apart takes the place of its subnet's dynamic one. */
export function withOrdinals(
  sources: readonly Source[],
  network: Network,
  addresses: readonly Address[],
): Source[] {
  const all = [...sources];
  for (const address of addresses) {
    const apart = additionalSource(network, address);
    const index = all.findIndex(({ pool }) => pool.name === apart?.pool.name);
    const own = all[index];
    if (apart && own)
      all[index] = { ...own, range: { ...own.range, allowed: apart.range.allowed, picks: undefined } };
  }
  return all;
}
