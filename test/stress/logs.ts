// What the installers and operators have logged, those that were killed since included.
import type { Json } from '../harness/client.ts';
import type { Daemon } from '../harness/processes.ts';

const CLASH = 'cannot restore a record: someone else has the address';

const THE_RUN = 'the run';

type Program = { daemon: Daemon; name: string };

export const wordsOf = (text: string) => text.split(/[^\w./:-]+/).map((word) => word.replace(/[.:]$/, ''));

export class Logs {
  readonly #programs: () => Program[];
  readonly #read = new Map<Daemon, { name: string; length: number }>();
  readonly #lines: { writer: string; atMs: number; fields: Json }[] = [];

  constructor(programs: () => Program[]) {
    this.#programs = programs;
  }

  /** Call this often enough to meet each program that runs. */
  collect() {
    for (const { daemon, name } of this.#programs())
      if (!this.#read.has(daemon)) this.#read.set(daemon, { name, length: 0 });
    for (const [{ output }, read] of this.#read) {
      const length = output.lastIndexOf('\n') + 1;
      for (const line of output.slice(read.length, length).match(/^\{.*/gm) ?? []) {
        const { time, ...fields } = JSON.parse(line);
        for (const key of ['level', 'name']) delete fields[key];
        this.#lines.push({ writer: read.name, atMs: Date.parse(time), fields });
      }
      read.length = length;
    }
  }

  /** Notes a kill or a restart, which may explain any finding. */
  blow(what: string) {
    this.#lines.push({ writer: THE_RUN, atMs: Date.now(), fields: { msg: what } });
  }

  /** The warnings of duplicates so far. */
  duplicates(): string[] {
    return this.#lines.flatMap(({ fields: { msg, address, pod, owner, reason } }) => {
      if (msg === CLASH) return `${address} ${pod} ${owner}`;
      return reason === 'DuplicateAddress' ? msg : [];
    });
  }

  /** The lines that name an address, and the blows, in a span of time. */
  about(address: string, fromMs: number, toMs: number) {
    const names = (fields: Json) => wordsOf(Object.values(fields).join(' ')).includes(address);
    return this.#lines.filter(
      ({ atMs, writer, fields }) => atMs >= fromMs && atMs <= toMs && (writer === THE_RUN || names(fields)),
    );
  }
}
