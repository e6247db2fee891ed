import { parseAllDocuments } from 'yaml';
import { isObject, tryJson } from '../../lib/unknown.ts';

const DEFINITION = 'NetworkAttachmentDefinition';

/** One CNI config in a file, or the reason why there is none where one was meant. */
export type Found = {
  /** `namespace/name` or `name`, when it is a NetworkAttachmentDefinition's. */
  readonly definition?: string;
  /** What Multus calls a config that has no name. */
  readonly fallbackName?: string;
} & ({ readonly config: string } | { readonly error: string });

/** A CNI config or config list, or manifests: YAML or JSON, several documents, Lists. Other kinds are passed over. */
export function configsIn(bytes: Buffer): Found[] {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  const text = new TextDecoder(encoding).decode(bytes).replace(/\r(?!\n)/g, '\n');
  const looksLikeJson = /^\s*(\{|\/[/*]|```json)/.test(text);
  const json = looksLikeJson ? tryJson(text) : undefined;
  if (isManifest(json)) return definitionsIn(json);
  if (json !== undefined) {
    // kubectl reads UTF-16, which is what Windows PowerShell writes. Runtimes do not.
    return [
      encoding === 'utf-8' ? { config: text } : { error: 'a CNI config must be UTF-8, and this is UTF-16' },
    ];
  }
  const documents = readYaml(text);
  const isKubernetes = documents.some((each) => 'value' in each && isManifest(each.value));
  if (looksLikeJson && !isKubernetes) return [{ config: text }];
  return documents.flatMap((each) => ('error' in each ? [each] : definitionsIn(each.value)));
}

function readYaml(text: string): ({ value: unknown } | { error: string })[] {
  return parseAllDocuments(text, { uniqueKeys: false, merge: true }).map((document) => {
    try {
      const [error] = document.errors;
      if (error) throw error;
      return { value: document.toJS() as unknown };
    } catch (error) {
      const [reason = ''] = (error instanceof Error ? error.message : '').split(/:?\n/);
      return { error: `not valid YAML: ${reason}` };
    }
  });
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
  if (kind !== DEFINITION) return [];
  const metadata = isObject(value.metadata) ? value.metadata : {};
  const [namespace, name] = [metadata.namespace, metadata.name].map((each) =>
    typeof each === 'string' ? each : '',
  );
  const place = { definition: [namespace, name].filter(Boolean).join('/'), fallbackName: name };
  const config = (isObject(value.spec) ? value.spec.config : undefined) ?? '';
  if (typeof config === 'string') return [{ ...place, config }];
  return [{ ...place, error: 'spec.config is not a string (put the JSON in quotes, or under "config: |")' }];
}
