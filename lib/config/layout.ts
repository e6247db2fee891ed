import { asText, type Field, type Fields, invalid } from './field.ts';
import { type Layout, LAYOUTS, type Network } from './network.ts';

/** A network that cannot have the address layout is refused if it asks for that itself, and else stays on IPPools. */
export function parseLayout(
  inline: Fields,
  defaults: Fields,
  network: Pick<Network, 'reservations' | 'slice'>,
): Pick<Network, 'layout' | 'defaultLayout'> {
  const obstacle = whyNotAddressLayout(network);
  const own = inline.get('layout');
  if (!own) {
    const defaultLayout = defaults.read('layout', asLayout) ?? 'ippool';
    return { layout: obstacle ? 'ippool' : defaultLayout, defaultLayout };
  }
  const layout = asLayout(own);
  if (layout === 'address' && obstacle) throw invalid(own, `${obstacle} (remove that, or layout)`);
  return { layout };
}

export function whyNotAddressLayout({ reservations, slice }: Pick<Network, 'reservations' | 'slice'>) {
  if (slice) return 'node_slice_size needs an IPPool for each slice';
  return reservations
    ? undefined
    : '"enable_overlapping_ranges": false leaves an address no record but its entry';
}

function asLayout(field: Field): Layout {
  const layout = LAYOUTS.find((each) => each === asText(field).toLowerCase());
  if (!layout) throw invalid(field, 'not a layout (expected "ippool" or "address")');
  return layout;
}
