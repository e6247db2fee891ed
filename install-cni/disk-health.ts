import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { journalFilesIn } from '../lib/ipam/journal/files.ts';
import type { Logger } from '../lib/log.ts';
import { codeOf, messageOf } from '../lib/unknown.ts';
import { temporaryName } from './atomic-file.ts';

const RETRY_MS = 5000;

export const WRITTEN_FILES = ['kubeconfig', 'journal'] as const;
type WrittenFile = (typeof WRITTEN_FILES)[number];

/** Which of the files that a running installer writes cannot be written now. Each change is logged once. */
export class DiskHealth {
  readonly #problems = new Map<WrittenFile, string>();
  readonly #log: Logger;
  #retry: NodeJS.Timeout | undefined;

  constructor(log: Logger) {
    this.#log = log;
  }

  isFailing(file: WrittenFile): boolean {
    return this.#problems.has(file);
  }

  problems(): string[] {
    return [...this.#problems.values()];
  }

  wrote(file: WrittenFile, path: string, failure?: unknown): void {
    if (failure === undefined) {
      if (this.#problems.delete(file)) this.#log.info({ path }, `the ${file} can be written again`);
      return;
    }
    if (!this.isFailing(file))
      this.#log.error({ path, problem: messageOf(failure) }, `cannot write the ${file}; will keep trying`);
    const cause = codeOf(failure) ?? messageOf(failure);
    this.#problems.set(file, `cannot write the ${file} ${path}: ${cause} (is the disk full or read-only?)`);
  }

  /** A node may get no call for days, so a scratch file shows when the disk has been mended. */
  wroteJournal(directory: string, failure?: unknown): void {
    this.wrote('journal', directory, failure);
    if (failure === undefined || this.#retry) return;
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      const name = temporaryName();
      journalFilesIn(directory, (again) => this.wroteJournal(directory, again)).append(name, '');
      rm(join(directory, name)).catch(() => undefined);
    }, RETRY_MS).unref();
  }
}
