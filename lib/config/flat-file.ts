import { posix } from 'node:path';
import { CniError, Code, quote } from '../cni/error.ts';
import { FLAT_FILE } from '../cni/node-files.ts';
import { codeOf } from '../unknown.ts';
import type { Document } from './document.ts';
import { Fields, tryFields, tryText } from './field.ts';
import { readJsonObject } from './json.ts';

/** A node's defaults for every `ipam` block. */
export interface FlatFile {
  /** Undefined when there is none. */
  readonly path?: string;
  /** The places looked in, in order. */
  readonly tried: readonly string[];
  readonly fields: Fields;
}

interface FlatFileSource {
  /** Throws as `readFileSync` does. An error without a system `code` passes through untouched. */
  readonly read: (path: string) => string;
  /** The `whereabouts.d` that the installer wrote on this host. */
  readonly installedDir?: string;
}

export const NO_FLAT_FILE: FlatFile = { tried: [], fields: new Fields() };

const FIXED_DIRS = [
  '/etc/kubernetes/cni/net.d/whereabouts.d',
  '/etc/cni/net.d/whereabouts.d',
  '/host/etc/cni/net.d/whereabouts.d',
];

/** The agent reads the file for every call, and nearly always finds what it found before. */
let last: { readonly text: string; readonly file: FlatFile } | undefined;

export function parseFlatFile(path: string, text: string): FlatFile {
  if (last?.text !== text || last.file.path !== path) {
    const value = readJsonObject(text, `the flat file ${path}`);
    last = { text, file: { path, tried: [path], fields: Fields.of({ path: '', value, file: path }) } };
  }
  return last.file;
}

/** The first flat file that exists. It is used alone. */
export function findFlatFile(
  document: Document | undefined,
  { read, installedDir }: FlatFileSource,
): FlatFile {
  const configured = tryText(tryFields(document?.ipam).get('configuration_path'));
  const dirs = installedDir === undefined ? FIXED_DIRS : [installedDir, ...FIXED_DIRS];
  const usual = dirs.map((dir) => posix.join(dir, FLAT_FILE));
  const tried: string[] = [];
  for (const candidate of new Set(configured === undefined ? usual : [configured, ...usual])) {
    const { path, text } = readCandidate(read, candidate, candidate === configured);
    if (!tried.includes(path)) tried.push(path);
    if (text !== undefined) return { ...parseFlatFile(path, text), tried };
  }
  return { ...NO_FLAT_FILE, tried };
}

function readCandidate(
  read: FlatFileSource['read'],
  path: string,
  mayBeDirectory: boolean,
): { path: string; text?: string } {
  try {
    return { path, text: read(path) };
  } catch (error) {
    const code = codeOf(error);
    if (code === undefined) throw error;
    if (code === 'ENOENT' || code === 'ENOTDIR') return { path };
    if (code === 'EISDIR' && mayBeDirectory) return readCandidate(read, posix.join(path, FLAT_FILE), false);
    const reason = code === 'EISDIR' ? 'it is a directory' : code;
    throw new CniError(
      Code.io,
      `cannot read the flat file ${quote(path)}: ${reason} (make it a readable file, or name another in configuration_path)`,
      { cause: error },
    );
  }
}
