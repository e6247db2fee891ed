import type { LogLevel } from '../config/settings.ts';
import { escapeText } from '../escape.ts';

const RANK = { debug: 0, verbose: 1, warning: 2, error: 2, panic: 3 } as const;

/** One call's log lines. They are kept until its end, because the config that sets the level may be what fails. */
export class CallLog {
  readonly #lines: { level: keyof typeof RANK; time: Date; message: string }[] = [];

  add(level: keyof typeof RANK, message: string): void {
    this.#lines.push({ level, time: new Date(), message });
  }

  text(threshold: LogLevel): string {
    return this.#lines
      .filter(({ level }) => RANK[level] >= RANK[threshold])
      .map(
        ({ level, time, message }) =>
          `${time.toISOString().slice(0, 19)}Z [${level}] ${escapeText(message)}\n`,
      )
      .join('');
  }
}
