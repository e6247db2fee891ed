import { type Address, formatAddress, parseAddress } from '../address/address.ts';
import { type Cidr, contains, parseCidr } from '../address/cidr.ts';
import { isShared } from '../allocation/additional.ts';
import type { ResultAddress } from '../cni/result.ts';
import { asAddress, invalid } from './field.ts';
import { checkLimit, LIMITS } from './limits.ts';
import type { Network } from './network.ts';
import { canHandOut } from './ranges.ts';

/**
 * Sorts the addresses that a pod asks for. Those that a range could hand out must be allocated and recorded.
 * The rest join the network's static addresses, which are never stored. A network with AddressPools gives only what they allow.
 */
export function sortRequested(
  network: Network,
  ips: readonly string[],
  gateways: readonly string[],
): { requested: Address[]; statics: ResultAddress[] } {
  const configured = new Set(network.staticAddresses.map(({ address }) => formatAddress(address)));
  const requested: Address[] = [];
  const statics = [...network.staticAddresses];
  for (const [text, address] of distinct(ips)) {
    const isForPools = network.pools.length > 0 && !configured.has(text) && !isShared(network, address);
    if (isForPools || network.ranges.some((range) => canHandOut(range, address))) {
      requested.push({ family: address.family, value: address.value });
    } else if (!configured.has(text)) {
      statics.push({ address: withPrefix(address, network) });
    }
  }
  checkLimit('addresses in GATEWAY', gateways.length, LIMITS.fixedAddresses, 'list fewer');
  const routers = gateways.map((value) => asAddress({ path: 'GATEWAY', value }));
  return {
    requested,
    statics: statics.map(({ address, gateway }) => ({
      address,
      gateway: routers.findLast((router) => contains(address, router)) ?? gateway,
    })),
  };
}

/** Multus sends one address in up to three ways. The first spelling with a prefix length counts. */
function distinct(ips: readonly string[]): Map<string, Address | Cidr> {
  const byText = new Map<string, Address | Cidr>();
  for (const value of ips) {
    const address = parseCidr(value) ?? parseAddress(value);
    if (!address) {
      throw invalid(
        { path: 'requested address', value },
        'not an IP address (expected 10.0.0.5 or 10.0.0.5/24)',
      );
    }
    const text = formatAddress(address);
    if (!('prefix' in (byText.get(text) ?? {}))) byText.set(text, address);
  }
  checkLimit('requested addresses', byText.size, LIMITS.fixedAddresses, 'ask for fewer');
  return byText;
}

function withPrefix(address: Address | Cidr, { ranges }: Network): Cidr {
  if ('prefix' in address) return address;
  const range = ranges.find(({ subnet }) => contains(subnet, address));
  if (range) return { ...address, prefix: range.subnet.prefix };
  const value = formatAddress(address);
  throw invalid(
    { path: 'requested address', value },
    `it is in no range's subnet, so it needs a prefix length (such as ${value}/${address.family === 4 ? 24 : 64})`,
  );
}
