import { readFile } from 'node:fs/promises';
import { codeOf } from '../lib/unknown.ts';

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
