import type { Command } from './environment.ts';
import { CniError, Code, quote } from './error.ts';

export const LATEST_VERSION = '1.1.0';

/** Oldest first. */
export const SUPPORTED_VERSIONS: readonly string[] = [
  ...['0.1.0', '0.2.0', '0.3.0', '0.3.1', '0.4.0', '1.0.0'],
  LATEST_VERSION,
];

const INTRODUCED: Partial<Record<Command, string>> = { CHECK: '0.4.0', STATUS: '1.1.0', GC: '1.1.0' };

/** Whether `version` is a supported one that came before `other`. */
export const isBefore = (version: string, other: string): boolean =>
  SUPPORTED_VERSIONS.slice(0, SUPPORTED_VERSIONS.indexOf(other)).includes(version);

export function checkVersion(cniVersion: string, command: Exclude<Command, 'VERSION'>): void {
  if (!SUPPORTED_VERSIONS.includes(cniVersion)) {
    throw new CniError(
      Code.incompatibleVersion,
      `unsupported cniVersion ${quote(cniVersion)} (expected one of ${SUPPORTED_VERSIONS.join(', ')})`,
    );
  }
  const introduced = INTRODUCED[command];
  if (introduced && isBefore(cniVersion, introduced)) {
    throw new CniError(
      Code.incompatibleVersion,
      `cniVersion ${quote(cniVersion)} has no ${command} (use ${introduced} or later)`,
    );
  }
}
