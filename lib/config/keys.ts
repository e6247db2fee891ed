import { quote } from '../cni/error.ts';
import { describe, type Field, Fields } from './field.ts';

const RANGE_KEYS = [
  ...['range', 'range_start', 'range_end', 'exclude', 'pick_addresses', 'enable_l3'],
  ...['gateway', 'routes', 'node_selector'],
];

/** Every key that is understood, by the object it stands in. */
export const KEYS = {
  ipam: [
    ...RANGE_KEYS,
    ...['type', 'ipRanges', 'range_selection', 'exclude_gateway', 'addresses', 'dns', 'network_name'],
    ...['enable_overlapping_ranges', 'node_slice_size', 'sticky', 'reuse_delay', 'sleep_for_race'],
    ...['owner', 'shared_addresses', 'fail_status_when_full', 'layout', 'pools'],
    ...['kubernetes', 'configuration_path', 'state_dir', 'log_file', 'log_level'],
    // These configure the Go implementations, and have no effect here.
    ...['leader_lease_duration', 'leader_renew_deadline', 'leader_retry_period', 'optimistic_ipam'],
    ...['reconciler_cron_expression', 'service_cidrs', 'datastore', 'etcd_host', 'etcd_username'],
    ...['etcd_password', 'etcd_key_file', 'etcd_cert_file', 'etcd_ca_cert_file'],
  ],
  range: RANGE_KEYS,
  route: ['dst', 'gw', 'mtu', 'advmss', 'priority', 'table', 'scope'],
  dns: ['nameservers', 'domain', 'search', 'options'],
  address: ['address', 'gateway'],
  kubernetes: ['kubeconfig', 'k8s_api_root'],
} satisfies Record<string, string[]>;

/** The spellings of the host-local plugin. */
export const ALIASES = { subnet: 'range', rangeStart: 'range_start', rangeEnd: 'range_end' };

/** Mistakes that look nothing like the key that was meant. */
const SYNONYMS = new Map([
  ['ranges', ['ipRanges', 'range']],
  ['addresspools', ['pools']],
  ['ippools', ['pools']],
  ['cidr', ['range', 'dst']],
  ['start', ['range_start']],
  ['end', ['range_end']],
  ['excluded', ['exclude']],
  ['exclusions', ['exclude']],
  ['excludeips', ['exclude']],
  ['gateway', ['gw']],
  ['via', ['gw']],
  ['gw', ['gateway']],
  ['destination', ['dst']],
  ['network', ['network_name']],
  ['slicesize', ['node_slice_size']],
  ['overlappingranges', ['enable_overlapping_ranges']],
  ['kubeconfig', ['kubernetes']],
]);

/** KubeVirt's key, which stands beside the ipam block. */
export const PERSISTENT_IPS = 'allowPersistentIPs';

/** JSON has no comments, so people write them as keys. */
const COMMENT = /^([_#]|\/\/|comment|description$)/;

/** Bounds the search for typos in an object that is full of foreign keys. */
const MOST_UNKNOWN_KEYS = 16;

export type Warn = (warning: string) => void;

/** The members of a config object, with aliases resolved and a warning for each likely mistake. */
export function knownFields(fields: Fields, kind: keyof typeof KEYS, warn: Warn): Fields {
  const known: readonly string[] = KEYS[kind];
  const members = new Map(fields.entries());
  for (const [alias, key] of known.includes('range') ? Object.entries(ALIASES) : []) {
    const [aliased, own] = [fields.get(alias), fields.get(key)];
    members.delete(alias.toLowerCase());
    if (aliased && !own) members.set(key, aliased);
    if (aliased && own && aliased.value !== own.value)
      warn(`${describe(aliased)} is ignored: ${key} is set too`);
  }
  const unknown = [...members].filter(([key]) => !known.some((name) => name.toLowerCase() === key));
  for (const [key, field] of unknown.slice(0, MOST_UNKNOWN_KEYS)) {
    const advice = adviceOn(key, kind);
    if (advice) warn(`unknown key ${nameOf(field)} is ignored: ${advice}`);
    else if (!COMMENT.test(key)) warn(`unknown key ${nameOf(field)} is ignored`);
  }
  return new Fields(members);
}

// The value is left out: a mistyped key may hold a password.
const nameOf = ({ path, file }: Field) => `${quote(path)}${file === undefined ? '' : ` in ${file}`}`;

export const bare = (key: string) => key.toLowerCase().replace(/[-_\s]/g, '');

function adviceOn(key: string, kind: keyof typeof KEYS): string | undefined {
  const known: readonly string[] = KEYS[kind];
  const written = bare(key);
  if (kind === 'range' && KEYS.ipam.some((name) => name.toLowerCase() === key)) {
    return 'it belongs at the top of the ipam block';
  }
  if (nearest(written, [PERSISTENT_IPS]))
    return `"${PERSISTENT_IPS}" belongs at the top of the config, beside "name"`;
  const synonym = SYNONYMS.get(written)?.find((name) => known.includes(name));
  if (synonym === 'kubernetes') return 'did you mean "kubernetes": {"kubeconfig": ...}?';
  const likely = synonym ?? nearest(written, known.includes('range') ? [...known, 'subnet'] : known);
  return likely && `did you mean "${likely}"?`;
}

/** The name that `written`, in lower case and without separators, is likely a typo of. */
export function nearest(written: string, names: readonly string[]): string | undefined {
  const tolerance = written.length < 3 ? 0 : written.length < 6 ? 1 : 2;
  return names
    .filter((name) => Math.abs(bare(name).length - written.length) <= tolerance)
    .map((name) => ({ name, distance: editDistance(written, bare(name)) }))
    .filter(({ distance }) => distance <= tolerance)
    .sort((a, b) => a.distance - b.distance)[0]?.name;
}

/** Insertions, deletions, replacements and swaps of neighbours that turn one text into the other. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number) => rows[i]?.[j] ?? Infinity;
  for (let i = 0; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const replace = at(i - 1, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1);
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replace, swap));
    }
  }
  return at(a.length, b.length);
}
