// What a pool's `spec.openstack` names, as Neutron has it.
import { type Address, parseAddress } from '../../../../lib/address/address.ts';
import { type Cidr, contains, formatCidr, parseCidr } from '../../../../lib/address/cidr.ts';
import { describeRange, type NamedPool, type PoolRange } from '../../../../lib/pools/pool.ts';
import type { OpenStackSettings } from '../../../../lib/records/address-pool.ts';
import { some } from '../../../../lib/words.ts';
import { type Identified, theOne } from '../cloud/match.ts';
import type { Neutron } from '../cloud/neutron.ts';
import { Refusal } from '../../common/refusal.ts';

/** A member of another project learns only the ID of an external network's subnet. */
export interface SiteSubnet extends Identified {
  readonly cidr?: Cidr;
  readonly gateway?: Address;
}

export interface Site {
  readonly networkId: string;
  readonly subnets: readonly SiteSubnet[];
  readonly securityGroupIds: readonly string[];
}

export async function findSite(neutron: Neutron, spec: OpenStackSettings, pool: NamedPool): Promise<Site> {
  const network = await neutron.network(spec.network);
  const visible = await neutron.subnets(network.id);
  const all = network.subnets.map((id): SiteSubnet => {
    const { name = '', cidr = '', gateway_ip: gateway } = visible.find((each) => each.id === id) ?? {};
    return { id, name, cidr: parseCidr(cidr), gateway: parseAddress(gateway ?? '') };
  });
  const subnets = spec.subnets?.map((wanted) => theOne('Subnet', wanted, all)) ?? all;
  for (const range of pool.ranges) checkRange(range, subnets);
  const groups = await Promise.all((spec.securityGroups ?? []).map((each) => neutron.securityGroup(each)));
  return { networkId: network.id, subnets, securityGroupIds: [...new Set(groups.map(({ id }) => id))] };
}

/** Undefined when the subnet is hidden. Neutron and Octavia then find it from the address. */
export const subnetIdOf = ({ subnets }: Site, address: Address): string | undefined =>
  subnets.find(({ cidr }) => cidr && contains(cidr, address))?.id;

function checkRange(range: PoolRange, subnets: readonly SiteSubnet[]): void {
  const ends = [range.bounds.first, range.bounds.last].map((value) => ({ ...range.subnet, value }));
  if (subnets.some(({ cidr }) => !cidr || ends.every((end) => contains(cidr, end)))) return;
  const found = subnets.flatMap(({ id, name, cidr }) => (cidr ? `${formatCidr(cidr)} (${name || id})` : []));
  throw new Refusal(
    'RangeOutsideSubnet',
    `The range ${describeRange(range)} is not inside a subnet; found: ${some(found, 8) || 'none'}`,
  );
}
