import { widthOf } from '../address/address.ts';
import { type Cidr, formatCidr } from '../address/cidr.ts';
import { isIdentifier } from '../cni/environment.ts';
import { CniError, Code, quote } from '../cni/error.ts';
import { type ResultAddress, whyResultCannotFit } from '../cni/result.ts';
import { asExclusion } from './bounds.ts';
import { asResultAddress, type Document } from './document.ts';
import {
  asBoolean,
  asDurationMs,
  asInteger,
  asText,
  type Field,
  Fields,
  invalid,
  required,
} from './field.ts';
import type { FlatFile } from './flat-file.ts';
import { knownFields, type Warn } from './keys.ts';
import { parseLayout } from './layout.ts';
import { checkLimit, LIMITS } from './limits.ts';
import type { Network, Range } from './network.ts';
import { choosePools } from './pools.ts';
import { canHandOut, listed, parseRanges } from './ranges.ts';
import { parseDns, parseRoutes } from './routing.ts';
import { checkSettings } from './settings.ts';

export const IPAM_TYPE = 'whereabouts';
export const NO_IPAM_TYPE = `the ipam block has no type (add "type": "${IPAM_TYPE}")`;
const LONGEST_SLEEP_S = 10;

/** The `ipam` block, merged with the flat file, checked and normalised. */
export function parseNetwork(document: Document, flatFile: FlatFile): Network {
  const warnings = new Set<string>();
  const warn: Warn = (warning) => {
    if (warnings.size < LIMITS.warnings) warnings.add(warning);
  };
  const name = checkedName(document);
  const { pools, inline, defaults } = choosePools(
    knownFields(ipamOf(document), 'ipam', warn),
    knownFields(flatFile.fields, 'ipam', warn),
  );
  const ipam = inline.over(defaults);
  const nested = (key: 'dns' | 'kubernetes') =>
    knownFields(Fields.of(inline.get(key)).over(Fields.of(defaults.get(key))), key, warn);

  nested('kubernetes');
  checkSettings(ipam).forEach(warn);
  const ranges = parseRanges(ipam, warn);
  const reservations = ipam.read('enable_overlapping_ranges', asBoolean) ?? true;
  const slice = ipam.read('node_slice_size', (field) => asSlice(field, ipam, ranges));
  const sleepS = Math.min(Math.max(ipam.read('sleep_for_race', asInteger) ?? 0, 0), LONGEST_SLEEP_S);
  const network = {
    name,
    networkName: ipam.read('network_name', asText) ?? '',
    pools,
    ranges,
    rangeSelection: ipam.read('range_selection', asRangeSelection) ?? 'all',
    staticAddresses: parseStatics(ipam, ranges, warn),
    sharedAddresses: listed(ipam, 'shared_addresses').map(asExclusion),
    routes: parseRoutes(ipam, warn),
    dns: parseDns(nested('dns')),
    reservations,
    ...parseLayout(inline, defaults, { reservations, slice }),
    slice,
    owner: ipam.read('owner', (field) => asOwner(field, ipam)) ?? 'pod',
    failsStatusWhenFull: ipam.read('fail_status_when_full', asBoolean) ?? true,
    sticky: ipam.read('sticky', (field) => asSticky(field, reservations, slice !== undefined)) ?? false,
    reuseDelayMs: ipam.read('reuse_delay', asDurationMs) ?? 0,
    sleepForRaceMs: sleepS * 1000,
  };
  // Only a warning here: a pod may bring its own address, and DEL must still find what an earlier ADD stored.
  const misfit = pools.length === 0 && whyResultCannotFit(document.cniVersion, certainFamilies(network));
  if (misfit) warn(misfit);
  return { ...network, warnings: [...warnings] };
}

function checkedName({ name }: Document): string {
  if (isIdentifier(name)) return name;
  const problem = name === '' ? 'the network config has no name' : `invalid name ${quote(name)}`;
  throw new CniError(
    Code.invalidConfig,
    `${problem} (expected a "name" of letters, digits, "_", "." and "-" that starts with a letter or digit)`,
  );
}

function ipamOf({ ipam }: Document): Fields {
  if (!ipam) {
    throw new CniError(
      Code.invalidConfig,
      `the network config has no ipam block (add "ipam": {"type": "${IPAM_TYPE}", "range": "10.0.0.0/24"})`,
    );
  }
  const fields = Fields.of(ipam);
  const type = fields.get('type');
  if (!type) throw new CniError(Code.invalidConfig, NO_IPAM_TYPE);
  if (asText(type) !== IPAM_TYPE) throw invalid(type, `not this plugin (expected "${IPAM_TYPE}")`);
  return fields;
}

function asSlice(field: Field, ipam: Fields, [range]: readonly Range[]): Network['slice'] {
  const text = asText(field).replace(/^\/\s+/, '/');
  if (ipam.items('ipRanges').length > 0) {
    throw invalid(field, 'node slices cannot be combined with ipRanges (use one top-level range)');
  }
  if (!range) throw invalid(field, 'there is no range to cut into slices (add a top-level range)');
  if (range.nodeSelector.length > 0) {
    throw invalid(
      field,
      'node slices cannot be combined with node_selector: every node gets one (remove either)',
    );
  }
  const size = readSliceSize(text, range.subnet);
  if ('problem' in size) throw invalid(field, size.problem);
  return { prefix: size.prefix, text };
}

/** A `node_slice_size`, or a NodeSlicePool's `sliceSize`. */
export function readSliceSize(text: string, subnet: Cidr): { prefix: number } | { problem: string } {
  const [least, most] = [Math.max(subnet.prefix, 1), widthOf(subnet.family)];
  const prefix = /^\/?\d+$/.test(text) ? Number(text.replace('/', '')) : NaN;
  if (prefix >= least && prefix <= most) return { prefix };
  return { problem: `not a slice of ${formatCidr(subnet)} (expected "/${least}" to "/${most}")` };
}

function asSticky(field: Field, reservations: boolean, sliced: boolean): boolean {
  if (!asBoolean(field)) return false;
  if (sliced) {
    throw invalid(
      field,
      "an address in one node's slice cannot move to another (remove sticky or node_slice_size)",
    );
  }
  if (!reservations) {
    throw invalid(
      field,
      'a kept address needs its reservation (remove sticky or "enable_overlapping_ranges": false)',
    );
  }
  return true;
}

function asOwner(field: Field, ipam: Fields): Network['owner'] {
  const text = asText(field).toLowerCase();
  if (text !== 'pod' && text !== 'container')
    throw invalid(field, 'not a kind of owner (expected "pod" or "container")');
  if (text === 'container' && ipam.read('sticky', asBoolean))
    throw invalid(field, "a sticky address is kept for a pod's name (remove sticky or owner)");
  return text;
}

function asRangeSelection(field: Field): Network['rangeSelection'] {
  const text = asText(field).toLowerCase();
  if (text === 'all' || text === 'first-available') return text;
  throw invalid(field, 'not a way to select ranges (expected "all" or "first-available")');
}

function parseStatics(ipam: Fields, ranges: readonly Range[], warn: Warn): ResultAddress[] {
  const items = ipam.items('addresses');
  checkLimit('items in addresses', items.length, LIMITS.fixedAddresses, 'list fewer');
  return items.map((item) => {
    knownFields(Fields.of(item), 'address', warn);
    const fixed = asResultAddress(item);
    const range = ranges.find((candidate) => canHandOut(candidate, fixed.address));
    if (!range) return fixed;
    throw invalid(
      required(item, 'address', ''),
      `the range ${formatCidr(range.subnet)} could give it to another pod (add it to exclude, or move it outside the bounds)`,
    );
  });
}

/** The families of the addresses that every pod gets, as far as the config alone tells. */
function certainFamilies(network: Pick<Network, 'ranges' | 'rangeSelection' | 'staticAddresses'>) {
  const everywhere = network.ranges.filter(({ nodeSelector }) => nodeSelector.length === 0);
  const dynamic = (everywhere.length > 0 ? everywhere : network.ranges.slice(0, 1)).map(
    ({ subnet }) => subnet.family,
  );
  return [
    ...(network.rangeSelection === 'all' ? dynamic : new Set(dynamic)),
    ...network.staticAddresses.map(({ address }) => address.family),
  ];
}
