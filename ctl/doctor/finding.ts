import type { IntegrationName } from '../../lib/records/integrations.ts';

export type Topic =
  | 'crds'
  | 'permissions'
  | 'nodes'
  | 'operator'
  | 'webhook'
  | 'go-programs'
  | 'networks'
  | 'pools'
  | 'layout'
  | 'addresspools'
  | 'history'
  | 'restriction'
  | IntegrationName;

/** A note is worth knowing, and does not fail the run. */
export type Finding =
  | { readonly level: 'ok' | 'note'; readonly message: string; readonly remedy?: string }
  | { readonly level: 'warning' | 'error'; readonly message: string; readonly remedy: string };

export const ok = (message: string): Finding => ({ level: 'ok', message });
export const note = (message: string, remedy?: string): Finding => ({ level: 'note', message, remedy });
export const warning = (message: string, remedy: string): Finding => ({ level: 'warning', message, remedy });
export const error = (message: string, remedy: string): Finding => ({ level: 'error', message, remedy });

/** The findings, after one that says so if all is well. */
export const orOk = (findings: readonly Finding[], message: string): Finding[] =>
  findings.every(({ level }) => level === 'note') ? [ok(message), ...findings] : [...findings];
