import { readFile } from 'node:fs/promises';
import { codeOf } from '../lib/unknown.ts';
import type { Settings } from './settings.ts';

export interface Credentials {
  readonly token: string;
  /** PEM; undefined when the server's certificate is not verified. */
  readonly ca?: string;
}

async function readRequired(path: string, remedy: string): Promise<string> {
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    throw new Error(`cannot read ${path}: ${codeOf(error) ?? 'unknown error'} (${remedy})`);
  });
  if (text.trim() === '') throw new Error(`${path} is empty (${remedy})`);
  return text;
}

export async function readToken(tokenFile: string): Promise<string> {
  const remedy = 'mount a service account token, or set SERVICE_ACCOUNT_PATH';
  return (await readRequired(tokenFile, remedy)).trim();
}

export async function readCa(caFile: string | undefined): Promise<string | undefined> {
  return caFile && readRequired(caFile, "set KUBE_CA_FILE to the API server's CA bundle");
}

/** A JSON string is a YAML one, once the characters that YAML forbids or folds are escaped too. */
const quoted = (text: string): string =>
  JSON.stringify(text).replace(/[^ -~]/gu, (character) => {
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    return `\\U${hex.padStart(8, '0')}`;
  });

export function renderKubeconfig(
  { server, namespace }: Pick<Settings, 'server' | 'namespace'>,
  { token, ca }: Credentials,
): string {
  return [
    '# Written by the Whereabouts installer, which replaces it when the token or the CA changes.',
    'apiVersion: v1',
    'kind: Config',
    'clusters:',
    '- name: local',
    '  cluster:',
    `    server: ${quoted(server)}`,
    ca === undefined
      ? '    insecure-skip-tls-verify: true'
      : `    certificate-authority-data: ${quoted(Buffer.from(ca).toString('base64'))}`,
    'users:',
    '- name: whereabouts',
    '  user:',
    `    token: ${quoted(token)}`,
    'contexts:',
    '- name: whereabouts-context',
    '  context:',
    '    cluster: local',
    '    user: whereabouts',
    ...(namespace === undefined ? [] : [`    namespace: ${quoted(namespace)}`]),
    'current-context: whereabouts-context',
    '',
  ].join('\n');
}
