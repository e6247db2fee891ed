import type { Document } from './document.ts';
import { asText, describe, Fields, tryFields, tryText } from './field.ts';
import type { FlatFile } from './flat-file.ts';

export type LogLevel = 'debug' | 'verbose' | 'error' | 'panic';

/** What is needed to reach the records and to log. It can be read even when the rest of a config is unusable. */
export interface Settings {
  /** `kubernetes.kubeconfig`. */
  readonly kubeconfig?: string;
  /** `configuration_path` after the merge with the flat file. */
  readonly configurationPath?: string;
  /** `state_dir`, from the flat file only: where this node keeps its journal. */
  readonly stateDir?: string;
  readonly logLevel: LogLevel;
  readonly logFile?: string;
}

const LOG_LEVELS: readonly LogLevel[] = ['debug', 'verbose', 'error', 'panic'];

const logLevelOf = (text: string | undefined) => LOG_LEVELS.find((level) => level === text?.toLowerCase());
const absolute = (path: string | undefined) => (path?.startsWith('/') ? path : undefined);

/** Never throws, because DEL must reach the records whatever else is wrong. `checkSettings` complains. */
export function parseSettings(document: Document | undefined, flatFile: FlatFile): Settings {
  const layers = [tryFields(document?.ipam), flatFile.fields];
  const first = (key: string, among = layers) =>
    among.map((fields) => tryText(fields.get(key))).find((text) => text !== undefined);
  const kubernetes = layers.map((fields) => tryFields(fields.get('kubernetes')));
  return {
    kubeconfig: first('kubeconfig', kubernetes),
    configurationPath: first('configuration_path'),
    stateDir: absolute(first('state_dir', [flatFile.fields])),
    logLevel: logLevelOf(first('log_level')) ?? 'error',
    logFile: absolute(first('log_file')),
  };
}

/** Refuses settings of the wrong type, and returns a warning for each one that `parseSettings` ignores. */
export function checkSettings(merged: Fields): string[] {
  Fields.of(merged.get('kubernetes')).read('kubeconfig', asText);
  merged.read('configuration_path', asText);
  const warnings: string[] = [];
  const level = merged.get('log_level');
  if (level && !logLevelOf(asText(level))) {
    warnings.push(`${describe(level)} is ignored: expected one of ${LOG_LEVELS.join(', ')}`);
  }
  const stateDir = merged.get('state_dir');
  if (stateDir && stateDir.file === undefined) {
    warnings.push(`${describe(stateDir)} is ignored: it is read from the flat file only`);
  }
  for (const path of [merged.get('log_file'), stateDir]) {
    if (path && !absolute(asText(path)))
      warnings.push(`${describe(path)} is ignored: expected an absolute path`);
  }
  return warnings;
}
