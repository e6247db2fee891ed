import { IPAM_TYPE } from '../../lib/config/parse.ts';
import { ADDRESS_HISTORIES } from '../../lib/records/address-history.ts';
import { ADDRESS_POOLS, type AddressPool } from '../../lib/records/address-pool.ts';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { isObject, tryJson } from '../../lib/unknown.ts';
import { readYaml } from './yaml.ts';

const DEFINITION = 'NetworkAttachmentDefinition';
const RECORD_KINDS = [IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS, ADDRESS_HISTORIES].map(({ kind }) => kind);
const NAMES_US = new RegExp(`"type"\\s*:\\s*"${IPAM_TYPE}"`, 'i');

/** One CNI config or AddressPool in a file, or the reason why there is none where one was meant. */
export type Found = {
  /** `namespace/name` or `name`, when it is a NetworkAttachmentDefinition's. */
  readonly definition?: string;
  /** The object and the field, when it is inside another kind. */
  readonly embeddedIn?: string;
  /** Set for a file that is a CNI config, as a runtime reads its primary network's. */
  readonly standalone?: boolean;
  /** What Multus calls a config that has no name. */
  readonly fallbackName?: string;
} & ({ readonly config: string } | { readonly error: string } | { readonly addressPool: AddressPool });

/** A CNI config or config list, or manifests: YAML or JSON, several documents, Lists. */
export function configsIn(bytes: Buffer): Found[] {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  const text = new TextDecoder(encoding).decode(bytes).replace(/\r(?!\n)/g, '\n');
  const looksLikeJson = /^\s*(\{|\/[/*]|```json)/.test(text);
  const json = looksLikeJson ? tryJson(text) : undefined;
  if (isManifest(json)) return definitionsIn(json);
  if (json !== undefined) {
    // kubectl reads UTF-16, which is what Windows PowerShell writes. Runtimes do not.
    return [
      encoding === 'utf-8'
        ? { config: text, standalone: true }
        : { error: 'a CNI config must be UTF-8, and this is UTF-16' },
    ];
  }
  const documents = readYaml(text);
  const isKubernetes = documents.some((each) => 'value' in each && isManifest(each.value));
  if (looksLikeJson && !isKubernetes) return [{ config: text }];
  return documents.flatMap((each) => ('error' in each ? [each] : definitionsIn(each.value)));
}

const isManifest = (value: unknown): value is Record<string, unknown> & { kind: string } =>
  isObject(value) && typeof value.kind === 'string' && 'apiVersion' in value;

function definitionsIn(value: unknown, impliedKind?: string): Found[] {
  if (value === null) return [];
  const kind = isObject(value) ? (value.kind ?? impliedKind) : undefined;
  if (!isObject(value) || typeof kind !== 'string') {
    return [{ error: 'neither a CNI config (a JSON object) nor a Kubernetes object (it has no kind)' }];
  }
  if (kind.endsWith('List') && Array.isArray(value.items)) {
    return value.items.flatMap((item) => definitionsIn(item, kind.slice(0, -'List'.length)));
  }
  const metadata = isObject(value.metadata) ? value.metadata : {};
  const [namespace = '', name = ''] = [metadata.namespace, metadata.name].map((each) =>
    typeof each === 'string' ? each : '',
  );
  const title = [namespace, name].filter(Boolean).join('/');
  const ours = ofOurGroup(value, kind, name);
  if (ours) return [ours];
  if (kind !== DEFINITION) return embeddedIn(value, `${kind} ${title}`.trim(), name || 'unnamed');
  const place = { definition: title, fallbackName: name };
  const config = (isObject(value.spec) ? value.spec.config : undefined) ?? '';
  if (typeof config === 'string') return [{ ...place, config }];
  return [{ ...place, error: 'spec.config is not a string (put the JSON in quotes, or under "config: |")' }];
}

/** An AddressPool, or a kind that the group does not have. */
function ofOurGroup(object: Record<string, unknown>, kind: string, name: string): Found | undefined {
  const { apiVersion } = ADDRESS_POOLS;
  if (kind === ADDRESS_POOLS.kind && (object.apiVersion ?? apiVersion) === apiVersion)
    return { addressPool: { ...object, metadata: { name } } };
  if (object.apiVersion !== apiVersion || RECORD_KINDS.includes(kind)) return undefined;
  return { error: `${apiVersion} has no kind ${JSON.stringify(kind)} (is it an AddressPool?)` };
}

/** Operators make definitions from their own kinds, so any field may hold a config or an ipam block. */
function embeddedIn(object: Record<string, unknown>, title: string, fallbackName: string): Found[] {
  const found: Found[] = [];
  const fields = Object.entries(object).filter(([key]) => key !== 'metadata' && key !== 'status');
  for (const [path, value] of fields) {
    const config = configAt(path, value);
    if (config !== undefined) found.push({ embeddedIn: `${title}: ${path}`, fallbackName, config });
    else if (isManifest(value) && value.kind === DEFINITION) found.push(...definitionsIn(value));
    else if (typeof value === 'object' && value !== null) {
      for (const [key, member] of Object.entries(value))
        fields.push([Array.isArray(value) ? `${path}[${key}]` : `${path}.${key}`, member]);
    }
  }
  return found;
}

/** The config that a field holds. An ipam block alone is put in one. */
function configAt(path: string, value: unknown): string | undefined {
  const around = (ipam: string) => `{"cniVersion": "1.0.0", "ipam": ${ipam}}`;
  const isIpam = /(^|\.)ipam$/i.test(path);
  if (isObject(value)) return isIpam && value.type === IPAM_TYPE ? around(JSON.stringify(value)) : undefined;
  if (typeof value !== 'string' || !/^\s*\{/.test(value)) return undefined;
  const json = tryJson(value);
  const type = isObject(json) ? json.type : undefined;
  // Under `ipam` any type is judged, since it may be a typo of ours.
  if (type === IPAM_TYPE || (isIpam && typeof type === 'string')) return around(value);
  return NAMES_US.test(value) ? value : undefined;
}
