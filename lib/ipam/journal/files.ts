import {
  appendFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  unlinkSync,
} from 'node:fs';
import { codeOf } from '../../unknown.ts';

/** Where the journal is kept. Nothing here throws: a node that cannot keep one works without. */
export interface JournalFiles {
  /** False when the line could not be kept. */
  append(name: string, line: string): boolean;
  read(name: string): string | undefined;
  /** Moves a journal aside, where it stays readable for a while. */
  retire(name: string): void;
  readRetired(name: string): string | undefined;
  /** For a journal that cannot be added to, which would go on showing its sandbox as live. */
  discard(name: string): void;
  names(): string[];
  /** Gives a journal a second name, in place of any other journal that had it. */
  link(alias: string, name: string): void;
  /** The journal that has this second name. */
  linked(alias: string): string | undefined;
  unlink(alias: string): void;
  /** Differs after each restart of the node. */
  boot(): string;
}

export const NO_JOURNAL_FILES: JournalFiles = {
  append: () => false,
  read: () => undefined,
  retire: () => undefined,
  readRetired: () => undefined,
  discard: () => undefined,
  names: () => [],
  link: () => undefined,
  linked: () => undefined,
  unlink: () => undefined,
  boot: () => '',
};

/** A retired journal lasts between one and two periods. */
const PERIOD_MS = 600_000;

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

let bootId: string | undefined;

function appendLine(directory: string, name: string, line: string): void {
  // The leading newline ends whatever a full disk left unfinished.
  const write = (): void => appendFileSync(`${directory}/${name}`, `\n${line}`, { mode: 0o600 });
  try {
    write();
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    write();
  }
}

/**
 * A journal only grows, by appends, so that processes share it without a lock and see one order of events.
 * `onWrite` hears of each append, with the error if it failed.
 */
export function journalFilesIn(directory: string, onWrite?: (failure?: unknown) => void): JournalFiles {
  const retiredFolder = (periodsAgo: number): string =>
    `retired-${Math.floor(Date.now() / PERIOD_MS) - periodsAgo}`;
  const at = (...names: string[]): string => `${directory}/${names.join('/')}`;
  const read = (path: string) => attempt(() => readFileSync(path, 'utf8'));
  // Most attachments have no retired journal, and an exception costs more than a look.
  const readIfThere = (path: string) => (existsSync(path) ? read(path) : undefined);
  const isThere = (name: string) =>
    attempt(() => lstatSync(at(name), { throwIfNoEntry: false })) !== undefined;
  const remove = (name: string): void => {
    if (isThere(name)) attempt(() => unlinkSync(at(name)));
  };
  const list = (): string[] => attempt(() => readdirSync(directory)) ?? [];
  return {
    append(name, line) {
      try {
        appendLine(directory, name, line);
      } catch (error) {
        onWrite?.(error);
        return false;
      }
      onWrite?.();
      return true;
    },
    read: (name) => read(at(name)),
    retire(name) {
      const kept = [retiredFolder(0), retiredFolder(1)] as const;
      const newPeriod = attempt(() => mkdirSync(at(kept[0]), { recursive: true, mode: 0o700 }));
      attempt(() => renameSync(at(name), at(kept[0], name)));
      if (!newPeriod) return;
      for (const folder of list().filter((each) => /^retired-\d+$/.test(each) && !kept.includes(each))) {
        attempt(() => rmSync(at(folder), { recursive: true, force: true }));
      }
    },
    readRetired: (name) => readIfThere(at(retiredFolder(0), name)) ?? readIfThere(at(retiredFolder(1), name)),
    discard: remove,
    names: () => list().filter((name) => name.endsWith('.jsonl')),
    link(alias, name) {
      remove(alias);
      attempt(() => symlinkSync(name, at(alias)));
    },
    linked: (alias) => (isThere(alias) ? attempt(() => readlinkSync(at(alias))) : undefined),
    unlink: remove,
    boot: () => (bootId ??= read('/proc/sys/kernel/random/boot_id')?.trim() ?? ''),
  };
}
