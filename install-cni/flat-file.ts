import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { FLAT_FILE, KUBECONFIG_FILE } from '../lib/cni/node-files.ts';
import type { Logger } from '../lib/log.ts';
import { codeOf, isObject, messageOf, tryJson } from '../lib/unknown.ts';
import { putFile } from './atomic-file.ts';
import { hostPathOf, type Settings } from './settings.ts';

type Json = Record<string, unknown>;

function ownKeys({ configDir, stateDir, reconcilerCron, layout }: Settings): Json {
  const hostDir = hostPathOf(configDir);
  return {
    datastore: 'kubernetes',
    configuration_path: hostDir,
    kubernetes: { kubeconfig: join(hostDir, KUBECONFIG_FILE) },
    ...(stateDir !== undefined && { state_dir: hostPathOf(stateDir) }),
    ...(reconcilerCron !== undefined && { reconciler_cron_expression: reconcilerCron }),
    ...(layout && { layout }),
  };
}

/** Our keys, then the administrator's. The plugin reads keys in any case, so ours replace every spelling. */
function merge(existing: Json, own: Json): Json {
  const entries = Object.entries(existing);
  const ours = Object.entries(own).map(([key, value]): [string, unknown] => {
    const theirs = entries.findLast(([name]) => name.toLowerCase() === key)?.[1];
    return [key, isObject(value) && isObject(theirs) ? merge(theirs, value) : value];
  });
  return Object.fromEntries([
    ...ours,
    ...entries.filter(([name]) => !Object.hasOwn(own, name.toLowerCase())),
  ]);
}

/** Whether the file had to be written. */
export async function putFlatFile(settings: Settings, log: Logger): Promise<boolean> {
  const path = join(settings.configDir, FLAT_FILE);
  const bytes = await readFile(path).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return Buffer.alloc(0);
    throw new Error(`cannot read ${path} to keep its keys: ${messageOf(error)} (fix or remove it)`);
  });
  // trim() also drops a byte-order mark.
  const text = bytes.toString().trim();
  const existing = text === '' ? {} : tryJson(text);
  if (!isObject(existing)) {
    // Named after its content: a later mistake does not overwrite it, and restarts do not multiply it.
    const saved = `${path}.broken-${createHash('sha256').update(bytes).digest('hex').slice(0, 8)}`;
    await putFile(saved, bytes, settings.configMode);
    log.warn(
      { path, saved },
      'the flat file is not a JSON object; saved it and wrote a new one without its keys',
    );
  }
  const merged = merge(isObject(existing) ? existing : {}, ownKeys(settings));
  return putFile(path, `${JSON.stringify(merged, undefined, 2)}\n`, settings.configMode);
}
