// Which addresses others have on the network. No I/O.
import { formatAddress, parseAddress } from '../../../../lib/address/address.ts';
import { exclusionOf } from '../../../../lib/config/bounds.ts';
import type { ExternalHolder } from '../../common/external.ts';
import type { Port } from '../cloud/neutron.ts';
import type { NetworkState } from './network.ts';
import { addressesOf, addressOf } from './ports.ts';
import type { Site } from './site.ts';

/** By address, who has it. A CIDR in a pair is a permission and not a use, and so is any pair on a node's port. */
export function othersOn(state: NetworkState, site: Site, nodePorts: readonly Port[]): Map<string, string> {
  const nodes = new Set(nodePorts.map(({ id }) => id));
  const foreign = state.ports.filter((port) => !state.owns(port));
  const paired = foreign
    .filter(({ id }) => !nodes.has(id))
    .flatMap((port) =>
      port.allowed_address_pairs
        .filter((pair) => !state.ownsPair(port, pair))
        .map((pair) => [addressOf(pair), `an address pair of ${titleOf(port)}`] as const),
    );
  const gateways = site.subnets.flatMap(({ gateway }) =>
    gateway ? [[formatAddress(gateway), "the subnet's gateway"] as const] : [],
  );
  const fixed = foreign.flatMap((port) =>
    addressesOf(port).map((address) => [address, titleOf(port)] as const),
  );
  return new Map([...paired, ...gateways, ...fixed]);
}

export const asHolders = (others: ReadonlyMap<string, string>): ExternalHolder[] =>
  [...others].flatMap(([text, description]) => {
    const address = parseAddress(text);
    return address ? { ...exclusionOf(address), description } : [];
  });

function titleOf({ id, name, device_owner: owner }: Port): string {
  const more = [name, owner].filter(Boolean).join(', ');
  return more ? `port ${id} (${more})` : `port ${id}`;
}
